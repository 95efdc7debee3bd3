"""Weights that are widened or quantised while a model loads."""

import json
import struct

import pytest

Q1_0 = 41
Q8_K = 15
F8_E4M3 = 43


@pytest.fixture
def score(engine, source_folder):
    def run(model, *flags, backend="cpu", **options):
        text = source_folder / "models" / "held_out.txt"
        arguments = ["-f", text, "--context", 128, "--chunks", 4, "--backend", backend, "--strict", *flags]
        return engine("perplexity", model, *arguments, "--json", **options)

    return run


@pytest.fixture
def rewritten(engine, source_folder, tmp_path):
    """Gives a copy of the demo in which some matrices have another type, and bytes made from their f16 ones."""
    demo = source_folder / "models" / "demo.gguf"
    tensors = engine.json("inspect", demo)["tensors"]

    def rewrite(chosen, kind, convert):
        content = bytearray(demo.read_bytes())
        data_start = len(content) - sum(tensor["bytes"] for tensor in tensors)
        for tensor in tensors:
            if tensor["encoding"] != "f16" or chosen not in tensor["name"]:
                continue
            name = struct.pack("<Q", len(tensor["name"])) + tensor["name"].encode()
            kind_place = content.index(name) + len(name) + 4 + 2 * 8
            struct.pack_into("<I", content, kind_place, kind)
            start = data_start + struct.unpack_from("<Q", content, kind_place + 4)[0]
            converted = convert(content[start : start + tensor["bytes"]])
            content[start : start + len(converted)] = converted
        path = tmp_path / f"{kind}.gguf"
        path.write_bytes(content)
        return path

    return rewrite


def signs_as_f16(halves):
    return b"".join(struct.pack("<e", -0.03 if high & 0x80 else 0.03) for high in halves[1::2])


def signs_as_q1_0(halves):
    highs = halves[1::2]
    blocks = (highs[first : first + 128] for first in range(0, len(highs), 128))
    signs = (sum(1 << i for i, high in enumerate(block) if not high & 0x80) for block in blocks)
    return b"".join(struct.pack("<e", 0.03) + bits.to_bytes(16, "little") for bits in signs)


def perplexity(result):
    return json.loads(result.stdout)["perplexity"]


def test_a_type_without_kernels_runs_widened_and_its_cost_is_reported(score, rewritten, backend):
    plain = score(rewritten("attn_q", 1, signs_as_f16), backend=backend)
    widened = score(rewritten("attn_q", Q1_0, signs_as_q1_0), backend=backend)
    assert "Widening" not in plain.stderr
    assert "54.0 KiB more: 2 tensors from q1_0 to q4_0" in widened.stderr  # 2 * 256 * 256 weights, 3.375 bits each
    assert perplexity(widened) == pytest.approx(perplexity(plain), rel=0.01)


def test_an_unsupported_type_is_refused_with_the_supported_ones(score, rewritten):
    message = score(rewritten("attn_q", Q8_K, bytes), status=2).stderr
    assert "blk.0.attn_q.weight is in q8_k" in message
    assert "iq2_xxs" in message and "mxfp4" in message and "_wide" not in message


@pytest.mark.parametrize(
    ("kind", "words", "share", "drift"),
    [
        ("q8_0", "15 to q8_0", 0.55, 0.01),
        ("q6_k", "15 to q6_k", 0.43, 0.01),
        ("q4_k", "14 to q4_k, 1 to q6_k", 0.33, 0.04),
    ],
)
def test_quantising_saves_memory_and_keeps_the_perplexity(score, backend, kind, words, share, drift):
    plain, quantised = score("demo", backend=backend), score("demo", "--quantize", kind, backend=backend)
    assert words in quantised.stderr
    before, after = (json.loads(result.stdout)["placement"][0]["weight_bytes"] for result in (plain, quantised))
    assert after < before * (share + 0.05)  # a backend may pad its matrices
    assert perplexity(quantised) == pytest.approx(perplexity(plain), rel=drift)


def test_quantising_gives_the_same_bits_on_any_number_of_threads(score):
    results = [score("demo", "--quantize", "q4_k", "--threads", threads) for threads in (1, 3)]
    assert len({json.loads(result.stdout)["logits_hash"] for result in results}) == 1


def test_quantising_takes_q8_0_for_short_rows_and_leaves_the_positions(engine, source_folder):
    folder = source_folder / "tests" / "fixtures" / "models" / "gpt2"
    result = engine("bench", folder, "--quantize", "q4_k", "--prefill", 4, "--decode", 2, "--backend", "cpu")
    assert "Matrices: 13 to q8_0\n" in result.stderr


def test_quantising_says_what_it_leaves_and_refuses_what_it_cannot_do(score, rewritten):
    mixed = rewritten("attn_q", Q1_0, signs_as_q1_0)
    assert "13 to q8_0, 2 left in q1_0" in score(mixed, "--quantize", "q8_0").stderr
    eight_bits = rewritten("attn_q", F8_E4M3, lambda halves: bytes(len(halves) // 2))
    assert "13 to q8_0, 2 left in f8_e4m3" in score(eight_bits, "--quantize", "q8_0").stderr
    message = score(rewritten("weight", Q1_0, signs_as_q1_0), "--quantize", "q8_0", status=2).stderr
    assert "nothing to quantise" in message and "15 in q1_0" in message
    message = score("demo", "--quantize", "q3_k", status=2).stderr
    assert all(kind in message for kind in ("q3_k", "q8_0", "q6_k", "q4_k"))
    broken = rewritten("attn_q", 1, lambda _: struct.pack("<e", float("nan")))
    assert "not finite" in score(broken, "--quantize", "q8_0", status=1).stderr


def test_doctor_plans_for_the_quantised_model(engine):
    assert "q4_k" in engine("doctor", "demo", "--quantize", "q4_k", "--backend", "cpu").stdout
