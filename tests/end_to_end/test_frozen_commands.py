"""What release 1.0 promised to scripts. Nothing here may change or go; what is added later need not be listed."""

import json
import re
import subprocess

import pytest
from every_command import CPU, MODELS, USES, commands_of, use_of
from installation import installed_fixture, options  # noqa: F401

# A flag that takes a value ends in an equals sign.
GLOBAL = "-h,--help --json -v,--verbose -q,--quiet --config="
CHOICE = "--backend= --device= --option= --threads= --strict"
BACKEND = f"{CHOICE} --quantize= --context= --memory-limit= --gpu-layers= --cpu-experts= --kv-cache="
TEXT = "-p,--prompt= -f,--file="
FLAGS = {
    "bench": f"{BACKEND} --prefill= --decode= --depth= --batch= --repeat= --profile",
    "conformance": f"{CHOICE} --filter=",
    "doctor": f"{BACKEND} --self-test",
    "embed": f"{BACKEND} {TEXT}",
    "inspect": "",
    "list": "",
    "perplexity": f"{BACKEND} {TEXT} --chunks= --step= --batch= --against-reference",
    "pull": "",
    "rm": "",
    "run": f"""{BACKEND} {TEXT} --raw --system= -n,--max-tokens= --stop= --json-schema= --temperature= --top-k= --top-p=
        --min-p= --repetition-penalty= --frequency-penalty= --presence-penalty= --seed=""",
    "serve": f"""{BACKEND} --host= --port= --api-key-file= --allow-origin= --allow-host= --parallel= --queue=
        --cache-tokens= --max-body-bytes= --client-timeout= --drain-timeout=""",
    "template": "-f,--file=",
    "tokenize": f"{TEXT} --no-special",
}

# A shape is a type, a dictionary of members, a list with the shape of its elements, or a tuple of alternatives.
NUMBER, NULL = (int, float), type(None)


def each(shape, names):
    return dict.fromkeys(names.split(), shape)


PLACEMENT = [{"device": str} | each(int, "layers expert_layers weight_bytes cache_bytes working_bytes")]
LOADED = each(str, "model device device_name") | each(NUMBER, "start_seconds load_seconds")
LOADED |= {"context": int, "placement": PLACEMENT}
CACHED = each(str, "name path commit") | {"bytes": int}
CASE = each(str, "case message")
PROBLEM = each((str, NULL), "reason message remedy") | {"vendor_code": (int, NULL)}
SELF_TEST = each(int, "passed skipped failed") | {"failures": [CASE], "bandwidth_gigabytes_per_second": (NUMBER, NULL)}
DEVICE = PROBLEM | each(str, "id name status kind") | each((str, NULL), "pci_address uuid")
DEVICE |= each(int, "total_bytes free_bytes") | {"capabilities": dict, "self_test": (SELF_TEST, NULL)}
PLUGIN = PROBLEM | each(str, "name path status") | each((str, NULL), "version abi_version") | {"devices": [DEVICE]}
PLUGIN |= {"libraries": [each(str, "name path version")], "options": [each(str, "name description")]}
PLUGIN |= {"warnings": [PROBLEM]}
MODEL_CHECK = {"path": str, "supported": bool, "device": (str, NULL), "placement": PLACEMENT}
MODEL_CHECK |= each((int, NULL), "trained_context largest_context")
MODEL_CHECK |= {"moves": [each(str, "op device message") | {"nodes": int}]}
ASPECTS = "architecture weights encodings tokenizer template placement context"
MODEL_CHECK |= {"checks": each({"supported": bool, "detail": str}, ASPECTS)}
PROFILE = {"op": str} | each(int, "runs bytes") | each(NUMBER, "seconds share_of_time share_of_bandwidth")
SPEED = {"test": str, "profile": ([PROFILE], NULL)} | each(int, "tokens depth batch")
SPEED |= each(NUMBER, "tokens_per_second spread gigabytes_per_second")
SAMPLING = each(NUMBER, "temperature top_k top_p min_p repetition_penalty frequency_penalty presence_penalty")

RESULTS = {
    "bench": LOADED | {"repeat": int, "results": [SPEED], "bandwidth_gigabytes_per_second": (NUMBER, NULL)},
    "conformance": {"device": str, "failures": [CASE], "declines": [CASE], "widened": [each(str, "from to")]}
    | each(int, "passed declined failed not_offered not_run"),
    "doctor": each(str, "version abi_version")
    | each((str, NULL), "selected config_file")
    | {"plugins": [PLUGIN], "folders": [str], "model": (MODEL_CHECK, NULL)}
    | {"settings": {"threads": {"value": (str, NULL), "source": str}}},
    "embed": LOADED | {"prompt_tokens": int, "embedding": [NUMBER]},
    "inspect": each(str, "path format")
    | each(int, "parameters bytes")
    | {"metadata": dict, "generation_config": (dict, NULL)}
    | {"tensors": [each(str, "name encoding") | {"shape": [int], "bytes": int}]},
    "list": {"cache": str, "models": [CACHED]},
    "perplexity": LOADED
    | each(int, "chunks scored_tokens")
    | each(NUMBER, "perplexity standard_error")
    | each((NUMBER, NULL), "reference_perplexity mean_kl top1_agreement max_relative_error")
    | {"logits_hash": str},
    "pull": CACHED,
    "rm": {"name": str, "freed_bytes": int},
    "run": LOADED
    | each(str, "text finish_reason")
    | each(int, "prompt_tokens cached_tokens generated_tokens seed")
    | each((NUMBER, NULL), "prefill_tokens_per_second decode_tokens_per_second")
    | {"tokens": [int], "reasoning": (str, NULL), "context_full": bool, "sampling": SAMPLING},
    "serve": {"url": str, "models": [LOADED | {"name": str}]},
    "template": {"text": str},
    "tokenize": [int],
}


def departures(value, shape, place="."):
    if isinstance(shape, tuple):
        return min((departures(value, choice, place) for choice in shape), key=len)
    if isinstance(shape, dict) and isinstance(value, dict):
        missing = [f"{place}{name} is missing" for name in shape if name not in value]
        present = shape.keys() & value.keys()
        return missing + [line for name in present for line in departures(value[name], shape[name], f"{place}{name}.")]
    if isinstance(shape, list) and isinstance(value, list):
        return [line for item in value for line in departures(item, shape[0], place)]
    return [] if type(value) is shape else [f"{place} is {value!r}"]


def test_no_command_is_left_out_of_these_tests(engine):
    assert set(commands_of(engine)) <= set(USES)
    assert set(FLAGS) == set(RESULTS) <= set(USES)


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags_stay(engine, command):
    use_of(engine, command)
    lines = re.findall(r"^  (-\S+)( (?!Excludes)\S)?", engine(command, "--help").stdout, re.MULTILINE)
    assert {names + "=" * bool(value) for names, value in lines} >= set(f"{GLOBAL} {FLAGS[command]}".split())


@pytest.mark.parametrize("command", RESULTS)
def test_the_members_of_the_json_stay(engine, command):
    with engine.start(*use_of(engine, command), "--json", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        line = process.stdout.readline()
        process.terminate()
    assert departures(json.loads(line), RESULTS[command]) == []


def test_the_members_that_a_flag_fills_in_stay(engine):
    bench = engine.json(*use_of(engine, "bench"), "--profile")
    assert departures(bench, {"results": [{"profile": [PROFILE]}], "bandwidth_gigabytes_per_second": NUMBER}) == []
    quality = engine.json(*use_of(engine, "perplexity"), "--against-reference")
    assert departures(quality, each(NUMBER, "reference_perplexity mean_kl top1_agreement max_relative_error")) == []


def test_the_members_that_tell_of_trouble_stay(installed):
    installed.add("one", "one_op")
    arguments = ("--backend", "one", *options(one="op=linear"), *options(one="wrong=1"))
    report = installed.json("doctor", "demo", "--self-test", *arguments, status=1)
    assert report["model"]["moves"] and report["plugins"][0]["devices"][0]["self_test"]["failures"]
    assert departures(report, RESULTS["doctor"]) == []
    report = installed.json("conformance", "--filter", "linear/f", *arguments, status=1)
    assert report["failures"] and departures(report, RESULTS["conformance"]) == []


def test_the_words_that_members_hold_stay(engine):
    run = ("run", "demo", "--raw", "-p", "It was", "--temperature", 0, *CPU)
    assert engine.json(*run, "-n", 1)["finish_reason"] == "length"
    assert engine.json(*run, "--stop", " ")["finish_reason"] == "stop"
    assert [result["test"] for result in engine.json(*use_of(engine, "bench"))["results"]] == ["prefill", "decode"]
    assert [engine.json("inspect", model)["format"] for model in ("demo", MODELS / "bert")] == ["gguf", "safetensors"]
    plugins = engine.json("doctor", env={"ENGINE_DISABLED_PLUGINS": "cpu,cuda,vulkan"}, status=3)["plugins"]
    assert {(plugin["status"], plugin["reason"]) for plugin in plugins} == {("skipped", "disabled")}
    [device] = engine.json("doctor", *CPU)["plugins"][0]["devices"]
    assert (device["id"], device["status"], device["kind"]) == ("cpu:0", "ok", "cpu")


@pytest.mark.parametrize(
    ("command", "plainly"),
    [
        ("run", lambda result: result["text"].removesuffix("\n") + "\n"),
        ("embed", lambda result: json.dumps(result["embedding"])),
        ("tokenize", json.dumps),
        ("template", lambda result: result["text"]),
        ("pull", lambda result: result["path"] + "\n"),
    ],
)
def test_the_plain_output_is_the_result_and_nothing_else(engine, command, plainly):
    output = engine(*use_of(engine, command)).stdout
    if command in ("embed", "tokenize"):
        output = json.dumps(json.loads(output))
    assert output == plainly(engine.json(*use_of(engine, command)))


@pytest.mark.parametrize("command", [command for command in FLAGS if "--backend=" in FLAGS[command]])
def test_the_exit_statuses_stay(engine, command):
    arguments = (*use_of(engine, command), "--json")
    with open("/dev/full", "wb") as full:
        engine(*arguments, stdout=full, status=1)
    assert engine(*arguments, "--threads", "many", status=2).stdout == ""
    assert engine(*arguments, "--backend", "absent", status=3).stdout == ""
