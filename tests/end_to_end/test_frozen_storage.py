"""What a user of release 1.0 has on disk. Every later release must open it as it is, so the samples never change."""

import json
import os
import tomllib
from pathlib import Path

import pytest
from conftest import SOURCE_FOLDER
from every_command import MODELS
from mock_hub import hub_fixture  # noqa: F401

SAMPLES = SOURCE_FOLDER / "tests" / "fixtures" / "release_1.0"
CONFIGURATION = SAMPLES / "config.toml"
# The files that a hub served, and the cache after pulls of Q4_0, of safetensors, and of Q8_0 until it broke off.
DOWNLOADS = json.loads((SAMPLES / "downloads.json").read_text())


@pytest.fixture
def cache(engine):
    folder = engine.home / ".cache/huggingface/hub"
    for name in DOWNLOADS["files"] | DOWNLOADS["links"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for name, content in DOWNLOADS["files"].items():
        (folder / name).write_text(content)
    for name, target in DOWNLOADS["links"].items():
        os.symlink(target, folder / name)
    return folder


def test_downloaded_models_are_listed_opened_and_removed(engine, cache):
    models = engine.json("list")["models"]
    assert [model["name"] for model in models] == ["hf:acme/model:Q4_0", "hf:acme/model:safetensors"]
    for model in models:
        assert engine.json("inspect", model["name"])["path"] == model["path"]
    assert engine.json("rm", models[0]["name"])["freed_bytes"] == len(DOWNLOADS["served"]["small/model-Q4_0.gguf"])
    assert [model["path"] for model in engine.json("list")["models"]] == [models[1]["path"]]


def test_what_is_downloaded_is_not_fetched_again_and_what_is_unfinished_resumes(engine, hub, cache):
    hub.files = {name: content.encode() for name, content in DOWNLOADS["served"].items()}
    for variant in ("Q4_0", "safetensors", "Q8_0"):
        path = engine.json("pull", f"hf:acme/model:{variant}")["path"]
    assert hub.downloads == [("model-Q8_0.gguf", 10)]
    assert Path(path).read_bytes() == hub.files["model-Q8_0.gguf"]


def test_a_configuration_with_every_key_opens_and_applies(engine):
    stored = tomllib.loads(CONFIGURATION.read_text())
    settings = engine.json("doctor", "--config", CONFIGURATION)["settings"]
    keys = [name for name, value in stored.items() if not isinstance(value, dict) and name != "format"]
    keys += ["options.cpu.tier", *(f"{table}.{name}" for table in ("aliases", "sampling") for name in stored[table])]
    assert [key for key in keys if not settings[key]["source"].startswith(str(CONFIGURATION))] == []

    (engine.home / "plugins").mkdir()
    result = engine("run", "toy", "-p", "Hello", "-n", 1, "--json", "--config", CONFIGURATION)
    assert json.loads(result.stdout)["sampling"] == stored["sampling"]
    assert result.stderr == ""
    assert (MODELS / "llama.gguf").samefile(engine.json("inspect", "nearby", "--config", CONFIGURATION)["path"])


@pytest.mark.parametrize(
    ("variable", "key", "value"),
    [
        ("ENGINE_LOG_LEVEL", "log_level", "error"),
        ("ENGINE_BACKEND", "backend", "cpu"),
        ("ENGINE_BACKEND_ORDER", "backend_order", "cpu"),
        ("ENGINE_DISABLED_PLUGINS", "disabled_plugins", "vulkan"),
        ("ENGINE_PROBE_TIMEOUT", "probe_timeout", "90"),
        ("ENGINE_THREADS", "threads", "3"),
    ],
)
def test_the_variables_stay(engine, variable, key, value):
    report = engine.json("doctor", env={"ENGINE_CONFIG": CONFIGURATION, variable: value})
    assert report["config_file"] == str(CONFIGURATION)
    assert report["settings"][key] == {"value": value, "source": variable}
