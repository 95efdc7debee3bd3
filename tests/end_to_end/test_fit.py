"""Models that do not fit one GPU, on plugins that pose as small ones."""

import json

import pytest
from conftest import SOURCE_FOLDER
from installation import installed_fixture  # noqa: F401
from served import Server

FIXTURES = SOURCE_FOLDER / "tests/fixtures/models"
TEXT = SOURCE_FOLDER / "models/held_out.txt"
CONTINUE = ("--raw", "-p", "It was", "-n", 12, "--seed", 1, "--threads", 1)


@pytest.fixture
def gpus(installed):
    installed.add("a", "small_gpu")
    installed.add("b", "small_gpu")
    return installed


def size_of(use):
    return use["weight_bytes"] + use["cache_bytes"] + use["working_bytes"]


def placement(engine, model, *arguments):
    """By device."""
    return {use["device"]: use for use in engine.doctor(model, *arguments)["model"]["placement"]}


def layers(uses, kind="layers"):
    return {device: use[kind] for device, use in uses.items()}


def whole_size(engine, model, *arguments):
    return size_of(placement(engine, model, *arguments)["a:0"])


FULL = "taken=999999999"


def test_an_automatic_choice_that_fails_to_load_gives_way_to_the_next(gpus):
    expected = gpus.json("run", "demo", *CONTINUE, "--backend", "cpu")["text"]
    result = gpus("run", "demo", *CONTINUE, "--json", "--option", f"a.{FULL}", "--option", f"b.{FULL}")
    assert "a:0 did not load the model, so b:0 is next [out_of_memory]: the small GPU is full" in result.stderr
    assert "b:0 did not load the model, so cpu:0 is next" in result.stderr
    assert (json.loads(result.stdout)["device"], json.loads(result.stdout)["text"]) == ("cpu:0", expected)
    with Server(gpus, "demo", FIXTURES / "llama", "--option", f"a.{FULL}") as server:
        assert server.log.read_text().count(" on b:0 ") == 2


@pytest.mark.parametrize("choice", [("--backend", "a"), ("--device", "a:0"), ("--strict",), ("--gpu-layers", 2)])
def test_a_failure_to_load_is_final_if_the_user_had_a_say(gpus, choice):
    result = gpus("run", "demo", *CONTINUE, *choice, "--option", f"a.{FULL}", status=1)
    assert "error: the small GPU is full" in result.stderr and "is next" not in result.stderr


def test_a_model_that_fits_stays_on_the_best_gpu(gpus):
    result = gpus("run", "demo", *CONTINUE, "--json")
    [use] = json.loads(result.stdout)["placement"]
    assert (use["device"], use["layers"]) == ("a:0", 2)
    assert "a:0 takes all 2 layers: " in result.stderr and "warning" not in result.stderr


def test_a_second_gpu_comes_before_the_cpu(gpus):
    limit = f"{whole_size(gpus, 'demo') * 3 // 4}B"
    assert layers(placement(gpus, "demo", "--memory-limit", limit)) == {"a:0": 1, "b:0": 1}
    assert layers(placement(gpus, "demo", "--memory-limit", limit, "--backend", "a")) == {"a:0": 1, "cpu:0": 1}


def test_gpus_with_no_page_size_in_common_do_not_work_together(gpus):
    flags = (
        "--memory-limit",
        f"{whole_size(gpus, 'demo') * 3 // 4}B",
        "--option",
        "a.pages=64",
        "--option",
        "b.pages=32",
    )
    assert layers(placement(gpus, "demo", *flags)) == {"a:0": 1, "cpu:0": 1}
    assert (
        "no size of cache page in common"
        in gpus("run", "demo", *CONTINUE, *flags, "--device", "a:0,b:0", status=2).stderr
    )


def test_free_memory_counts_like_a_limit_and_the_move_is_explained(gpus):
    memory = whole_size(gpus, "demo") * 3 // 4
    result = gpus("run", "demo", *CONTINUE, "--backend", "a", "--option", f"memory={memory}")
    assert "warning: with a context of 1024 tokens, demo (a toy) does not fit the " in result.stderr
    assert "a:0 takes 1 of 2 layers" in result.stderr and "cpu:0 takes 1 of 2 layers" in result.stderr
    assert "on a:0 (Small GPU) and cpu:0" in result.stderr


def test_a_gpu_with_no_room_is_passed_over_unless_it_was_named(gpus):
    assert gpus.json("run", "demo", *CONTINUE, "--memory-limit", "1KiB")["device"] == "cpu:0"
    refusal = gpus("run", "demo", *CONTINUE, "--memory-limit", "1KiB", "--backend", "a", status=2).stderr
    assert "a:0 has 1.0 KiB available under --memory-limit" in refusal


def test_under_strict_the_context_gives_way_and_not_the_layers(gpus):
    limit = whole_size(gpus, "demo") * 3 // 4
    result = gpus.json("run", "demo", *CONTINUE, "--backend", "a", "--strict", "--memory-limit", f"{limit}B")
    [use] = result["placement"]
    assert result["context"] < 1024 and size_of(use) <= limit
    larger = ("--context", result["context"] + 64, "--memory-limit", f"{limit}B")
    refusal = gpus("run", "demo", *CONTINUE, "--backend", "a", "--strict", *larger, status=2).stderr
    assert f"A context of {result['context']} fits." in refusal


def test_a_model_that_fits_nowhere_is_refused_before_any_upload(gpus):
    limits = ("--memory-limit", f"{whole_size(gpus, 'demo') * 3 // 4}B,cpu:0=1MiB", "--context", 1024)
    refusal = gpus("run", "demo", *CONTINUE, "--backend", "a", *limits, "-v", status=2).stderr
    assert "on cpu:0 (" in refusal and "of weights" in refusal and "but cpu:0 has 1.0 MiB available" in refusal
    assert "uploading" not in refusal
    assert "uploading" in gpus("run", "demo", *CONTINUE, "--backend", "a", "-v").stderr


def test_with_no_gpu_the_limit_is_the_cpus(installed):
    whole = size_of(placement(installed, "demo")["cpu:0"])
    report = installed.doctor("demo", "--memory-limit", f"{whole - 1}B")["model"]
    assert report["largest_context"] == 1024 - 64


def serving_log(engine, *arguments):
    with Server(engine, *arguments, "--backend", "a", "--parallel", 1, "--threads", 1) as server:
        return server.log.read_text()


def test_the_models_of_a_server_share_one_limit(gpus):
    twin = gpus.home / "twin.gguf"
    twin.symlink_to(SOURCE_FOLDER / "models/demo.gguf")
    one = whole_size(gpus, "demo")
    roomy, tight = (serving_log(gpus, "demo", twin, "--memory-limit", f"{one * n // 4}B") for n in (9, 7))
    assert roomy.count("a:0 takes all 2 layers") == 2
    assert tight.count("a:0 takes all 2 layers") == 1 and "cpu:0 takes 1 of 2 layers" in tight


def test_each_model_of_a_server_takes_the_context_up_to_its_own(gpus):
    with Server(gpus, "demo", FIXTURES / "bert.gguf", "--context", 512) as server:
        assert [model["context_length"] for model in server.json("/v1/models")["data"]] == [512, 64]
        assert "with a context of 64 tokens" in server.log.read_text()
    assert "beyond the 64" in gpus("serve", FIXTURES / "bert.gguf", "--context", 512, "--port", 0, status=2).stderr


def test_a_server_moves_the_experts_of_the_models_that_have_them(gpus):
    log = serving_log(gpus, "demo", FIXTURES / "qwen3_moe.gguf", FIXTURES / "bert.gguf", "--cpu-experts", 1)
    assert "cpu:0 takes the experts of 1 layer" in log
    dense = ("demo", FIXTURES / "bert.gguf", "--cpu-experts", 1, "--port", 0)
    assert "has no experts" in gpus("serve", *dense, status=2).stderr


def test_flags_override_the_fit(gpus):
    assert layers(placement(gpus, "demo", "--gpu-layers", 1)) == {"a:0": 1, "cpu:0": 1}
    assert layers(placement(gpus, "demo", "--gpu-layers", "0,99")) == {"b:0": 2}
    assert layers(placement(gpus, "demo", "--gpu-layers", 0)) == {"cpu:0": 2}
    assert list(layers(placement(gpus, "demo", "--device", "b:0,a:0")).items()) == [("b:0", 1), ("a:0", 1)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--memory-limit", "8"], "a size with its unit"),
        (["--memory-limit", "-1GiB"], "--memory-limit"),
        (["--memory-limit", "c:0=1GiB"], "limit for c:0, but the devices are cpu:0, a:0, b:0"),
        (["--gpu-layers", "1,1,1"], "it has 3, and there are 2"),
        (["--gpu-layers", "2", "--memory-limit", "1KiB"], "Lower --gpu-layers"),
        (["--cpu-experts", "1"], "has no experts"),
        (["--kv-cache", "q4"], "q8"),
    ],
)
def test_a_flag_that_cannot_be_followed_is_bad_input(gpus, arguments, words):
    assert words in gpus("run", "demo", *CONTINUE, *arguments, status=2).stderr


def test_a_device_with_no_narrow_cache_says_so(gpus):
    assert "a:0 has no 8-bit cache" in gpus("run", "demo", *CONTINUE, "--kv-cache", "q8").stderr


def test_a_split_model_samples_and_runs_ahead_like_a_whole_one(gpus):
    whole = gpus.json("run", "demo", *CONTINUE)["tokens"]
    assert gpus.json("run", "demo", *CONTINUE, "--device", "a:0,b:0")["tokens"] == whole


def test_experts_leave_one_layer_at_a_time_and_before_any_layer_does(gpus):
    model = FIXTURES / "qwen35_moe.gguf"
    seen = []
    limit = "1GiB"
    while not seen or seen[-1][0] > 1:
        use = placement(gpus, model, "--backend", "a", "--context", 64, "--memory-limit", limit)["a:0"]
        seen.append((use["layers"], use["expert_layers"]))
        limit = f"{size_of(use) - 1}B"
    count = seen[0][0]
    without_table = [(count, experts) for experts in range(count, -1, -1)]
    assert list(dict.fromkeys(seen)) == without_table + [(kept, 0) for kept in range(count - 1, 0, -1)]


def test_the_experts_can_be_placed_by_hand(gpus):
    uses = placement(gpus, FIXTURES / "qwen3_moe.gguf", "--cpu-experts", 1, "--strict")
    assert layers(uses) == {"a:0": 2, "cpu:0": 0} and layers(uses, "expert_layers") == {"a:0": 1, "cpu:0": 1}


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "gemma4", "gemma4_moe", "gpt_oss", "qwen35_moe"])
def test_a_split_model_gives_the_same_result(gpus, family):
    score = ("perplexity", FIXTURES / f"{family}.gguf", "-f", TEXT, "--context", 80, "--chunks", 2, "--batch", 2)
    score += ("--step", 7, "--threads", 1)
    whole = gpus.json(*score)
    split = gpus.json(*score, "--device", "a:0,b:0")
    assert len(split["placement"]) == 2 and split["logits_hash"] == whole["logits_hash"]

    experts = ("--cpu-experts", 99) if whole["placement"][0]["expert_layers"] > 0 else ()
    gpu_layers = "1,1" if whole["placement"][0]["layers"] > 2 else "0,1"
    with_cpu = gpus.json(*score, "--device", "a:0,b:0", "--gpu-layers", gpu_layers, *experts, "--against-reference")
    assert with_cpu["placement"][-1]["device"] == "cpu:0"
    assert with_cpu["reference_perplexity"] == pytest.approx(whole["perplexity"]) and with_cpu["mean_kl"] < 0.005


def test_an_encoder_can_be_split_too(gpus):
    embed = ("embed", FIXTURES / "bert.gguf", "-p", "It was a long day.")
    assert gpus.json(*embed, "--device", "a:0,b:0")["embedding"] == gpus.json(*embed)["embedding"]


def test_an_8_bit_cache_is_smaller_and_nearly_as_good(installed):
    score = ("perplexity", "demo", "-f", TEXT, "--context", 128, "--chunks", 2, "--threads", 1)
    wide, narrow = (installed.json(*score, "--kv-cache", element) for element in ("f16", "q8"))
    assert narrow["placement"][0]["cache_bytes"] < 0.6 * wide["placement"][0]["cache_bytes"]
    assert narrow["perplexity"] == pytest.approx(wide["perplexity"], rel=0.01)


def test_steps_grow_beyond_2048_tokens_only_where_memory_is_plenty(gpus):
    def use_with(step, *flags):
        tests = ("--prefill", 0, "--decode", 1, "--batch", 4, "--context", 1024, "--repeat", 1)
        [use] = gpus.json("bench", "demo", "--backend", "a", "--option", f"step={step}", *tests, *flags)["placement"]
        return use

    short, long = use_with(2048), use_with(4096)
    assert long["working_bytes"] > short["working_bytes"]
    assert use_with(4096, "--memory-limit", f"{size_of(long)}B") == short
