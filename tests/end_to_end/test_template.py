import json
import shutil

import pytest

HELLO = json.dumps({"messages": [{"role": "user", "content": "Héllo"}], "add_generation_prompt": True})
RECORDED_AT = {"SOURCE_DATE_EPOCH": 1768478400}  # 2026-01-15 12:00 UTC


@pytest.fixture
def template(tmp_path):
    def write(source):
        path = tmp_path / "chat.jinja"
        path.write_text(source, encoding="utf-8")
        return path

    return write


def test_prints_the_prompt_exactly(engine, template):
    source = template("[{{ messages[0].content }}]\t\n")
    assert engine("template", source, "-f", "-", input=HELLO).stdout == "[Héllo]\t"
    assert engine.json("template", source, "-f", "-", input=HELLO) == {"text": "[Héllo]\t"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_a_context_with_a_byte_order_mark(engine, template, tmp_path, encoding):
    context = tmp_path / "context.json"
    context.write_text(HELLO, encoding=encoding)
    assert engine("template", template("{{ messages[0].content }}"), "-f", context).stdout == "Héllo"


def test_uses_the_template_of_a_model(engine, source_folder):
    result = engine("template", source_folder / "models" / "demo.gguf", "-f", "-", input=HELLO)
    assert result.stdout.endswith("<|im_start|>user\nHéllo<|im_end|>\n<|im_start|>assistant\n")


@pytest.mark.parametrize(("tools", "expected"), [(None, "default"), ([], "tool_use"), ([{"name": "add"}], "tool_use")])
def test_tools_choose_the_tool_use_template(engine, source_folder, tmp_path, tools, expected):
    model = shutil.copytree(source_folder / "tests/fixtures/tokenizers/gpt-2", tmp_path / "model")
    templates = [{"name": name, "template": name} for name in ("default", "tool_use")]
    (model / "tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    assert engine("template", model, "-f", "-", input=json.dumps({"tools": tools})).stdout == expected


def test_refuses_a_model_without_a_template(engine, public_data):
    result = engine("template", public_data / "models" / "stories260K.gguf", "-f", "-", input=HELLO, status=2)
    assert "has no chat template" in result.stderr


def test_source_date_epoch_fixes_the_date_in_any_time_zone(engine, template):
    arguments = ("template", template("{{ strftime_now('%d %b %Y %H:%M') }}"), "-f", "-")
    assert engine(*arguments, input="{}", env=RECORDED_AT | {"TZ": "XXX-14"}).stdout == "15 Jan 2026 12:00"
    assert "SOURCE_DATE_EPOCH" in engine(*arguments, input="{}", env={"SOURCE_DATE_EPOCH": "soon"}, status=2).stderr


def test_the_date_is_otherwise_local(engine, template):
    source = template("{{ strftime_now('%z') }}")
    local = {"SOURCE_DATE_EPOCH": None, "TZ": "XXX-14"}
    assert engine("template", source, "-f", "-", input="{}", env=local).stdout == "+1400"


@pytest.mark.parametrize(
    ("source", "context", "message"),
    [
        ("text\n{{ raise_exception('No system role') }}", HELLO, "line 2: No system role"),
        ("{% if %}", HELLO, "line 1: expected an expression"),
        ("text", "{", "invalid JSON"),
        ("{% for a in range(99999) %}{% for b in range(99) if 0 %}{% endfor %}{% endfor %}", "{}", "limit"),
    ],
)
def test_bad_input_prints_nothing_and_names_the_cause(engine, template, source, context, message):
    result = engine("template", template(source), "-f", "-", input=context, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_real_templates_render_as_in_transformers(engine, public_data):
    folder = public_data / "templates"
    contexts = json.loads((folder / "contexts.json").read_bytes())
    paths = sorted(folder.glob("*.jinja"))
    assert paths
    for path in paths:
        for name, expected in json.loads(path.with_suffix(".expected.json").read_bytes()).items():
            context = json.dumps(contexts[name])
            result = engine("template", path, "-f", "-", input=context, env=RECORDED_AT, status=None)
            case = f"{path.name} on {name}: {result.stderr}"
            kind, _, message = expected.get("error", "").partition(": ")
            if not kind:
                assert (result.returncode, result.stdout) == (0, expected["text"]), case
            elif kind == "SecurityError":  # the sandbox of transformers forbids list.append, and ours does not
                assert result.returncode == 0, case
                assert contexts[name]["messages"][-1]["content"] in result.stdout, case
            else:
                assert result.returncode == 2, case
                if kind == "TemplateError":
                    assert message in result.stderr, case
                else:  # Python's own wording differs from ours
                    assert "cannot add 'str' and 'dict'" in result.stderr or message in result.stderr, case
