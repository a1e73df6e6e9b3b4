"""Kiln between PyTorch's own operations, on a stream of PyTorch's, with no copy and no waiting."""

import torch

import kiln

with torch.cuda.stream(torch.cuda.Stream()):
    experts = torch.randn(4096, 8, 2048, device="cuda", dtype=torch.bfloat16)
    weights = torch.rand(4096, 8, device="cuda").softmax(1).bfloat16()

    # One kernel, into a new tensor that PyTorch takes as it is.
    mixed = torch.from_dlpack(kiln.eval("y = sum(x * w[:, :, None], 1)", x=experts, w=weights))

    # A prepared operation, which updates one of PyTorch's tensors in place.
    total = torch.zeros(4096, 2048, device="cuda")
    accumulate = kiln.prepare("total += rate * y", total=total, rate=0.0, y=mixed)
    for rate in (0.5, 0.25):
        accumulate(total=total, rate=rate, y=mixed)

    expected = 0.75 * (experts.float() * weights.float()[:, :, None]).sum(1)
    torch.testing.assert_close(total, expected, rtol=2**-8, atol=1e-5)
    print("Kiln and PyTorch agree on", total.numel(), "elements")
