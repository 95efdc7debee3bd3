"""`bench` and `perplexity`."""

import shutil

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


def test_a_profile_accounts_for_every_step_and_weight(engine):
    tests = ("--prefill", 8, "--decode", 4, "--depth", 70, "--repeat", 1)
    flags = ("bench", "demo", *tests, "--backend", "cpu", "--threads", 1)
    report = engine.json(*flags, "--profile")
    prefill, decode = ({row["op"]: row for row in result["profile"]} for result in report["results"])
    assert decode["attention"]["runs"] == 4 * prefill["attention"]["runs"] > 0
    assert decode["attention"]["bytes"] < min(row["bytes"] for op, row in decode.items() if "linear" in op)
    speeds = report["results"][1]
    bytes_a_step = speeds["gigabytes_per_second"] * 1e9 / speeds["tokens_per_second"]
    assert sum(row["bytes"] for row in decode.values()) == pytest.approx(4 * bytes_a_step, rel=0.01)
    assert sum(row["share_of_time"] for row in decode.values()) == pytest.approx(1)
    for row in decode.values():
        share = row["bytes"] / row["seconds"] / 1e9 / report["bandwidth_gigabytes_per_second"]
        assert row["share_of_bandwidth"] == pytest.approx(share)


def test_a_profile_covers_both_sides_of_a_split_model(engine, build_folder):
    shutil.copy(build_folder / "tests" / "fake_plugins" / "one_op.so", engine.home)
    flags = ("--prefill", 0, "--decode", 2, "--repeat", 1, "--backend", "one_op", "--option", "op=attention")
    table = engine("bench", "demo", *flags, "--profile", env={"ENGINE_PLUGIN_PATH": engine.home}).stdout
    assert "%  attention\n" in table and " (CPU)\n" in table


def test_a_plugin_without_timing_cannot_be_profiled(engine, build_folder):
    plugins = {"ENGINE_PLUGIN_PATH": build_folder / "tests" / "core" / "conformance"}
    result = engine("bench", "demo", "--profile", "--backend", "planted", env=plugins, status=2)
    assert "planted:0 cannot be profiled" in result.stderr and result.stdout == ""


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
