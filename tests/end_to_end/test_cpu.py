"""The CPU plugin, on each tier that this machine runs."""

import os

import pytest

TIERS = ["portable", "avx2", "avx_vnni", "avx512", "avx512_bf16", "neon", "neon_dot", "neon_i8mm"]
ONE_TOKEN = ("run", "demo", "--raw", "-p", "Once", "-n", 1)


@pytest.fixture(params=TIERS)
def tier(request, engine):
    """The flags that choose a tier."""
    flags = ("--backend", "cpu", "--strict", "--option", f"tier={request.param}")
    result = engine(*ONE_TOKEN, *flags, status=None)
    if request.param != "portable" and ("this machine lacks" in result.stderr or "there is no tier" in result.stderr):
        assert result.returncode == 2
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    return flags


@pytest.fixture
def perplexity(engine, source_folder):
    def measure(*flags):
        return engine.json("perplexity", "demo", "-f", source_folder / "models" / "held_out.txt", "--chunks", 1, *flags)

    return measure


def test_conformance_passes_natively(engine, tier):
    report = engine.json("conformance", *tier)
    assert (report["failed"], report["declined"]) == (0, 0)
    assert report["passed"] > 100
    tuned = {"q2_k", "q3_k", "iq4_xs", "iq4_nl", "iq3_s", "mxfp4", "iq2_wide", "iq3_wide"}
    assert not tuned & {each["from"] for each in report["widened"]}


@pytest.mark.parametrize("step", [300, 1], ids=["prefill", "decode"])
def test_quality_holds_and_the_bits_do_not_depend_on_the_threads(perplexity, tier, step):
    flags = (*tier, "--context", 300, "--step", step)  # long enough for decode to split its keys
    alone = perplexity(*flags, "--threads", 1, "--against-reference")
    assert alone["mean_kl"] <= 0.005
    assert alone["perplexity"] == pytest.approx(alone["reference_perplexity"], rel=0.01)
    assert perplexity(*flags, "--threads", 5)["logits_hash"] == alone["logits_hash"]


def test_sixteen_bit_activations_are_far_closer_to_the_reference(perplexity):
    flags = ("--backend", "cpu", "--strict", "--quantize", "q4_k", "--context", 100, "--against-reference")
    usual = perplexity(*flags, "--threads", 1)
    precise = perplexity(*flags, "--threads", 1, "--option", "activation_bits=16")
    assert precise["max_relative_error"] < usual["max_relative_error"] / 5


@pytest.mark.parametrize("command", [ONE_TOKEN, ("doctor",)], ids=["run", "doctor"])
def test_another_width_of_activations_is_refused(engine, command):
    result = engine(*command, "--backend", "cpu", "--option", "activation_bits=4", status=2)
    assert "activation_bits is 8 or 16, not '4'" in result.stderr


def test_an_unknown_tier_is_refused_with_the_known_ones(engine):
    result = engine(*ONE_TOKEN, "--backend", "cpu", "--option", "tier=fastest", status=2)
    assert "there is no tier 'fastest'" in result.stderr
    assert "portable" in result.stderr


def test_threads_default_to_the_cores_that_the_process_may_use(engine):
    one_core = {min(os.sched_getaffinity(0))}
    result = engine(*ONE_TOKEN, "--backend", "cpu", "-v", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert "threads: 1\n" in result.stderr


def test_an_eight_bit_cache_keeps_the_quality(perplexity):
    flags = ("--backend", "cpu", "--strict", "--context", 300, "--threads", 1)
    small = perplexity(*flags, "--kv-cache", "q8", "--against-reference")
    assert small["mean_kl"] <= 0.005
    assert small["logits_hash"] != perplexity(*flags)["logits_hash"]
