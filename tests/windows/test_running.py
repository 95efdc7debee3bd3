"""Models give the same results as on Linux."""

import json
import re
import shutil
import subprocess

import pytest

GREEDY = ("--raw", "-n", 8, "--temperature", 0)
OPENING, CONTINUATION = "It is a truth", ", I am sure, to be m"


def test_the_demo_model_gives_its_known_text(wine):
    answer = wine.json("run", "demo", "-p", OPENING, *GREEDY)
    assert (answer["text"], answer["device"]) == (CONTINUATION, "cpu:0")


@pytest.mark.parametrize("name", ["qwen2", "llama", "qwen3_moe.gguf"])
def test_a_model_in_a_folder_with_accents_answers_as_on_linux(wine, on_linux, tmp_path, name):
    source, copy = wine.models / name, tmp_path / "modèles 模型 😀" / name
    copy.parent.mkdir()
    (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
    arguments = ("-p", 'the café "😀" \\', *GREEDY, "--json")
    expected = json.loads(on_linux("run", source, *arguments))
    answer = json.loads(wine("run", copy, *arguments).stdout)
    assert len(expected["tokens"]) == 8
    assert [answer[key] for key in ("text", "tokens", "prompt_tokens")] == [
        expected[key] for key in ("text", "tokens", "prompt_tokens")
    ]


def test_a_model_that_other_tools_have_cached_is_found_by_its_name(wine, on_linux, tmp_path):
    hub, commit = tmp_path / "caché", "1" * 40
    arguments = ("run", "hf:acme/model", "-p", "Once", *GREEDY, "--json")
    environment = {"HF_HUB_CACHE": wine.path(hub)}
    assert "`hf download`" in wine(*arguments, env=environment, status=2).stderr

    repository = hub / "models--acme--model"
    shutil.copytree(wine.models / "llama", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    expected = json.loads(on_linux("run", wine.models / "llama", *arguments[2:]))
    assert json.loads(wine(*arguments, env=environment).stdout)["tokens"] == expected["tokens"]


@pytest.mark.parametrize("name", ["qwen2", "llama-bpe", "gpt-4o"])
def test_bpe_tokenizers_split_as_on_linux(wine, on_linux, name):
    arguments = ("tokenize", wine.models.parent / "tokenizers" / name, "-p", "We'll see 12345 naïve\n\n  模型 😀.")
    assert wine(*arguments).stdout.encode() == on_linux(*arguments)


def test_every_tier_of_the_processor_gives_the_known_text(wine):
    (description,) = [option["description"] for option in wine.plugin("cpu")["options"] if option["name"] == "tier"]
    tiers = description.split(": ")[1].split(";")[0].split(", ")
    assert tiers[:2] == ["portable", "avx2"]
    for tier in tiers:
        arguments = ("--backend", "cpu", "--option", f"tier={tier}", "--threads", 3)
        result = wine("run", "demo", "-p", OPENING, *GREEDY, *arguments, status=None)
        if tier == "portable" or "this machine lacks" not in result.stderr:
            assert (result.returncode, result.stdout.rstrip("\n")) == (0, CONTINUATION), (tier, result.stderr)


def test_the_cpu_plugin_passes_its_self_test(wine):
    result = wine.plugin("cpu", "--self-test")["devices"][0]["self_test"]
    assert result["passed"] > 0 and result["failed"] == 0


def test_a_c_program_generates_through_the_library(wine):
    client = shutil.copy(wine.helpers / "generate.exe", wine.installed / "bin")
    assert wine.run(client, "demo", OPENING).stdout == CONTINUATION + "\r\n"


def headers_of(file):
    return subprocess.run(["x86_64-w64-mingw32-objdump", "-p", file], capture_output=True, text=True, check=True).stdout


def exports_of(file):
    return set(re.findall(r"^\t\[ *\d+\] (\w+)$", headers_of(file), re.MULTILINE))


def test_the_libraries_export_their_interfaces_alone(wine):
    for name in ("cpu", "cuda", "vulkan"):
        assert exports_of(wine.installed / "lib/engine/plugins" / f"{name}.dll") == {"engine_plugin_entry"}
    header = (wine.installed / "include/engine/engine.h").read_text()
    declared = set(re.findall(r"^ENGINE_API [^(]*?(engine_\w+)\(", header, re.MULTILINE))
    assert len(declared) > 10 and exports_of(wine.installed / "bin/engine.dll") == declared


def test_nothing_but_windows_itself_is_needed(wine):
    files = [*wine.installed.rglob("*.dll"), wine.engine, wine.installed / "lib/engine/engine-probe.exe"]
    needed = {name.lower() for file in files for name in re.findall(r"DLL Name: (\S+)", headers_of(file))}
    assert {"kernel32.dll"} < needed <= {"kernel32.dll", "msvcrt.dll", "advapi32.dll", "shell32.dll", "setupapi.dll"}
