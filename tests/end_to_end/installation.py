"""A private copy of the engine whose only plugins are the CPU's and those that a test adds."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from conftest import BUILD_FOLDER, Engine

FAKE_PLUGINS = BUILD_FOLDER / "tests" / "fake_plugins"
GENERATE = ("run", "demo", "--raw", "-p", "Once upon a time", "-n", 24, "--temperature", 0, "--threads", 1)
NOBODY = 65534


class Installation(Engine):
    def __init__(self, prefix):
        super().__init__(prefix / "home")
        self.prefix = prefix
        self.program = prefix / "bin" / "engine"
        self.plugins = prefix / "lib" / "engine" / "plugins"
        for name in ("bin/engine", "lib/engine/engine-probe", "lib/engine/plugins/cpu.so", "share/engine/demo.gguf"):
            (prefix / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(BUILD_FOLDER / name, prefix / name)

    def add(self, name, fake="none", folder=None):
        folder = folder or self.plugins
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(FAKE_PLUGINS / f"{fake}.so", folder / f"{name}.so"))

    def configure(self, text):
        path = self.home / ".config" / "engine" / "config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    def doctor(self, *arguments, **options):
        """The report, with its plugins by name and its devices by id."""
        report = self.json("doctor", *arguments, **options)
        report["plugin"] = {plugin["name"]: plugin for plugin in reversed(report["plugins"])}
        report["device"] = {device["id"]: device for plugin in report["plugins"] for device in plugin["devices"]}
        return report


def without_root():
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


def options(**by_plugin):
    """options(a="fail=x") is --option a.fail=x."""
    return [word for plugin, option in by_plugin.items() for word in ("--option", f"{plugin}.{option}")]


@pytest.fixture(name="installed")
def installed_fixture():
    if not (BUILD_FOLDER / "lib" / "engine" / "plugins" / "cpu.so").exists():
        pytest.skip("the cpu plugin is not in this build")
    # Not below tmp_path, which another user cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Installation(Path(folder).resolve())
