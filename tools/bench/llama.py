"""The family `gemm-llama`: the projections of Llama-3-8B, from decoding one token to a long prefill."""

from bench.workloads import Row

TOKENS = [1, 8, 32, 128, 512, 2048, 8192]

# Features out and in. Servers often run q, k and v as one product, and gate and up as another.
PROJECTIONS = {
    "q-o": (4096, 4096),
    "k-v": (1024, 4096),
    "qkv": (6144, 4096),
    "gate-up": (14336, 4096),
    "gate+up": (28672, 4096),
    "down": (4096, 14336),
}


def llama_rows() -> list[Row]:
    return [
        Row(
            f"gemm-llama/{name}-{m}x{n}x{k}",
            "c = a @ b.T",
            {"a": ("bf16", (m, k)), "b": ("bf16", (n, k))},
            {},
            None,
        )
        for name, (n, k) in PROJECTIONS.items()
        for m in TOKENS
    ]
