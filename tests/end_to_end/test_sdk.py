"""Plugins that are built out of the tree, against a moved installation and nothing else."""

import ctypes.util
import json
import re
import shutil

import pytest
from prefix import build_setting, cmake, exported_symbols, need, prefix_fixture, run  # noqa: F401

PROMPT = "Mr. Darcy was"
EXPECTED_TEXT = " not in the least objection"
STRICT = "-Wall -Wextra -pedantic -Werror"


def compiler(language):
    """clang 14 is the oldest that the SDK promises. Where it is missing, the build's own compiler stands in."""
    return shutil.which({"C": "clang-14", "CXX": "clang++-14"}[language]) or build_setting(f"CMAKE_{language}_COMPILER")


class Example:
    def __init__(self, prefix, name, language, flags):
        self.source = shutil.copytree(prefix.path / "share/engine/sdk/examples" / name, prefix.home / name)
        self.build = self.source / "build"
        self.user_plugins = prefix.home / ".local/share/engine/plugins"
        self.user_plugins.mkdir(parents=True, exist_ok=True)
        settings = {
            "PREFIX_PATH": prefix.path,
            f"{language}_COMPILER": compiler(language),
            f"{language}_FLAGS": flags,
            "BUILD_TYPE": "None",
            "EXPORT_COMPILE_COMMANDS": "ON",
        }
        cmake("-S", self.source, "-B", self.build, *(f"-DCMAKE_{key}={value}" for key, value in settings.items()))
        self.drop_in(name)

    def drop_in(self, name):
        cmake("--build", self.build)
        [plugin] = self.build.rglob(f"{name}.so")
        assert exported_symbols(shutil.copy(plugin, self.user_plugins)) == ["engine_plugin_entry"]

    def extend(self, text):
        """Another plugin in this project finds the kit already compiled."""
        with (self.source / "CMakeLists.txt").open("a") as file:
            file.write(text)


@pytest.fixture(scope="module")
def openblas(prefix):
    return Example(prefix, "openblas", "CXX", f"-O1 {STRICT}")


def need_openblas():
    if ctypes.util.find_library("openblas") is None:
        pytest.skip("OpenBLAS is not installed")


def assert_generates(prefix, name):
    assert prefix.plugins()[name]["status"] == "ok"
    result = prefix("run", "demo", "--raw", "-p", PROMPT, "-n", 8, "--temperature", 0, "--backend", name, "--json")
    answer = json.loads(result.stdout)
    assert (answer["device"], answer["text"]) == (f"{name}:0", EXPECTED_TEXT)
    return result.stderr


def conformance(prefix, name, *flags):
    return prefix.json("conformance", prefix.plugins()[name]["path"], "--threads", 1, *flags)


def test_the_c_example_runs_one_op_and_the_cpu_the_rest(prefix):
    Example(prefix, "minimal", "C", f"-std=c99 {STRICT}")
    assert conformance(prefix, "minimal")["passed"] > 0
    assert conformance(prefix, "minimal", "--strict", "--filter", "glu/silu")["passed"] > 0
    moves = assert_generates(prefix, "minimal")
    assert "linear nodes from minimal:0 to cpu:0" in moves
    assert "glu nodes" not in moves


def test_the_cpp_example_conforms_and_runs_linear_natively(prefix, openblas):
    need_openblas()
    report = conformance(prefix, "openblas")
    assert report["passed"] > 100
    assert report["declined"] == 0
    assert conformance(prefix, "openblas", "--strict", "--filter", "linear/q4_k/100x512")["passed"] > 0
    assert "moving" not in assert_generates(prefix, "openblas")
    assert prefix.plugins()["openblas"]["libraries"][0]["version"].startswith("OpenBLAS")
    assert prefix.json("doctor")["selected"] == "cpu:0"


def test_the_cpp_example_says_when_openblas_is_missing(prefix, openblas):
    plugin = prefix.plugins("--option", "openblas.openblas=libabsent.so")["openblas"]
    assert (plugin["status"], plugin["reason"]) == ("skipped", "openblas_missing")
    assert "libabsent.so" in plugin["message"]
    assert "Install OpenBLAS" in plugin["remedy"]


def test_the_sdk_forces_no_flag_on_its_users(prefix, openblas):
    commands = json.loads((openblas.build / "compile_commands.json").read_text())
    [words] = [entry["command"].split() for entry in commands if entry["file"].endswith("openblas.cpp")]
    flags = {word for word in words if word.startswith("-")} - {"-O1", *STRICT.split()}
    assert flags <= {"-Dplugin_openblas_EXPORTS", "-isystem", "-fPIC", "-std=gnu++17", "-o", "-c"}
    assert words[words.index("-isystem") + 1] == str(prefix.path / "include")


def test_the_cpp_example_builds_as_cuda_source(prefix, openblas):
    need_openblas()
    shutil.copy(openblas.source / "openblas.cpp", openblas.source / "by_nvcc.cu")
    openblas.extend(f"""
        set(CMAKE_CUDA_COMPILER {need("nvcc")})
        enable_language(CUDA)
        engine_add_plugin(by_nvcc SOURCES by_nvcc.cu LIBRARIES ${{CMAKE_DL_LIBS}})
        """)
    openblas.drop_in("by_nvcc")
    assert conformance(prefix, "by_nvcc", "--strict", "--filter", "linear/q4_k")["passed"] > 0
    assert conformance(prefix, "by_nvcc", "--filter", "rules/")["passed"] > 0
    assert_generates(prefix, "by_nvcc")


def test_the_guide_leads_to_a_running_plugin(prefix, openblas):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (prefix.path / "share/doc/engine-sdk/sdk.md").read_text(), re.S))
    (openblas.source / "guide").mkdir()
    (openblas.source / "guide/CMakeLists.txt").write_text(blocks["cmake"])
    (openblas.source / "guide/mine.cpp").write_text(blocks["cpp"])
    openblas.extend("add_subdirectory(guide)\n")
    openblas.drop_in("mine")
    assert conformance(prefix, "mine", "--strict", "--filter", "softmax/")["passed"] > 0
    assert_generates(prefix, "mine")


def test_two_minor_versions_work_together_both_ways(prefix, source_folder, build_folder):
    """See relay_plugin.cpp. It is built without CMake, from what pkg-config says."""
    later = prefix.home / "later"
    (later / "engine").mkdir(parents=True)
    for header in prefix.path.glob("include/engine/plugin*.h"):
        text = re.sub(r"(?<=#define ENGINE_PLUGIN_ABI_MINOR )\d+", "1000", header.read_text())
        text, grown = re.subn(r"(\{\n  uint32_t size;.*?\n)\}", r"\1  uint64_t later[3];\n}", text, flags=re.S)
        assert grown > 0
        (later / "engine" / header.name).write_text(text)

    def ask(question):
        environment = prefix.environment_with({"PKG_CONFIG_PATH": prefix.path / "share/pkgconfig"})
        return run(need("pkg-config"), question, "engine-sdk", env=environment).strip()

    older = build_folder / "tests/core/conformance/planted.so"  # with no fault, it has every op and extension
    plugin = f"{ask('--variable=plugindir')}/relay.so"
    run(
        *(build_setting("CMAKE_CXX_COMPILER"), "-std=c++17", "-shared", "-fPIC", f"-I{later}", ask("--cflags")),
        *(f'-DOLDER_PLUGIN="{older}"', source_folder / "tests/sdk/relay_plugin.cpp"),
        *(ask("--variable=kit"), f"-Wl,--version-script={ask('--variable=version_script')}", "-pthread", "-ldl"),
        *("-o", plugin),
    )
    assert exported_symbols(plugin) == ["engine_plugin_entry"]
    assert prefix.plugins()["relay"]["abi_version"] == "1.1000"
    for cases in ("rules/", "attention/pages/", "sampling/", "linear/q4_k/100x512"):
        assert conformance(prefix, "relay", "--filter", cases)["passed"] > 0
    assert_generates(prefix, "relay")
