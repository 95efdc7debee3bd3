"""The Vulkan plugin's results on lavapipe, clean under the validation layers. scripts/check-vulkan runs these.

Lavapipe spends seconds on compiling one shader of the higher tiers. So the whole of conformance runs on the base tier,
the other tiers get the cases that reach what differs there, and the other subgroup sizes a case of each op and product.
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

INTEGER_CASES = ["linear/q2_k/100", "linear/iq3_s/100", "linear/mxfp4/100", "linear/q5_1/100", "model/qwen2"]
COOPERATIVE_CASES = [
    "linear/iq4_xs/100",
    "moe_ffn/q5_k",
    "linear/bf16/35x173",
    "attention/q8-cache-spoilt",
    "attention/window-long",
]
SUBGROUP_CASES = ["model/llama", "attention/deep/sinks", "attention/q8-cache-shared", "norm/", "sampling/"]
SUBGROUP_CASES += ["gated_delta/6:2", "moe_route/4-of-60", "causal_conv/4-taps", "embed/q4_k", "unary/silu"]
SUBGROUP_CASES += ["glu/silu", "binary/row", "rope/halves", "matmul/tokens", "select_rows/", "slice/", "concat/"]
SUBGROUP_CASES += ["reshape/", "reduce/", "softmax/", "random/", "pool/"]
# Each runs as vectors and as tiles: in floats, in integers, with each way to finish, and routed to experts.
SUBGROUP_CASES += ["linear/bf16/35x173", "linear/q4_0/33x576", "projection/gate/q5_k", "projection/add/f16"]
SUBGROUP_CASES += ["moe_ffn/tiny", "moe_ffn/routed/residual"]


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


@pytest.mark.parametrize("lanes", [8])
def test_all_of_conformance_passes_without_16_bit_features(engine):
    engine.disguise()
    report = engine.conform("", "--option", "tier=base", timeout=3600)
    assert report["passed"] > 200
    assert report["declined"] == 0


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
def test_other_subgroup_sizes_conform(engine, cases):
    assert engine.conform(cases)["declined"] == 0


@pytest.mark.parametrize("lanes", [4, 16])
def test_quantised_weights_meet_floats_at_other_subgroup_sizes(engine):
    engine.conform("linear/q4_0/33x576", "--option", "tier=base")


@pytest.mark.parametrize("name", ["gemma4_moe", "gpt_oss_mxfp4", "qwen35_moe"])
def test_an_architecture_agrees_with_the_references(engine, source_folder, name):
    model = source_folder / "tests/fixtures/models" / f"{name}.gguf"
    text = ("-f", source_folder / "models/held_out.txt", "--context", 28, "--chunks", 1)
    flags = ("--step", 24, "--against-reference", "--backend", "vulkan", "--strict", "--option", "tier=base")
    assert engine.json("perplexity", model, *text, *flags)["mean_kl"] <= 0.005
