"""The Python package of this checkout, on the build's libengine."""

import os
import re
import sys

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER, is_users_setting

LIBRARY = BUILD_FOLDER / "lib" / "libengine.so.1"
PACKAGES = SOURCE_FOLDER / "sdk" / "python"
ENVIRONMENT = {"ENGINE_LIBRARY": str(LIBRARY), "PYTHONPATH": str(PACKAGES), "PYTHONDONTWRITEBYTECODE": "1"}
PROMPT, EXPECTED_TEXT = "Mr. Darcy was", " not in the least objection"

np = pytest.importorskip("numpy", reason="NumPy is not installed")
sys.path.insert(0, str(PACKAGES))
import engine_llm  # noqa: E402, F401


def functions_of(header):
    return set(re.findall(r"^ENGINE_API [^(]*\b(engine_\w+)\(", header, re.MULTILINE))


@pytest.fixture(name="isolated", scope="module", autouse=True)
def isolated_fixture(tmp_path_factory):
    """The library runs in this process, so it is this one that gets a home of its own and no settings."""
    if not (BUILD_FOLDER / "lib" / "engine" / "plugins" / "cpu.so").exists():
        pytest.skip("the cpu plugin is not in this build")
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(is_users_setting, list(os.environ)):
            patch.delenv(name)
        for name, value in (ENVIRONMENT | {"HOME": tmp_path_factory.mktemp("home"), "HF_HUB_OFFLINE": 1}).items():
            patch.setenv(name, str(value))
        yield
