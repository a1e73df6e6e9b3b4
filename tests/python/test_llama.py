"""examples/llama on tiny checkpoints, against the same model in NumPy and in transformers."""

import json
import subprocess

import ml_dtypes
import numpy as np
import pytest

from caches import KILN
from support import BUILD, EMULATOR, ROOT, run

LLAMA = BUILD / "bin/llama"
ROPE = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 200,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
    "rope_scaling": ROPE,
}
SHAPES = {
    "input_layernorm": (128,),
    "post_attention_layernorm": (128,),
    "self_attn.q_proj": (64, 128),
    "self_attn.k_proj": (32, 128),
    "self_attn.v_proj": (32, 128),
    "self_attn.o_proj": (128, 64),
    "mlp.gate_proj": (96, 128),
    "mlp.up_proj": (96, 128),
    "mlp.down_proj": (128, 96),
}
PROMPTS = [[7, 3, 99], [(13 * i) % 200 for i in range(62)]]  # The second goes on into another page.


def drawn_weights():
    """The matrices are exact in 4 bits: each 32 weights hold a 7, and their scale is a power of two."""
    generator = np.random.default_rng(0)
    shapes = {f"model.layers.{i}.{name}": shape for i in range(2) for name, shape in SHAPES.items()}
    shapes |= {"model.norm": (128,), "model.embed_tokens": (200, 128), "lm_head": (200, 128)}
    weights = {}
    for name, shape in shapes.items():
        values = generator.integers(-7, 8, shape) / 32 + (len(shape) == 1)
        values[..., ::32] = 7 / 32
        weights[f"{name}.weight"] = values
    return weights


WEIGHTS = drawn_weights()


def save(path, weights, dtype="BF16"):
    element = {"BF16": ml_dtypes.bfloat16, "F32": np.float32, "I16": np.int16}[dtype]
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        start, data = len(data), data + values.astype(element).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def checkpoint(folder, weights=WEIGHTS, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    save(folder / "model.safetensors", weights)
    return folder


def logits_of(tokens, head):
    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * WEIGHTS[f"{name}.weight"]

    plain = 1000.0 ** -(np.arange(8) / 8)
    blend = np.clip((64 * plain / (2 * np.pi) - 1) / 3, 0, 1)
    turns = np.exp(1j * np.arange(len(tokens))[:, None] * (blend * plain + (1 - blend) * plain / 8))
    x = WEIGHTS["model.embed_tokens.weight"][tokens]
    for layer in ("model.layers.0.", "model.layers.1."):
        w = {name.partition(".")[2][:-5]: WEIGHTS[f"{layer}{name}.weight"].T for name in SHAPES}
        h = norm(x, layer + "input_layernorm")
        q, k, v = ((h @ w[name]).reshape(len(x), -1, 16).swapaxes(0, 1) for name in "qkv")
        q, k = ((part[..., :8] + 1j * part[..., 8:]) * turns for part in (q, k))
        powers = np.tril(np.exp((q @ k.repeat(2, 0).conj().swapaxes(1, 2)).real / 4))
        attended = powers / powers.sum(-1, keepdims=True) @ v.repeat(2, 0)
        x = x + attended.swapaxes(0, 1).reshape(len(x), -1) @ w["o"]
        h = norm(x, layer + "post_attention_layernorm")
        x = x + (h @ w["gate"] / (1 + np.exp(-h @ w["gate"])) * (h @ w["up"])) @ w["down"]
    return norm(x, "model.norm") @ WEIGHTS[head].T


@pytest.fixture(scope="module")
def llama(is_emulated, tmp_path_factory):
    env = {"KILN_CACHE_DIR": tmp_path_factory.mktemp("cache")}
    env |= {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR} if is_emulated else {}

    def call(folder, prompts, *flags, status=0, **variables):
        text = "".join(" ".join(map(str, prompt)) + "\n" for prompt in prompts)
        command = [
            "env",
            *(f"{name}={value}" for name, value in (env | variables).items()),
            LLAMA,
            folder,
            *flags,
        ]
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stderr if status else [list(map(int, line.split())) for line in done.stdout.splitlines()]

    return call


def check_greedy(llama, folder, *flags, head="lm_head.weight"):
    """bf16 may break a near tie either way, so the reference follows the program's own tokens."""
    answers = llama(folder, PROMPTS, "--compile", "--tokens", "4", "--logits", folder / "logits", *flags)
    last = np.fromfile(folder / "logits", np.float32).reshape(2, -1)
    for prompt, answer, ours in zip(PROMPTS, answers, last, strict=True):
        logits = logits_of(prompt + answer[:-1], head)[-4:]
        assert np.all(logits[range(4), answer] > logits.max(1) - 0.1)
        assert np.linalg.norm(ours - logits[-1]) < 0.04 * np.linalg.norm(logits[-1])
    return answers


@pytest.mark.parametrize("flags", [[], ["--int4"]])
def test_it_continues_a_batch_as_numpy_does(llama, tmp_path, flags):
    check_greedy(llama, checkpoint(tmp_path), *flags)


def test_shards_of_two_dtypes_with_tied_embeddings(llama, tmp_path):
    config = {name: value for name, value in CONFIG.items() if not name.startswith("rope")}
    config |= {"tie_word_embeddings": True, "rope_parameters": ROPE | {"rope_theta": 1000}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    shard_of = {name: "BF16" if ".0." in name else "F32" for name in WEIGHTS if name != "lm_head.weight"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    for shard in ("BF16", "F32"):
        save(tmp_path / shard, {name: WEIGHTS[name] for name in shard_of if shard_of[name] == shard}, shard)
    check_greedy(llama, tmp_path, head="model.embed_tokens.weight")


def test_it_samples_by_its_seed_stops_at_the_end_and_needs_no_compiler_once_cached(llama, tmp_path):
    flags = ["--tokens", "6", "--temperature", "2"]
    first, other = (
        llama(checkpoint(tmp_path), PROMPTS, "--compile", *flags, "--seed", seed) for seed in "19"
    )
    assert first != other
    end = first[0][2]
    ended = llama(checkpoint(tmp_path, eos_token_id=[end]), PROMPTS, *flags, "--seed", "1", KILN_NVRTC="none")
    assert ended == [answer[: answer.index(end) + 1] if end in answer else answer for answer in first]


def test_batch_invariant_logits_are_the_same_alone_in_a_batch_in_chunks_and_token_by_token(
    llama, is_emulated, tmp_path
):
    """On a GPU, at the sizes of Llama-3.2-1B."""
    folder = checkpoint(tmp_path) if is_emulated else ROOT / "examples/llama/models/1b"
    prompt = PROMPTS[1] + [5] * (4 if is_emulated else 2500)
    others = [prompt[: 2 * length] for length in range(1, 2 if is_emulated else 32)]

    def last_logits(prompts, new_tokens, *flags):
        flags += (
            "--batch-invariant",
            "--compile",
            "--tokens",
            str(new_tokens),
            "--logits",
            tmp_path / "logits",
        )
        answers = llama(folder, prompts, *flags, *([] if is_emulated else ["--random"]))
        return answers[-1], np.fromfile(tmp_path / "logits", np.uint32).reshape(len(prompts), -1)[-1].tolist()

    answer, decoded = last_logits([prompt], 3)
    assert last_logits([*others, prompt], 3) == (answer, decoded)
    for chunk in (2048, 34, 1):
        assert last_logits([prompt + answer[:-1]], 1, "--chunk", str(chunk)) == (answer[-1:], decoded)


def test_the_workload_has_the_kernels_of_a_run(llama, machine, tmp_path):
    def kernel_count(*workloads):
        check = [
            KILN,
            "prewarm",
            *workloads,
            "--check",
            "--json",
            "--arch",
            "sm_90",
            "--cache-dir",
            tmp_path / "empty",
        ]
        return json.loads(run(*check, status=1))["failed"]

    llama(checkpoint(tmp_path), PROMPTS, "--compile", "--tokens", "2", KILN_RECORD=tmp_path / "run.json")
    run(BUILD / "bin/llama-workload", tmp_path / "all.json", tmp_path)
    run(KILN, "condense", tmp_path / "all.json", "--output", tmp_path / "all.json")
    assert kernel_count(tmp_path / "all.json", tmp_path / "run.json") == kernel_count(tmp_path / "all.json")


def cut_short(folder, size):
    path = checkpoint(folder) / "model.safetensors"
    path.write_bytes(path.read_bytes()[:size])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda folder: cut_short(folder, -1),
            "model.safetensors: it is cut short, before the end of 'lm_head.weight'",
        ),
        (lambda folder: cut_short(folder, 99), "is not a safetensors file"),
        (lambda folder: (folder / "model.safetensors").unlink(), "model.safetensors: it cannot be opened"),
        (lambda folder: save(folder / "model.safetensors", WEIGHTS, "I16"), "is I16"),
        (
            lambda folder: checkpoint(folder, num_hidden_layers=3),
            "no tensor 'model.layers.2.input_layernorm.weight'",
        ),
        (
            lambda folder: checkpoint(folder, num_hidden_layers=1),
            "has 'model.layers.1.input_layernorm.weight'",
        ),
        (
            lambda folder: checkpoint(folder, head_dim=32),
            "has the shape [64,128], but config.json implies [128,128]",
        ),
        (lambda folder: checkpoint(folder, model_type="gpt2"), "the model_type is 'gpt2'"),
        (lambda folder: checkpoint(folder, rope_scaling={"type": "yarn"}), "'yarn' is not supported"),
        (lambda folder: checkpoint(folder, model_type=None), "'model_type' must be a string"),
        (lambda folder: checkpoint(folder, rope_theta="1e4"), "'rope_theta' must be a number"),
        (lambda folder: checkpoint(folder, attention_bias=True), "biases"),
        (lambda folder: checkpoint(folder, num_key_value_heads=3), "must divide"),
        (lambda folder: checkpoint(folder, hidden_size="128"), "'hidden_size' must be an integer"),
        (
            lambda folder: checkpoint(folder, max_position_embeddings=99),
            "a prompt of 62 tokens and 64 new ones",
        ),
        (lambda folder: checkpoint(folder, vocab_size=99), "the token 99 is beyond"),
    ],
)
def test_a_bad_checkpoint_or_prompt_is_refused(llama, tmp_path, spoil, message):
    spoil(checkpoint(tmp_path))
    assert message in llama(tmp_path, PROMPTS, status=1)


def test_its_logits_are_as_close_to_those_of_transformers_as_pytorch_s_bf16(llama, library, tmp_path):
    torch, transformers = library("torch"), library("transformers")
    sizes = {
        "hidden_size": 1024,
        "intermediate_size": 2816,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
    }
    rope = ROPE | {
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 512,
    }
    config = transformers.LlamaConfig(
        **sizes,
        num_hidden_layers=4,
        vocab_size=8000,
        max_position_embeddings=4096,
        rope_scaling=rope,
        eos_token_id=None,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).bfloat16().save_pretrained(tmp_path, max_shard_size="40MB")
    prompts = [torch.randint(8000, (length,)).tolist() for length in (5, 300, 2100)]
    answers = llama(tmp_path, prompts, "--compile", "--tokens", "3", "--logits", tmp_path / "logits")
    ours = torch.from_numpy(np.fromfile(tmp_path / "logits", np.float32)).view(3, -1)

    def last_logits(dtype):
        model = transformers.LlamaForCausalLM.from_pretrained(tmp_path, dtype=dtype).cuda()
        texts = [
            torch.tensor([prompt + answer[:-1]]).cuda()
            for prompt, answer in zip(prompts, answers, strict=True)
        ]
        with torch.no_grad():
            return torch.stack([model(text).logits[0, -1].float().cpu() for text in texts])

    exact = last_logits(torch.float32)
    assert (ours - exact).norm() <= (last_logits(torch.bfloat16) - exact).norm()
