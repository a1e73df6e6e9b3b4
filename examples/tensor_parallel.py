"""A feed-forward block whose hidden units are shared out among ranks, which PyTorch's collective joins.

KILN_RECORD=calls.json torchrun --nproc-per-node=4 tensor_parallel.py

The ranks share one cache, so each kernel is compiled by one of them, and one recording.
"""

import os
from typing import Any

import torch
from torch import distributed
from torch.nn import functional

import kiln

WIDTH, HIDDEN, MOST_TOKENS = 512, 2048, 64


@kiln.jit
def share_of_block(x: Any, gate: Any, up: Any, down: Any) -> Any:
    return kiln.matmul(kiln.silu(x @ gate.T) * (x @ up.T), down.T, dtype="f32")


def normal(*shape: int) -> torch.Tensor:
    return (torch.randn(shape, device="cuda") * shape[-1] ** -0.5).bfloat16()


# NCCL needs a GPU for each rank.
gpus = torch.cuda.device_count()
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
distributed.init_process_group("nccl" if gpus >= int(os.environ["LOCAL_WORLD_SIZE"]) else "gloo")
rank, ranks = distributed.get_rank(), distributed.get_world_size()

# Every rank draws the same weights, and keeps its part.
torch.manual_seed(0)
gate, up, down = normal(HIDDEN, WIDTH), normal(HIDDEN, WIDTH), normal(WIDTH, HIDDEN)
own = gate.chunk(ranks)[rank], up.chunk(ranks)[rank], down.chunk(ranks, 1)[rank].contiguous()
block = share_of_block.prepare(kiln.Spec("bf16", (kiln.Range("M", 1, MOST_TOKENS), WIDTH)), *own)

for tokens in (1, 7, MOST_TOKENS):
    x = torch.randn(tokens, WIDTH, device="cuda").bfloat16()
    y = block(x, *own)
    distributed.all_reduce(y)
    hidden = functional.silu(x.float() @ gate.float().T) * (x.float() @ up.float().T)
    torch.testing.assert_close(y, hidden @ down.float().T, rtol=0, atol=2**-6)

compiled = torch.tensor(kiln.counters().compiled, device="cuda")
distributed.all_reduce(compiled)
if rank == 0:
    print(f"{ranks} ranks agree with PyTorch, and compiled {compiled.item()} kernels between them")
distributed.destroy_process_group()
