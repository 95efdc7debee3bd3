"""Files as editors save them, folders as people name them, and the locales that they live in."""

import json
import shutil
import subprocess
import sys

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER
from every_command import CPU, DEMO, MODELS, USES, use_of
from installation import GENERATE, Installation

PROMPT = "Café society was\nnot to her taste 😀.\n"
SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16-le-crlf": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}
saved_in_each_way = pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)


def write(engine, name, content):
    (engine.home / name).write_bytes(content)
    return name


def answer(engine, *arguments, **options):
    result = engine.json("run", "demo", "-n", 12, "--seed", 1, *CPU, *arguments, **options)
    return result["prompt_tokens"], result["text"]


@saved_in_each_way
def test_a_prompt_gives_the_same_answer_however_it_was_saved(engine, save):
    expected = answer(engine, "-p", PROMPT)
    assert answer(engine, "-f", write(engine, "prompt.txt", save(PROMPT))) == expected
    assert answer(engine, input=save(PROMPT)) == expected
    assert answer(engine, "-p", "Why?", "-f", "-", input=save(PROMPT)) == answer(engine, "-p", PROMPT + "\nWhy?")

    embed = ("embed", MODELS / "qwen3_embedding", *CPU)
    assert engine(*embed, input=save("It was\nlate.")).stdout == engine(*embed, "-p", "It was\nlate.").stdout


def test_mixed_line_ends_are_kept(engine):
    diff = "-old\r\n+old\n"
    assert answer(engine, input=diff) == answer(engine, "-p", diff) != answer(engine, input="-old\n+old\n")


@saved_in_each_way
def test_a_template_its_context_and_a_schema_may_be_saved_in_any_way(engine, save):
    template = write(engine, "chat.jinja", save("{% for each in messages %}\n«{{ each.content }}»\n{% endfor %}\n"))
    context = json.dumps({"messages": [{"role": "user", "content": "Café"}]}, indent=1, ensure_ascii=False)
    assert engine("template", template, "-f", write(engine, "context.json", save(context))).stdout == "«Café»\n"
    schema = write(engine, "schema.json", save('{\n"const": "é"\n}\n'))
    assert json.loads(answer(engine, "-p", "Hello", "--json-schema", schema)[1]) == "é"


@saved_in_each_way
def test_a_configuration_may_be_saved_in_any_way(engine, save):
    path = write(engine, "config.toml", save('[aliases]\n"jouet à moi" = "demo"\n\n[sampling]\ntop_p = 0.5\n'))
    result = engine.json("run", "jouet à moi", "-p", "Hello", "-n", 1, *CPU, "--config", path)
    assert result["sampling"]["top_p"] == 0.5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("#\n# Café".encode("latin-1"), "is not valid UTF-8: byte 0xe9 on line 2"),
        ("# Café".encode("utf-16-le"), "looks like UTF-16 without a byte order mark"),
        ("# Café".encode("utf-32"), "is UTF-32"),
        ("# Café".encode("utf-16")[:-1], "is UTF-16 but ends in the middle of a character"),
    ],
    ids=["latin-1", "unmarked", "utf-32", "cut"],
)
def test_invalid_text_is_refused_with_its_file_and_cause(engine, content, cause):
    name = write(engine, "text.txt", content)
    for arguments in (("run", "demo", "-f"), ("template", "demo", "-f"), ("list", "--config")):
        assert f"{name} {cause}" in engine(*arguments, name, status=2).stderr
    assert f"standard input {cause}" in engine("run", "demo", input=content, status=2).stderr


@pytest.mark.parametrize("name", ["Mes modèles (été) 日本", "caf\udce9 {} %s"], ids=["utf-8", "latin-1"])
def test_every_folder_may_have_spaces_and_accents(engine, tmp_path, name):
    expected = engine(*GENERATE, "--backend", "cpu").stdout
    (tmp_path / name).mkdir()
    installed = Installation(tmp_path / name)
    assert installed(*GENERATE).stdout == expected

    folder = installed.home / name
    installed.add("ma carte", "small_gpu", folder)
    shutil.copy(DEMO, folder / f"{name}.gguf")
    (folder / "config.toml").write_text('plugin_folders = ["."]')
    run = ("run", folder / f"{name}.gguf", *GENERATE[2:], "--config", folder / "config.toml")
    result = installed.json(*run, "-n", 4)
    assert result["device"] == "ma carte:0" and expected.startswith(result["text"])

    checkpoint = shutil.copytree(MODELS / "llama", folder / name)
    assert installed.json("doctor", checkpoint)["model"]["supported"]
    use_of(installed, "list")
    assert "hf:acme/model" in installed("list").stdout


@pytest.fixture(scope="module")
def turkish(tmp_path_factory):
    """It has a decimal comma, an I whose lower case is not i, and letters above 127."""
    folder = tmp_path_factory.mktemp("locales")
    command = ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", folder / "tr_TR"]
    if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip("a Turkish locale cannot be made; it needs the package `locales`")
    return {"LOCPATH": folder, "LC_ALL": "tr_TR"}


@pytest.mark.parametrize("command", ["embed", "inspect", "list", "perplexity", "run", "template", "tokenize"])
def test_the_output_is_the_same_in_any_locale(engine, turkish, command):
    arguments = use_of(engine, command)
    if "--backend" in USES[command]:
        arguments += ("--memory-limit", "1.5GIB")
    expected = engine(*arguments, env={"LC_ALL": "C.UTF-8"}).stdout
    for locale in (turkish, {"LC_ALL": "C"}, {"LC_ALL": "no_SUCH.locale"}):
        assert engine(*arguments, env=locale).stdout == expected


HOST = """
import ctypes, json, locale, sys
import engine_llm

if sys.argv[1] != "C":
    # std::locale::global(std::locale("")), which calls setlocale too.
    runtime, made, former = ctypes.CDLL("libstdc++.so.6"), ctypes.c_void_p(), ctypes.c_void_p()
    runtime._ZNSt6localeC1EPKc(ctypes.byref(made), b"")
    runtime._ZNSt6locale6globalERKS_(ctypes.byref(former), ctypes.byref(made))
    assert locale.localeconv()["decimal_point"] == ","

def say(model, **settings):
    result = model.chat([{"role": "user", "content": "It was"}], max_tokens=12, seed=1, **settings).result()
    print(json.dumps([result.text, result.usage.prompt_tokens]))

settings = {"backend": "cpu", "threads": 1, "memory_limit": "1.5GIB"}
with engine_llm.Model("demo", **settings) as model:
    say(model, temperature=0.75)
    say(model, json_schema={"enum": [1.5]})
    say(model, json_schema={"type": "string", "pattern": r"^\\D\\W\\S$"})
with engine_llm.Model(sys.argv[2], **settings) as model:
    say(model)
"""
# Its length in tokens tells how it was rendered.
TEMPLATE = """{{ 1.5 }} {{ "2.5" | float }} {{ [0.25] | tojson }} {{ "%.1f" | format(1234.5) }}
    {{ "TITLE" | lower }} {{ strftime_now("%d %B %Y") }}"""


def test_a_host_of_the_library_may_set_any_locale(engine, turkish):
    pytest.importorskip("numpy", reason="NumPy is not installed")
    folder = shutil.copytree(MODELS / "llama", engine.home / "llama")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    write(engine, "config.toml", b"probe_timeout = 99.5\n[sampling]\ntop_p = 0.9")
    common = {"PYTHONPATH": SOURCE_FOLDER / "sdk" / "python", "ENGINE_LIBRARY": BUILD_FOLDER / "lib" / "libengine.so.1"}
    common |= {"PYTHONUTF8": 1, "ENGINE_CONFIG": engine.home / "config.toml", "SOURCE_DATE_EPOCH": 0}

    def host(locale):
        environment = engine.environment_with(common | locale)
        command = [sys.executable, "-B", "-c", HOST, locale["LC_ALL"], folder]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert host(turkish) == host({"LC_ALL": "C"})
