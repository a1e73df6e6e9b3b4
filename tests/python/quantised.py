"""Tensors of the dtypes that NumPy lacks, and formats of weights with their decoders in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import kiln

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def on_device(values, dtype=None):
    tensor = kiln.asarray(np.ascontiguousarray(values))
    return kiln.eval(f"y = cast(x, {dtype})", x=tensor) if dtype else tensor


def rounded(values, dtype):
    """From f32, to nearest even."""
    single = np.asarray(values, np.float32)
    if dtype == "f16":
        return single.astype(np.float16).astype(np.float32)
    bits = single.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def e4m3(codes):
    exponent, fraction = (codes >> 3 & 15).astype(int), codes & 7
    size = np.where(exponent == 0, fraction * 2.0**-9, (8 + fraction) * 2.0 ** (exponent - 10))
    return np.where(codes & 128, -size, size)


def fp8_codes(generator, shape):
    """Of all but NaN."""
    return generator.choice(np.setdiff1d(np.arange(256), [0x7F, 0xFF]), shape).astype(np.uint8)


def fp8_on_device(codes):
    return kiln.eval("y = bitcast(x, f8e4m3)", x=on_device(codes))


def unpacked(packed, bits):
    shifts = np.arange(0, 8 * packed.itemsize, bits)
    return (packed[..., None].astype(np.int64) >> shifts & (1 << bits) - 1).reshape(*packed.shape[:-1], -1)


@dataclass
class Format:
    """`text` and `decode` take codes `q`, a codebook `b`, and for each group a scale `s` and a zero `z`."""

    text: str
    decode: Callable
    half: str = "bf16"
    bits: int = 4
    group: int = 32
    scales: str = ""  # Their dtype, unless it is `half`.
    is_in_pairs: bool = True

    def draw(self, *shape, seed=0):
        """The arguments, and the weights that they stand for. Large matrices have every byte."""
        generator = np.random.default_rng(seed)
        *rows, k = shape
        packed, groups = (*rows, k * self.bits // 8), (*rows, k // self.group)
        q = generator.permutation(np.resize(np.arange(256, dtype=np.uint8), packed).ravel()).reshape(packed)
        if "f8e4m3" in self.text:
            q[q & 0x7F == 0x7F] = 1
        z = generator.integers(0, 1 << self.bits, groups, np.uint8)
        b = rounded(generator.standard_normal(16), self.half)
        s = generator.uniform(0.01, 0.1, groups).astype(np.float32)
        if self.scales == "u8":
            s = generator.integers(120, 126, groups, np.uint8)
        elif not self.scales:
            s = rounded(s, self.half)
        each = [np.repeat(values, self.group, -1).astype(np.float32) for values in (s, z)]
        weights = self.decode(unpacked(q, self.bits), *each, b)
        tensors = {
            "q": on_device(q),
            "s": on_device(s, self.scales or self.half),
            "z": on_device(z),
            "b": on_device(b, self.half),
        }
        return tensors, rounded(weights, self.half)


def single(values):
    return values.astype(np.float32)


FORMATS = {
    "int4": Format("dequantize(q, s)", lambda c, s, z, b: single(c - 8) * s, group=64),
    "int4 with zeros": Format("dequantize(q, s, z)", lambda c, s, z, b: (single(c) - z) * s, "f16"),
    "int2": Format("dequantize(q, s, bits=2)", lambda c, s, z, b: single(c - 2) * s, bits=2, group=16),
    "uint8 with zeros": Format("dequantize(q, s, z, 8)", lambda c, s, z, b: (single(c) - z) * s, bits=8),
    "int8": Format("cast(bitcast(q, i8), bf16)", lambda c, s, z, b: c.astype(np.int8), bits=8),
    "int8 as f16": Format(
        "cast(bitcast(q, i8), f16) + 3", lambda c, s, z, b: c.astype(np.int8) + 3.0, "f16", 8
    ),
    "bare fp8": Format("bitcast(q, f8e4m3) * cast(2, bf16)", lambda c, s, z, b: 2 * e4m3(c), bits=8),
    "an offset that wraps": Format("cast(unpack_bits(q, 4) - 3, bf16)", lambda c, s, z, b: (c - 3) % 256),
    "fp8": Format(
        "cast(bitcast(q, f8e4m3) * repeat(s, 32, -1), f16)",
        lambda c, s, z, b: single(e4m3(c)) * s,
        "f16",
        8,
        scales="f32",
        is_in_pairs=False,
    ),
    "mxfp4": Format(
        "cast(dequantize_mx(q, s), bf16)", lambda c, s, z, b: E2M1[c] * 2 ** (s - 127), scales="u8"
    ),
    "codebook": Format("b[unpack_bits(q, 4)] * repeat(s, 32, -1)", lambda c, s, z, b: b[c] * s),
    "high nibble first": Format(
        "reshape(stack((q >> 4, q & 15), -1), (*q.shape[:-1], -1)) * repeat(s, 32, -1) + repeat(z, 32, -1)",
        lambda c, s, z, b: single(c.reshape(-1, 2)[:, ::-1].reshape(c.shape)) * s + z,
        is_in_pairs=False,
    ),
    "a difference that wraps": Format(
        "(unpack_bits(q, 4) - repeat(z, 32, -1)) * repeat(s, 32, -1)",
        lambda c, s, z, b: (single(c) - z) % 256 * s,
        is_in_pairs=False,
    ),
}
