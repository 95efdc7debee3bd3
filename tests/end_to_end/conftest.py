"""Fixtures for tests that run the built program. ENGINE_BUILD_FOLDER names the build; by default it is build/."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SOURCE_FOLDER = Path(__file__).resolve().parents[2]
BUILD_FOLDER = Path(os.environ.get("ENGINE_BUILD_FOLDER", SOURCE_FOLDER / "build")).resolve()
NO_USABLE_BACKEND = 3


def is_users_setting(name):
    return name.startswith(("ENGINE_", "HF_", "HUGGING", "XDG_")) or name.lower().endswith(("_proxy", "no_color"))


class Engine:
    """Runs the program in a home folder of its own, with no hub and none of the user's settings."""

    program = BUILD_FOLDER / "bin" / "engine"

    def __init__(self, home):
        self.home = home
        home.mkdir(exist_ok=True)
        self.environment = {name: value for name, value in os.environ.items() if not is_users_setting(name)}
        self.environment.update(HOME=str(home), HF_HUB_OFFLINE="1")
        self.environment["MESA_SHADER_CACHE_DIR"] = str(BUILD_FOLDER / "tests" / "mesa")  # lavapipe compiles slowly

    def environment_with(self, changes=None):
        """A value of None removes the variable."""
        merged = self.environment | (changes or {})
        return {name: str(value) for name, value in merged.items() if value is not None}

    def __call__(self, *arguments, status=0, input="", env=None, timeout=600, **options):
        """Checks the exit status unless that is None. `input` is text or bytes; stdout and stderr are exact text."""
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            input=input.encode() if isinstance(input, str) else input,
            env=self.environment_with(env),
            timeout=timeout,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.home} | options,
        )
        result.stdout = (result.stdout or b"").decode(errors="surrogateescape")
        result.stderr = (result.stderr or b"").decode(errors="surrogateescape")
        assert status is None or result.returncode == status, f"exit status {result.returncode}:\n{result.stderr}"
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, env=None, **options):
        """Returns the running process, for tests of signals, pipes and terminals."""
        return subprocess.Popen(
            [self.program, *map(str, arguments)], env=self.environment_with(env), **{"cwd": self.home} | options
        )


@pytest.fixture
def engine(tmp_path):
    return Engine(tmp_path / "home")


@pytest.fixture(scope="session")
def source_folder():
    return SOURCE_FOLDER


@pytest.fixture(scope="session")
def build_folder():
    return BUILD_FOLDER


@pytest.fixture(scope="session")
def public_data():
    """Other people's files: ENGINE_TEST_DATA, or ../shared/data beside the checkout."""
    folder = Path(os.environ.get("ENGINE_TEST_DATA", SOURCE_FOLDER.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no public test data at {folder}; set ENGINE_TEST_DATA")
    return folder


@pytest.fixture(scope="session", params=["cpu", "cuda", "vulkan"])
def backend(request, tmp_path_factory):
    """The name of each backend that starts here. The others skip with their own reason, but the CPU must start."""
    name = request.param
    if not (BUILD_FOLDER / "lib" / "engine" / "plugins" / f"{name}.so").exists():
        pytest.skip(f"the {name} plugin is not in this build")
    engine = Engine(tmp_path_factory.mktemp("home"))
    if name == "vulkan":
        plugins = engine.json("doctor", "--backend", name, status=None)["plugins"]
        if {device["kind"] for plugin in plugins for device in plugin["devices"]} == {"software"}:
            pytest.skip("a software GPU is slow, so only scripts/check-vulkan runs models on it")
    result = engine("run", "demo", "--raw", "-p", "Once", "-n", 1, "--backend", name, status=None)
    if result.returncode == NO_USABLE_BACKEND and name != "cpu":
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    return name
