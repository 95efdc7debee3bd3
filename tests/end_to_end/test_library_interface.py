"""libengine as others build against it: its exports, its layout, its versions and the examples of its manual."""

import ctypes
import re
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER
from library import ENVIRONMENT, EXPECTED_TEXT, LIBRARY, PROMPT, engine_llm, functions_of, isolated_fixture  # noqa: F401
from prefix import cmake, compile_c, exported_symbols, need, prefix_fixture, run  # noqa: F401
from served import TEMPLATES, tokens_of, write_model

from engine_llm import _abi, _library  # isort: skip

HEADER = (SOURCE_FOLDER / "sdk/include/engine/engine.h").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```$", (SOURCE_FOLDER / "docs/library.md").read_text(), re.MULTILINE | re.DOTALL)
PYTHON_EXAMPLES = [(code, BLOCKS[index + 1][1]) for index, (kind, code) in enumerate(BLOCKS) if kind == "python"]


def compile_text(source, output, *flags):
    output.with_suffix(".c").write_text(source + "\n")
    return compile_c(SOURCE_FOLDER / "sdk/include", output.with_suffix(".c"), output, *flags)


def python(engine, code, **variables):
    environment = engine.environment_with(ENVIRONMENT | variables)
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=300)


def test_it_exports_the_functions_of_its_header_and_nothing_else():
    declared = functions_of(HEADER)
    assert set(exported_symbols(LIBRARY)) == declared == _abi.FALLIBLE.keys() | _abi.INFALLIBLE.keys()
    assert "[libengine.so.1]" in run(need("readelf"), "--dynamic", LIBRARY)
    assert f"#define ENGINE_API_MAJOR {_library.API_MAJOR}\n" in HEADER


def test_the_packages_structs_are_those_of_the_header(tmp_path):
    structs = _abi.Struct.__subclasses__()
    assert set(re.findall(r"typedef struct Engine(\w+) \{", HEADER)) <= {struct.__name__ for struct in structs}
    fields = [(struct, name) for struct in structs for name, _ in struct._fields_]
    lines = [
        f'printf("%zu %zu\\n", offsetof(Engine{s.__name__}, {n}), sizeof ((Engine{s.__name__}*)0)->{n});'
        for s, n in fields
    ]
    includes = "#include <engine/engine.h>\n#include <stddef.h>\n#include <stdio.h>\n"
    printed = run(compile_text(f"{includes}int main(void) {{ {' '.join(lines)} }}", tmp_path / "layout"))
    assert printed.splitlines() == [f"{getattr(s, n).offset} {getattr(s, n).size}" for s, n in fields]


def test_the_c_example_builds_against_an_installation_and_prints_only_its_text(prefix):
    folder = shutil.copytree(prefix.path / "share/engine/sdk/examples/generate", prefix.home / "generate")
    assert ("c", (folder / "generate.c").read_text()) in BLOCKS
    [command] = [code for kind, code in BLOCKS if kind == "sh" and code.startswith("cc ")]
    paths = {"PKG_CONFIG_PATH": prefix.path / "share/pkgconfig", "LD_LIBRARY_PATH": prefix.path / "lib"}
    need("cc")
    assert (
        run("sh", "-c", f"exec 2>&1; {command}", cwd=folder, env=prefix.environment_with(paths)) == f"{EXPECTED_TEXT}\n"
    )

    cmake("-S", folder, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix.path}")
    cmake("--build", folder / "build")
    program = folder / "build" / "generate"
    assert run(program, "demo", PROMPT, env=prefix.environment) == f"{EXPECTED_TEXT}\n"
    failed = subprocess.run([program, "absent", PROMPT], env=prefix.environment, capture_output=True, text=True)
    assert failed.returncode == 1 and failed.stderr.startswith("bad_input: the model 'absent' does not exist")


@pytest.mark.parametrize(("code", "output"), PYTHON_EXAMPLES, ids=range(len(PYTHON_EXAMPLES)))
def test_a_python_example_prints_what_the_manual_says(engine, code, output):
    variables = {}
    if '"assistant")' in code:
        model = write_model(engine.home / "model", (TEMPLATES / "qwen_json.jinja").read_text())
        script = tokens_of('<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call></s>')
        (engine.home / "script").write_text(" ".join(["quickly", *map(str, script)]))
        embedder = SOURCE_FOLDER / "tests/fixtures/models/bert"
        (engine.home / "config.toml").write_text(
            f'[aliases]\nassistant = "{model}"\nembedder = "{embedder}"\n[options.scripted]\nfolder = "{engine.home}"\n'
        )
        variables = {
            "ENGINE_CONFIG": engine.home / "config.toml",
            "ENGINE_PLUGIN_PATH": BUILD_FOLDER / "tests/scripted_plugin",
        }
        code = code.replace('Model("assistant"', 'Model("assistant", backend="scripted"')
        code = code.replace('Model("embedder"', 'Model("embedder", backend="cpu"')
    result = python(engine, code, **variables)
    assert (result.returncode, result.stdout) == (0, output), result.stderr


def test_a_struct_of_another_version_is_read_as_far_as_both_sides_know_it():
    class Later(_abi.Request):
        _fields_ = [("novelty", ctypes.c_uint64)]

    def start(request, size=None):
        request.size = size or request.size
        return model._start(request, {"max_tokens": 8, "temperature": 0}).result().text

    model = engine_llm.Model("demo", backend="cpu", threads=1)
    assert start(Later(text=PROMPT.encode())) == EXPECTED_TEXT
    assert start(_abi.Request(text=PROMPT.encode(), token_count=77), _abi.Request.tokens.offset) == EXPECTED_TEXT
    with pytest.raises(engine_llm.LibraryError, match="Install a newer libengine"):
        start(Later(text=PROMPT.encode(), novelty=1))
    with pytest.raises(engine_llm.BadInputError, match="size"):
        start(_abi.Request(text=b"It"), 1)


def test_null_arguments_fail_without_a_crash():
    library = _library.library()
    for name, arguments in _abi.FALLIBLE.items():
        nothing = [0 if kind in (ctypes.c_int32, ctypes.c_uint32, ctypes.c_uint64) else None for kind in arguments]
        assert getattr(library, name)(*nothing, None) == 1
        if arguments[-1] is ctypes.POINTER(ctypes.c_void_p) and name not in ("engine_survey", "engine_graph_create"):
            nothing[-1] = ctypes.c_void_p(1)
        with pytest.raises(engine_llm.BadInputError, match="is null"):
            _library.call(name, *nothing)
        assert not nothing[-1]
    for name, (_, *arguments) in _abi.INFALLIBLE.items():
        if arguments == [ctypes.c_void_p]:
            assert getattr(library, name)(None) is None


def test_the_package_uses_the_systems_library_and_command(engine, prefix):
    code = "import engine_llm; print(engine_llm.library_path(), engine_llm.survey().backends[0].path)"
    found = python(engine, code, ENGINE_LIBRARY=None, LD_LIBRARY_PATH=prefix.path / "lib")
    assert found.stdout == f"libengine.so.1 {prefix.path}/lib/engine/plugins/cpu.so\n", found.stderr
    code = "from engine_llm.__main__ import program; print(program())"
    found = python(engine, code, ENGINE_LIBRARY=None, LD_LIBRARY_PATH=prefix.path / "lib")
    assert found.stdout == f"{prefix.program}\n", found.stderr
    assert engine_llm.library_version() in run(sys.executable, "-m", "engine_llm", "--version")


def test_the_packages_command_does_not_start_itself(engine, tmp_path):
    script = tmp_path / "bin/engine"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m engine_llm "$@"\n')
    script.chmod(0o755)
    code = "from engine_llm.__main__ import main; main()"
    result = python(engine, code, ENGINE_LIBRARY=tmp_path / "lib/libengine.so.1")
    assert result.returncode == 1 and f"own program is not at {script}" in result.stderr


@pytest.mark.parametrize(
    ("major", "minor", "words"),
    [(1, 2, "too old: .* has API 1.2, and this package needs 1.3"), (2, 5, "has API 2.5.*Upgrade engine-llm")],
)
def test_a_library_of_another_version_is_refused(tmp_path, monkeypatch, major, minor, words):
    source = f"int engine_api_major(void) {{ return {major}; }} int engine_api_minor(void) {{ return {minor}; }}"
    monkeypatch.setattr(_library, "API_MINOR", 3)
    with pytest.raises(engine_llm.LibraryError, match=words):
        _library._open(str(compile_text(source, tmp_path / "libengine.so.1", "-shared", "-fPIC")))


def test_a_missing_library_is_named(engine):
    result = python(engine, "import engine_llm; engine_llm.survey()", ENGINE_LIBRARY="/absent/libengine.so.1")
    assert "LibraryError: libengine did not load: /absent/libengine.so.1" in result.stderr
