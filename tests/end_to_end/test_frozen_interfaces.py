"""Today's headers, core, kit and Python package against those of version 1.0, which tests/sdk/frozen keeps."""

import dataclasses
import inspect
import json
import re
import shutil
import typing

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER
from library import EXPECTED_TEXT, LIBRARY, PROMPT, engine_llm, functions_of, isolated_fixture  # noqa: F401
from prefix import compile_c, exported_symbols, run

FROZEN, TODAY = SOURCE_FOLDER / "tests/sdk/frozen", SOURCE_FOLDER / "sdk/include"
MODELS = SOURCE_FOLDER / "tests/fixtures/models"
STRUCT = re.compile(r"typedef struct (\w+) \{(.*?)\} \1;")
CLIENTS_OUTPUT = f"""\
API 1, new enough 1, release +
survey: cpu:0, ABI 1, kind 0
absent: bad_input
demo: generate on cpu:0, progress 1
round trip: It is a truth (13 bytes)
text:{EXPECTED_TEXT}
end: length, 8 tokens, 8 the likeliest
chat: cancelled
vectors: 2, squares 2.000
scores: 2 x 1
graph: width 2 on cpu:0, 10 200 30 400
logged 1
"""


class Headers:
    """What a set of headers declares, without comments or spacing, and how the compiler lays its structs out."""

    def __init__(self, folder, scratch):
        files = sorted(folder.glob("engine/*.h"))
        text = re.sub(r"/\*.*?\*/", " ", "".join(file.read_text() for file in files), flags=re.DOTALL)
        defines = [" ".join(line.split()) for line in re.findall(r"^#define .*", text, re.MULTILINE)]
        code = " ".join(re.sub(r'^(#.*|extern "C" \{|\})$', "", text, flags=re.MULTILINE).split())
        self.fields = {name: [field.strip() for field in body.split(";")[:-1]] for name, body in STRUCT.findall(code)}
        self.declarations = {line for line in defines if "_MINOR " not in line}
        self.declarations |= {each.strip() for each in STRUCT.sub("", code).split(";")}

        lines = [f"#include <engine/{file.name}>" for file in files] + ["#include <stddef.h>", "#include <stdio.h>"]
        lines.append("int main(void) {")
        for struct, fields in self.fields.items():
            lines.append(f'printf("{struct} sizeof %zu 0\\n", sizeof({struct}));')
            for name in (re.search(r"(\w+)(\)\(|\[|$)", field)[1] for field in fields):
                place = f"offsetof({struct}, {name}), sizeof((({struct}*)0)->{name})"
                lines.append(f'printf("{struct} {name} %zu %zu\\n", {place});')
        (scratch / "layout.c").write_text("\n".join([*lines, "}\n"]))
        self.layout = {struct: {} for struct in self.fields}
        for line in run(compile_c(folder, scratch / "layout.c", scratch / "layout")).splitlines():
            struct, name, offset, size = line.split()
            self.layout[struct][name] = (int(offset), int(size))
        self.sizes = {struct: places.pop("sizeof")[0] for struct, places in self.layout.items()}


def breaches(old, new):
    yield from (f"gone or changed: {each}" for each in sorted(old.declarations - new.declarations))
    for struct, fields in old.fields.items():
        if new.fields.get(struct, [])[: len(fields)] != fields:
            yield f"{struct} changes a field"
            continue
        old_size, places = old.sizes[struct], new.layout[struct]
        if old.layout[struct].items() - places.items():
            yield f"{struct} moves a field"
        later = {name: place for name, place in places.items() if name not in old.layout[struct]}
        if later and "size" not in places:
            yield f"{struct} has no size, and cannot grow"
        # A member called padding may fill the old struct up, so that the next one starts past it.
        if any(offset < old_size and name != "padding" for name, (offset, _) in later.items()):
            yield f"{struct} grows into its padding"
        elif old_size + sum(size for offset, size in later.values() if offset >= old_size) != new.sizes[struct]:
            yield f"{struct} gains padding"


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    return Headers(FROZEN, tmp_path_factory.mktemp("frozen"))


def test_the_headers_keep_every_constant_function_and_field(frozen, tmp_path):
    assert list(breaches(frozen, Headers(TODAY, tmp_path))) == []


@pytest.mark.parametrize(
    ("old", "new", "breach"),
    [
        ("} EngineStep;", "uint32_t padding; uint64_t later; } EngineStep;", None),
        ("} EngineStep;", "uint32_t later; } EngineStep;", "EngineStep grows into its padding"),
        ("} EngineHost;", "uint32_t later; } EngineHost;", "EngineHost gains padding"),
        ("} EngineArray;", "uint64_t later; } EngineArray;", "EngineArray has no size"),
        ("  uint32_t past;", "  float past;", "EngineSequence changes a field"),
        ("/* ---- Steps ---- */", "#pragma pack(4)", "EngineSequence moves a field"),
        ("ENGINE_SUPPORT_NATIVE 2", "ENGINE_SUPPORT_NATIVE 3", "#define ENGINE_SUPPORT_NATIVE 2"),
        ("int32_t milliseconds", "int64_t milliseconds", "engine_generation_next"),
    ],
)
def test_that_check_sees_each_kind_of_breach(frozen, tmp_path, old, new, breach):
    for header in shutil.copytree(FROZEN / "engine", tmp_path / "engine").iterdir():
        header.write_text(header.read_text().replace(old, new))
    found = list(breaches(frozen, Headers(tmp_path, tmp_path)))
    assert any(breach in each for each in found) if breach else found == []


def test_a_program_of_1_0_calls_every_function_and_gets_what_it_got(engine, tmp_path):
    functions = functions_of((FROZEN / "engine/engine.h").read_text())
    assert functions == set(re.findall(r"\bengine_\w+(?=\()", (FROZEN / "client.c").read_text()))
    assert functions <= set(exported_symbols(LIBRARY))
    client = compile_c(FROZEN, FROZEN / "client.c", tmp_path / "client", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}")
    assert run(client, MODELS / "bert", MODELS / "bert_reranker", env=engine.environment) == CLIENTS_OUTPUT


def assert_works(engine, plugin, own_cases):
    """It passes its own cases natively, keeps the ABI's rules, and runs a model. Returns what was said of that."""
    assert engine.json("conformance", plugin, "--strict", "--filter", own_cases)["passed"] > 0
    assert engine.json("conformance", plugin, "--filter", "rules/")["passed"] > 0
    flags = ("--raw", "-p", PROMPT, "-n", 8, "--temperature", 0, "--backend", plugin.stem, "--json")
    result = engine("run", "demo", *flags, env={"ENGINE_PLUGIN_PATH": plugin.parent})
    answer = json.loads(result.stdout)
    assert (answer["device"], answer["text"]) == (f"{plugin.stem}:0", EXPECTED_TEXT)
    return result.stderr


def test_a_plugin_built_for_1_0_still_runs(engine, tmp_path):
    plugin = compile_c(FROZEN, FROZEN / "plugin.c", tmp_path / "frozen.so", "-shared", "-fPIC", "-lm")
    moves = assert_works(engine, plugin, "glu/silu")
    assert "linear nodes" in moves and "glu nodes" not in moves


def test_a_plugin_written_for_the_kit_of_1_0_still_runs(engine):
    assert "moving" not in assert_works(engine, BUILD_FOLDER / "tests/sdk/frozen_kit.so", "softmax/")


def parameters_of(name, function):
    """An optional parameter can be added without changing any of these lines."""
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    needs = " ".join(each.name for each in named if each.default is each.empty and each.name != "self") or "nothing"
    waits = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    yield f"{name}() {'is async and ' if waits else ''}needs {needs}"
    for index, each in enumerate(each for each in parameters if each.name != "self"):
        place = f" at {index}" if each.kind == each.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({each.replace(annotation=each.empty)}){place}"


def members_of(name, kind):
    if issubclass(kind, Exception):
        yield from (f"{name} derives from {base.__name__}" for base in kind.__mro__[1:-2])
    if typing.is_typeddict(kind):
        yield f"{name} needs {' '.join(sorted(kind.__required_keys__)) or 'nothing'}"
        yield from (f"{name}[{key}]" for key in kind.__annotations__)
    elif dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    if name in ("EngineError", "Graph", "Model", "Problem", "ToolCall"):  # the others only come from the package
        yield from parameters_of(name, kind)
    protocols = re.compile(r"[^_].*|__(a?iter|await|call|enter|exit|add|sub|mul|truediv|matmul)__")
    for member in filter(protocols.fullmatch, vars(kind)):
        if inspect.isroutine(getattr(kind, member)):
            yield from parameters_of(f"{name}.{member}", getattr(kind, member))


def python_names():
    for name in engine_llm.__all__:
        thing = getattr(engine_llm, name)
        yield from members_of(name, thing) if inspect.isclass(thing) else parameters_of(name, thing)
    graph = engine_llm.Graph()
    runner = graph.compile(graph.op("random", shape=(1,)), backend="cpu")
    for made in (engine_llm.Model("demo", backend="cpu", threads=1), runner, engine_llm.EngineError("", "")):
        yield from (f"{type(made).__name__}.{name}" for name in vars(made) if not name.startswith("_"))


def test_the_python_package_keeps_every_name_and_parameter():
    assert set((FROZEN / "python_names.txt").read_text().splitlines()) - set(python_names()) == set()
