"""The build's components, installed to a temporary prefix that is then moved."""

import re
import shutil
import subprocess

import pytest
from conftest import BUILD_FOLDER, Engine


def run(*command, **options):
    """The standard output of a command that must succeed."""
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}:\n{result.stdout}\n{result.stderr}"
    return result.stdout


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def build_setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD_FOLDER / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def cmake(*arguments, **options):
    return run(build_setting("CMAKE_COMMAND"), *arguments, **options)


def compile_c(headers, source, output, *flags):
    strict = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
    run(build_setting("CMAKE_C_COMPILER"), *strict, f"-I{headers}", source, "-o", output, *flags)
    return output


def own_plugins():
    return sorted((BUILD_FOLDER / "lib/engine/plugins").glob("*.so"))


def exported_symbols(library):
    return [line.split()[-1] for line in run(need("nm"), "--dynamic", "--defined-only", library).splitlines()]


class Prefix(Engine):
    def __init__(self, folder, components):
        super().__init__(folder / "home")
        for component in components:
            cmake("--install", BUILD_FOLDER, "--prefix", folder / "first", "--component", component)
        self.path = (folder / "first").rename(folder / "moved")
        self.program = self.path / "bin/engine"

    def plugins(self, *arguments):
        return {plugin["name"]: plugin for plugin in self.json("doctor", *arguments)["plugins"]}


@pytest.fixture(name="prefix", scope="module")
def prefix_fixture(tmp_path_factory):
    if "cpu" not in [plugin.stem for plugin in own_plugins()]:
        pytest.skip("the cpu plugin is not in this build")
    return Prefix(tmp_path_factory.mktemp("prefix").resolve(), ["core", "cpu", "library", "sdk"])
