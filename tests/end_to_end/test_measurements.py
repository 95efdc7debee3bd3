"""`bench` and `perplexity`."""

import pytest


@pytest.fixture
def perplexity(engine, source_folder):
    def measure(*flags):
        return engine.json("perplexity", "demo", "-f", source_folder / "models" / "held_out.txt", *flags)

    return measure


@pytest.mark.parametrize(
    "path",
    [("--context", 256, "--chunks", 2), ("--step", 1), ("--step", 1, "--batch", 4), ("--step", 5, "--batch", 3)],
    ids=["prefill", "decode", "batched decode", "small ragged batches"],
)
def test_quality_is_within_the_limits_of_the_reference(perplexity, backend, path):
    size = () if "--context" in path else ("--context", 80, "--chunks", 4)
    result = perplexity(*size, *path, "--against-reference", "--backend", backend)
    assert result["mean_kl"] <= 0.005
    assert result["perplexity"] == pytest.approx(result["reference_perplexity"], rel=0.01)
    assert result["top1_agreement"] > 0.9
    assert 5 < result["perplexity"] < 50


def test_the_same_input_gives_the_same_bits(perplexity, backend):
    first, again, longer = (perplexity("--chunks", chunks, "--backend", backend) for chunks in (1, 1, 2))
    assert first["logits_hash"] == again["logits_hash"] != longer["logits_hash"]
    assert (longer["context"], longer["chunks"], longer["scored_tokens"]) == (512, 2, 510)


def test_bench_runs_each_test_in_a_context_of_their_size(engine, backend):
    flags = ("--prefill", "8,33", "--decode", 4, "--depth", "0,70", "--batch", "1,3", "--repeat", 2)
    report = engine.json("bench", "demo", *flags, "--backend", backend)
    assert [(row["test"], row["tokens"], row["depth"], row["batch"]) for row in report["results"]] == [
        ("prefill", 8, 0, 1),
        ("prefill", 33, 0, 1),
        ("decode", 4, 0, 1),
        ("decode", 4, 0, 3),
        ("decode", 4, 70, 1),
        ("decode", 4, 70, 3),
    ]
    assert all(row["tokens_per_second"] > 0 and row["gigabytes_per_second"] > 0 for row in report["results"])
    assert report["context"] == 74
    assert report["device"].startswith(f"{backend}:")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "demo", "--prefill", 0, "--decode", 0], "nothing to time"),
        (["bench", "demo", "--context", 100], "need a context of 512"),
        (["bench", "demo", "--depth", 1000], "beyond the 1024"),
        (["perplexity", "demo", "-p", "Too short"], "fewer than one chunk of 512"),
        (["perplexity", "demo", "-p", "Too short", "--context", 2], "at least 3"),
        (["perplexity", "demo", "-p", "It was a long day", "--context", 3, "--batch", 99], "--batch 99"),
    ],
)
def test_what_cannot_be_measured_is_refused(engine, arguments, message):
    assert message in engine(*arguments, status=2).stderr
