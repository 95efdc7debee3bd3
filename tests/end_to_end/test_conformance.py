"""The built plugins conform, and the suite can tell: it passes a plugin that is right and fails each planted fault."""

import pytest


@pytest.fixture
def planted(engine, build_folder):
    def run(fault, *arguments, status):
        plugin = build_folder / "tests" / "core" / "conformance" / "planted.so"
        return engine.json("conformance", plugin, "--option", f"fault={fault}", *arguments, status=status)

    return run


def test_each_backend_passes_natively(engine, backend):
    report = engine.json("conformance", "--backend", backend, "--strict", status=None)
    assert report["failures"] == []
    assert report["passed"] > 100


@pytest.mark.parametrize("fault", ["", "rounding"])
def test_the_references_pass_even_with_the_coarsest_rounding_allowed(planted, fault):
    report = planted(fault, status=None)
    assert report["failures"] == []
    assert report["passed"] > 100
    assert (report["declined"], report["not_offered"]) == (0, 0)


@pytest.mark.parametrize(
    ("fault", "case", "words"),
    [
        ("wrong-op", "unary/gelu", "function=gelu"),
        ("wrong-scale", "linear/q4_k/100x512", "linear([tokens, 512], q4_k [100, 512])"),
        ("wrong-weight", "linear/q8_0/100x512", "column 99"),
        ("inexact", "linear/f16/100x512-exact", "exact"),
        ("overrun", "slice/middle", "outside the buffer"),
        ("short-window", "attention/deep/window", "window=1100"),
        ("reversed-copies", "attention/pages/shared-and-copied", "attention("),
        ("lost-source", "causal_conv/slots/in-place", "causal_conv("),
        ("lost-source", "layer/qwen3.5-delta", "after 17"),
        ("untiled", "gated_delta/6:2x64-tiled", "tiled=1"),
        ("wrong-scale", "gated_delta/4:2x128", "gated_delta("),
        ("no-limit", "moe_ffn/clamped-biased", "limit=1.5"),
        ("no-limit", "layer/gpt-oss", "binary("),
        ("not-normalised", "moe_route/8-of-256-scaled", "output 1"),
        ("not-normalised", "layer/qwen3.5-experts", "binary("),
        ("no-top-p", "sampling/filters/259", "the token is"),
    ],
)
def test_a_planted_fault_fails_its_case(planted, fault, case, words):
    failure = planted(fault, "--filter", case, status=1)["failures"][0]
    assert failure["case"] == case
    assert words in failure["message"]


def test_a_failure_stops_the_rest_only_if_the_device_is_lost(planted):
    report = planted("wrong-op", "--filter", "unary/", status=1)
    assert (report["failed"], report["not_run"]) == (1, 0)
    assert report["passed"] > 10
    report = planted("lost-device", status=1)
    assert (report["passed"], report["failed"]) == (0, 1)
    assert report["not_run"] > 100


def test_declining_is_allowed_unless_strict_or_nothing_ran(planted):
    report = planted("no-softmax", "--filter", "soft", status=0)
    assert (report["passed"], report["declined"]) == (2, 2)
    assert planted("no-softmax", "--filter", "softmax/", status=1)["failed"] == 0
    assert "reference" in planted("", "--strict", "--filter", "slice/", status=1)["failures"][0]["message"]


def test_bad_usage_is_explained(engine):
    assert "--backend NAME" in engine("conformance", status=2).stderr
    assert "no case has 'zzz'" in engine("conformance", "--backend", "cpu", "--filter", "zzz", status=2).stderr
