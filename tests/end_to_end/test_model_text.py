"""The text files of a model's folder, as other systems and editors save them."""

import codecs
import json
import shutil

import pytest

FORMS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "UTF-16 with CRLF": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}
FILES = [
    "config.json",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
]


@pytest.fixture
def copy(source_folder, tmp_path):
    def sharded_with_template(name):
        folder = shutil.copytree(source_folder / "tests/fixtures/models" / name, tmp_path / "mon modèle")
        shard = (folder / "model.safetensors").rename(folder / "première.safetensors")
        data = shard.read_bytes()
        names = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).keys() - {"__metadata__"}
        index = {"weight_map": dict.fromkeys(names, shard.name)}
        (folder / "model.safetensors.index.json").write_bytes(json.dumps(index, indent=1, ensure_ascii=False).encode())
        template = "{% for message in messages %}\né 🦙\n{{ message.content }}\n{% endfor %}\n"
        (folder / "chat_template.jinja").write_bytes(template.encode())
        return folder

    return sharded_with_template


def save_as(folder, form):
    for path in [*folder.rglob("*.json"), *folder.rglob("*.jinja")]:
        path.write_bytes(FORMS[form](path.read_bytes().decode()))


@pytest.mark.parametrize("form", FORMS)
def test_a_chat_model_gives_the_same_prompt_and_answer(engine, copy, tmp_path, form):
    folder = copy("qwen3")
    context = tmp_path / "context.json"
    context.write_text('{"messages": [{"role": "user", "content": "the"}]}')

    def results():
        answer = engine.json("run", folder, "-p", "the", "-n", 8, "--seed", 1, "--backend", "cpu")
        return engine("template", folder, "-f", context).stdout, answer["tokens"]

    expected = results()
    assert expected[0] == "é 🦙\nthe\n"
    save_as(folder, form)
    assert results() == expected


def test_an_encoder_finds_its_pooling(engine, copy):
    folder = copy("qwen3_embedding")
    expected = engine.json("embed", folder, "-p", "the", "--backend", "cpu")["embedding"]
    save_as(folder, "UTF-16 with CRLF")
    assert engine.json("embed", folder, "-p", "the", "--backend", "cpu")["embedding"] == expected


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ('{\n"a": "é"}'.encode("latin-1"), "is not valid UTF-8: byte 0xe9 on line 2"),
        ('{"a": 1}'.encode("utf-16-le"), "looks like UTF-16 without a byte order mark"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
    ],
)
def test_text_that_cannot_be_read_is_refused_with_the_cause(engine, copy, name, contents, cause):
    folder = copy("qwen3")
    (folder / name).write_bytes(contents)
    assert f"{name} {cause}" in engine("tokenize", folder, "-p", "a", status=2).stderr
