"""A mixture-of-experts feed-forward block, captured once in a CUDA graph and replayed with other routings."""

import torch
from torch.nn import functional

import kiln

TOKENS, EXPERTS, CHOICES, WIDTH, HIDDEN = 1000, 16, 2, 1024, 2048

# A slot is one choice of one token, and the slots are sorted by expert.
BLOCK = """
_scores, _experts = topk(logits, choices)
_order = argsort(reshape(_experts, -1))
lengths = bincount(_experts, up.shape[0])
_h = swiglu(segment_matmul(x[_order // choices], up, lengths))
_out = segment_matmul(_h, down, lengths)
y = sum(_out[reshape(argsort(_order), _experts.shape)] * softmax(_scores)[:, :, None], 1)
"""


def normal(*shape: int, scale: float = 1) -> torch.Tensor:
    return (torch.randn(shape, device="cuda") * scale).bfloat16()


x = normal(TOKENS, WIDTH)
up = normal(EXPERTS, WIDTH, 2 * HIDDEN, scale=WIDTH**-0.5)
down = normal(EXPERTS, HIDDEN, WIDTH, scale=HIDDEN**-0.5)
logits = torch.zeros(TOKENS, EXPERTS, device="cuda")
lengths = torch.empty(EXPERTS, dtype=torch.int64, device="cuda")
y = torch.empty_like(x)
arguments = {"x": x, "logits": logits, "up": up, "down": down, "choices": CHOICES, "lengths": lengths, "y": y}

block = kiln.prepare(BLOCK, **arguments)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    block.launch(**arguments)

# With a large skew, most experts get no token.
for skew in (0, 1, 10):
    logits.normal_().add_(skew * torch.randn(EXPERTS, device="cuda"))
    graph.replay()
    kiln.synchronize()

    scores, experts = logits.topk(CHOICES)
    expected = torch.zeros(TOKENS, WIDTH, device="cuda")
    for expert in range(EXPERTS):
        tokens, choices = torch.where(experts == expert)
        a, b = (x[tokens].float() @ up[expert].float()).chunk(2, 1)
        hidden = (functional.silu(a) * b).bfloat16().float()
        expected[tokens] += hidden @ down[expert].float() * scores.softmax(1)[tokens, choices, None]
    torch.testing.assert_close(y.float(), expected, rtol=2**-7, atol=5e-3)
    print("Kiln and PyTorch agree for lengths", lengths.tolist())
