"""Random numbers and sampling: their exact bits, and their distributions."""

import math
import statistics

import numpy as np
import pytest

import oracle
from oracle import philox
from whole_programs import evaluate


def check_counts(counts, shares):
    """A chi-squared test, which fails by chance about once in a million times."""
    assert not counts[shares == 0].any()
    expected = shares[shares > 0] * counts.sum()
    freedom = len(expected) - 1
    ratio = np.sum((counts[shares > 0] - expected) ** 2 / expected) / freedom
    assert abs(np.cbrt(ratio) - 1 + 2 / (9 * freedom)) < 5 * math.sqrt(2 / (9 * freedom))


def test_the_published_vector_of_philox():
    assert list(evaluate("y = random_bits(0, 4)")) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("offset", [None, 8, 2**34 - 3, -2])
def test_bits_depend_on_the_seed_and_the_place_alone(offset):
    seed = -(2**40) - 7
    call = "random_bits(s, (6, 40))" if offset is None else "random_bits(s, (6, 40), o)"
    expected = philox(seed, (6, 40), offset or 0)
    for text, part in {
        call: expected,
        f"{call}[:, 1:-3].T": expected[:, 1:-3].T,
        f"max({call}, 1)": expected.max(1),
    }.items():
        np.testing.assert_array_equal(evaluate(f"y = {text}", s=seed, o=offset or 0), part, strict=True)
    on_device = evaluate(f"y = {call}", 99, s=np.array(seed), o=np.array(offset or 0))
    np.testing.assert_array_equal(on_device, expected)


def test_uniform_and_normal_have_their_distributions():
    count = 200_000
    bits = philox(3, count)
    uniform, normal = (evaluate(f"y = {name}(3, {count})") for name in ("uniform", "normal"))
    np.testing.assert_array_equal(uniform, oracle.uniform(bits), strict=True)
    check_counts(np.histogram(uniform, 100, (0, 1))[0], np.full(100, 0.01))
    quantile = np.vectorize(statistics.NormalDist().inv_cdf)
    check_counts(
        np.histogram(normal, [-np.inf, *quantile(np.arange(1, 100) / 100), np.inf])[0], np.full(100, 0.01)
    )
    np.testing.assert_allclose(normal, oracle.normal(bits), 2e-5, 1e-7)
    # No card and no release may give others.
    assert np.bitwise_xor.reduce(normal.view(np.uint32)) == 4136495636


def shares_of(logits, temperature, top_k, top_p):
    order = np.argsort(-logits, kind="stable")[: top_k or None]
    weights = np.exp((logits[order].astype(np.float64) - logits.max()) / temperature)
    kept = np.searchsorted(np.cumsum(weights), top_p * weights.sum() * (1 - 1e-12)) + 1
    return np.bincount(order[:kept], weights[:kept] / weights[:kept].sum(), len(logits))


@pytest.mark.parametrize(("temperature", "top_k", "top_p"), [(0.8, 50, 0.9), (1.5, 0, 1), (1, 0, 0.7)])
def test_tokens_are_drawn_with_their_exact_shares(is_emulated, temperature, top_k, top_p):
    rows, tokens = (1500, 60) if is_emulated else (20_000, 128_256 if top_k else 300)
    logits = np.random.default_rng(0).standard_normal(tokens).astype(np.float32)
    logits[::7] = -np.inf
    program = f"y = sample(broadcast_to(x, ({rows}, {tokens})), 5, 0, {temperature}, {top_k}, {top_p})"
    check_counts(
        np.bincount(evaluate(program, x=logits), minlength=tokens),
        shares_of(logits, temperature, top_k, top_p),
    )


def test_each_row_may_have_its_own_settings_and_seed():
    logits = np.random.default_rng(1).standard_normal((8, 1500)).astype(np.float16)
    settings = {
        "s": np.arange(8),
        "t": np.float32([0, 9, 9, 1, 1, 1, 1, 9]),
        "k": np.int32([0, 1, 0, 5, 0, 0, 9999, 0]),
        "p": np.float32([1, 1, 1e-6, 1, 0.9, 1, 1, 1]),
    }
    program = "y = sample(x, s, o, t, k, p)"
    tokens = evaluate(program, x=logits, o=0, **settings)
    assert list(tokens[:3]) == list(logits[:3].argmax(1))
    assert tokens[3] in np.argsort(-logits[3])[:5]
    some = {name: value[:2:-1].copy() for name, value in (settings | {"x": logits}).items()}
    assert list(evaluate(program, o=0, **some)) == list(tokens[:2:-1])
    assert np.all(evaluate(program, x=logits, o=1, **settings)[4:] != tokens[4:])
    assert list(evaluate("y = sample(x, 1, temperature=0)", x=logits)) == list(logits.argmax(1))


@pytest.mark.parametrize("top_k", [0, 3])
def test_no_temperature_draws_a_logit_of_minus_infinity(top_k):
    logits = np.tile(np.float32([-np.inf, -np.inf, 0, -np.inf]), (24, 1))
    temperatures = np.tile(np.float32([1e38, np.inf, np.nan]), 8)
    assert set(evaluate(f"y = sample(x, 1, 0, t, {top_k})", x=logits, t=temperatures)) == {2}
