"""Times Kiln beside PyTorch, torch.compile, CuPy and cuBLAS. tools/bench.sh runs it."""
