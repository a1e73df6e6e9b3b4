"""Times examples/llama on random weights, beside the same model in PyTorch, compiled and in a CUDA graph."""

import json
import re
import statistics
import subprocess
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from bench import timing
from bench.host import PROGRAMS
from bench.workloads import ROOT

CONTEXT = 1024
STEPS = 64  # The context lies in the middle of them.
PROMPT = 2048
REPEATS = 4  # The first compiles.
GROUP = 128  # Of 4-bit weights, which share a scale.


def _kiln(model: str, sequences: int, prompt: int, steps: int, *flags: str) -> tuple[float, float]:
    """The microseconds of the prefill, and of a step."""
    command: list[Any] = [
        PROGRAMS / "llama",
        ROOT / "examples/llama/models" / model,
        "--random",
        "--compile",
        *flags,
    ]
    command += ["--tokens", str(steps + 1), "--repeat", str(REPEATS)]
    prompts = (" ".join(map(str, range(prompt))) + "\n") * sequences
    report = subprocess.run(command, input=prompts, capture_output=True, text=True, check=True).stderr
    times = re.findall(r"prefill (\S+) us; decoding (\S+) us", report)[1:]
    prefill, step = (statistics.median(map(float, column)) for column in zip(*times, strict=True))
    return prefill, step


def _layer(x: Any, weights: Sequence[Any], cache: Any, positions: Any, turns: Any, heads: int) -> Any:
    """The queries are the last of the cache's positions."""
    attention_gain, qkv, out, ffn_gain, up, down = weights
    groups, size = cache.shape[2], cache.shape[4]
    h = functional.rms_norm(x, x.shape[-1:], attention_gain, 1e-5) @ qkv.T
    qk, v = h.unflatten(-1, (-1, size)).transpose(1, 2).split([heads + groups, groups], 1)
    a, b = qk.chunk(2, -1)
    q, k = (
        torch.cat([a * turns[0] - b * turns[1], b * turns[0] + a * turns[1]], -1)
        .to(x.dtype)
        .split([heads, groups], 1)
    )
    cache[0, :, :, positions], cache[1, :, :, positions] = k, v
    keys, values = (k, v) if x.shape[1] > 1 else cache
    attended = functional.scaled_dot_product_attention(
        q, keys, values, is_causal=x.shape[1] > 1, enable_gqa=True
    )
    x = x + attended.transpose(1, 2).flatten(2) @ out.T
    gate, value = (functional.rms_norm(x, x.shape[-1:], ffn_gain, 1e-5) @ up.T).chunk(2, -1)
    return x + (functional.silu(gate) * value) @ down.T


class _Model:
    def __init__(self, name: str) -> None:
        config = json.loads((ROOT / "examples/llama/models" / name / "config.json").read_text())
        width, hidden = config["hidden_size"], config["intermediate_size"]
        self.heads, self.groups = config["num_attention_heads"], config["num_key_value_heads"]
        self.size = width // self.heads
        qkv = (self.heads + 2 * self.groups) * self.size
        shapes = [(width,), (qkv, width), (width, width), (width,), (2 * hidden, width), (width, hidden)]

        def normal(shape: Sequence[int]) -> Any:
            return torch.randn(shape, device="cuda", dtype=torch.bfloat16) * 0.02

        self.layers = [[normal(shape) for shape in shapes] for _ in range(config["num_hidden_layers"])]
        self.table, self.gain = normal((config["vocab_size"], width)), normal((width,))
        self.weight_bytes = self.table.nbytes + sum(
            weight.nbytes for layer in self.layers for weight in layer
        )

    def cache_bytes(self, sequences: int, context: int) -> int:
        return int(len(self.layers) * 2 * sequences * self.groups * context * self.size * 2)

    def microseconds(self, sequences: int, tokens: int, context: int) -> float:
        """One layer is compiled, and serves them all."""
        torch.compiler.reset()
        layer: Callable[..., Any] = torch.compile(_layer, fullgraph=True, dynamic=False)
        head = torch.compile(
            lambda x: (functional.rms_norm(x, x.shape[-1:], self.gain, 1e-5) @ self.table.T).argmax(-1)
        )
        caches = [self.table.new_zeros(2, sequences, self.groups, context, self.size) for _ in self.layers]
        # The prompt is Kiln's. Equal tokens would draw less power, and the card's clock depends on that.
        ids = torch.arange(tokens, device="cuda").repeat(sequences, 1)
        positions = torch.arange(context - tokens, context, device="cuda")
        turns = torch.rand(2, tokens, self.size // 2, device="cuda")

        def step() -> None:
            x = self.table[ids]
            for weights, cache in zip(self.layers, caches, strict=True):
                x = layer(x, weights, cache, positions, turns, self.heads)
            ids[:, -1] = head(x[:, -1])

        step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        return timing.race({"compile": timing.Contender(graph.replay, [{}])})["compile"]


def _decode_rows(name: str, model: _Model) -> list[dict[str, Any]]:
    rows = []
    for suffix, sequences, flags in [("", 1, []), ("-batch-32", 32, []), ("-int4", 1, ["--int4"])]:
        weight_bytes = model.weight_bytes * (1 / 4 + 1 / GROUP if flags else 1)
        run = (name, sequences, CONTEXT - STEPS // 2, STEPS)
        rows.append(
            {
                "name": f"model-decode/{name}{suffix}",
                "kiln_us": _kiln(*run, *flags)[1],
                "kiln_invariant_us": _kiln(*run, *flags, "--batch-invariant")[1],
                "peers_us": {} if flags else {"compile": model.microseconds(sequences, 1, CONTEXT)},
                "bytes": round(weight_bytes) + model.cache_bytes(sequences, CONTEXT),
            }
        )
    return rows


def rows_of(families: Sequence[str]) -> list[dict[str, Any]]:
    rows = []
    for name in ("1b", "8b") if families else ():
        model = _Model(name)
        if "model-decode" in families:
            rows += _decode_rows(name, model)
        if "model-prefill" in families:
            rows.append(
                {
                    "name": f"model-prefill/{name}",
                    "kiln_us": _kiln(name, 1, PROMPT, 0)[0],
                    "peers_us": {"compile": model.microseconds(1, PROMPT, PROMPT)},
                    "bytes": model.weight_bytes + model.cache_bytes(1, PROMPT),
                }
            )
    return sorted(rows, key=lambda row: row["name"].partition("/")[0])
