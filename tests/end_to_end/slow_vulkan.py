"""The Vulkan plugin's results on lavapipe, clean under the validation layers. scripts/check-vulkan runs these.

Lavapipe spends seconds on compiling one shader of the higher tiers. So the whole of conformance runs on the base tier,
at each subgroup size, and the other tiers get the cases that reach what differs there.
"""

import pytest
from conftest import Engine
from lavapipe import TOOLS, Lavapipe
from test_measurements import (  # noqa: F401
    perplexity,
    test_quality_is_within_the_limits_of_the_reference,
)
from test_run import (  # noqa: F401
    test_a_heavy_presence_penalty_never_repeats_a_token,
    test_a_seed_repeats_its_answer_and_the_default_seed_is_random,
    test_a_trained_model_gives_its_known_text,
    test_logits_that_are_not_finite_are_an_error,
)

WIDENED = ("f8_", "iq1_", "iq2_", "iq3_xxs", "nvfp4", "q1_0", "q2_0", "tq")
INTEGER_CASES = ["linear/q2_k/100", "linear/iq3_s/100", "linear/mxfp4/100", "linear/q5_1/100", "model/qwen2"]
COOPERATIVE_CASES = [
    "linear/iq4_xs/100",
    "moe_ffn/q5_k",
    "linear/bf16/35x173",
    "attention/q8-cache-spoilt",
    "attention/window-long",
]
# Each runs as vectors and as tiles: with each way to finish, and routed to experts.
SUBGROUP_CASES = ["linear/q4_0/33x576", "projection/gate/q5_k", "moe_ffn/routed/residual"]
# In 32 KiB, the rows of these fit as 16-bit integers for some of the tokens, only as bytes, and not at all.
WIDE_CASES = ["projection/gate/q4_k/256x4096", "projection/add/q4_k/128x14336", "linear/q4_k/24x28672"]


@pytest.fixture(params=[4, 8, 16], ids="{}-lanes".format)
def lanes(request):
    """A test runs at each subgroup size, unless it names its own."""
    return request.param


@pytest.fixture
def engine(tmp_path, lanes):
    lavapipe = Lavapipe(Engine(tmp_path / "home"), tmp_path / "machine")
    lavapipe.set_subgroup_size(lanes)
    assert capabilities_of(lavapipe)["subgroup_size"] == str(lanes)
    return lavapipe


@pytest.fixture
def backend():
    return "vulkan"


def capabilities_of(engine):
    return engine.report()["devices"][0]["capabilities"]


def test_all_of_conformance_passes_without_16_bit_features(engine):
    engine.disguise()
    report = engine.conform("", "--option", "tier=base", timeout=3600)
    assert report["passed"] > 200
    assert [each for each in report["widened"] if not each["from"].startswith(WIDENED)] == []


@pytest.mark.parametrize("cases", INTEGER_CASES)
@pytest.mark.parametrize("lanes", [8])
def test_integer_dot_conforms(engine, cases):
    engine.disguise()
    assert capabilities_of(engine)["tier"] == "integer_dot"
    engine.conform(cases)


@pytest.mark.parametrize("cases", COOPERATIVE_CASES)
@pytest.mark.parametrize("lanes", [8])
def test_cooperative_matrix_conforms(engine, cases):
    capabilities = capabilities_of(engine)
    if "no_cooperative_matrix" in capabilities and not TOOLS.exists():
        pytest.skip(f"without {TOOLS}: {capabilities['no_cooperative_matrix']}")
    assert capabilities["tier"] == "cooperative_matrix", capabilities
    engine.conform(cases)


@pytest.mark.parametrize("cases", SUBGROUP_CASES)
@pytest.mark.parametrize("lanes", [4, 16])
def test_the_highest_tier_conforms_at_other_subgroup_sizes(engine, cases):
    assert capabilities_of(engine)["tier"] != "base"
    engine.conform(cases)


@pytest.mark.parametrize("cases", [*WIDE_CASES, "attention/heads/2:2x256"])
@pytest.mark.parametrize("lanes", [8])
def test_what_outgrows_shared_memory_takes_another_way(engine, cases):
    """The validation layers refuse a pipeline that takes more than the device has."""
    assert capabilities_of(engine)["shared_bytes"] == "32768"
    engine.conform(cases)


@pytest.fixture
def score(engine, source_folder):
    """Of a small model of some architecture, over one short chunk."""

    def measure(name, *flags):
        model = source_folder / "tests/fixtures/models" / f"{name}.gguf"
        text = ("-f", source_folder / "models/held_out.txt", "--context", 28, "--chunks", 1)
        return engine.json("perplexity", model, *text, "--backend", "vulkan", "--strict", *flags)

    return measure


@pytest.mark.parametrize("lanes", [8])
def test_a_driver_that_truncates_to_f16_gives_the_same_bits(engine, score):
    rounded = score("qwen2")["logits_hash"]
    engine.disguise("truncates")
    assert score("qwen2")["logits_hash"] == rounded
    assert "truncated" in engine.calls.read_text().split()


@pytest.mark.parametrize("name", ["gemma4_moe", "gpt_oss_mxfp4", "qwen35_moe"])
def test_an_architecture_agrees_with_the_references(score, name):
    assert score(name, "--step", 24, "--against-reference", "--option", "tier=base")["mean_kl"] <= 0.005
