import json
import struct

import pytest


@pytest.fixture
def tokenizers(source_folder):
    return source_folder / "tests" / "fixtures" / "tokenizers"


def sized(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def write_gguf(path, key="general.name", value="tiny", tensor="weight"):
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 3)
    header += sized(key) + struct.pack("<I", 8) + sized(value)
    header += sized("epsilon") + struct.pack("<If", 6, 1e-5)
    header += sized("list") + struct.pack("<IIQ", 9, 0, 100) + bytes(range(100))
    header += sized(tensor) + struct.pack("<IQQIQ", 2, 256, 3, 12, 0)
    path.write_bytes(header + bytes(-len(header) % 32 + 3 * 144))
    return path


@pytest.mark.parametrize("model", ["llama-bpe", "llama-bpe.gguf"])
def test_tokenize_prints_ids_with_and_without_special_tokens(engine, tokenizers, model):
    cases = json.loads((tokenizers / "llama-bpe" / "expected.json").read_text())
    case = next(case for case in cases if "</s>" in case["text"])
    assert json.loads(engine("tokenize", tokenizers / model, "-p", case["text"]).stdout) == case["ids"]
    assert engine.json("tokenize", tokenizers / model, "--no-special", input=case["text"]) == case["plain"]


def test_tokenize_keeps_the_line_ends_of_a_file(engine, tokenizers, tmp_path):
    cases = json.loads((tokenizers / "gpt-2" / "expected.json").read_text())
    case = next(case for case in cases if "\r\n" in case["text"])
    (tmp_path / "text").write_bytes(case["text"].encode())
    assert engine.json("tokenize", tokenizers / "gpt-2", "-f", tmp_path / "text") == case["ids"]


def test_tokenize_refuses_text_that_is_not_utf8(engine, tokenizers):
    assert "UTF-8" in engine("tokenize", tokenizers / "gpt-2", input=b"ab\xff", status=2).stderr


def test_text_that_no_token_can_express_is_left_out_with_one_warning(engine, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"a": 0, "b": 1}, "merges": []}}))
    result = engine("tokenize", tmp_path, input="a\x04b\x04")
    assert result.stdout == "[0, 1]\n"
    assert result.stderr.count("left out, such as '\\x04'") == 1
    assert engine("tokenize", tmp_path, input="ab").stderr == ""


def test_inspect_gives_everything_as_json(engine, tmp_path):
    path = write_gguf(tmp_path / "model.gguf")
    assert engine.json("inspect", path) == {
        "path": str(path),
        "format": "gguf",
        "parameters": 768,
        "bytes": 432,
        "metadata": {"general.name": "tiny", "epsilon": 1e-5, "list": list(range(100))},
        "generation_config": None,
        "tensors": [{"name": "weight", "encoding": "q4_k", "shape": [3, 256], "bytes": 432}],
    }


@pytest.mark.parametrize("flaw", ['"b": 2,}', '"b": two}', '"b" 2}', '"b": [2,', "// note"])
def test_broken_json_is_refused_with_its_line(engine, tmp_path, flaw):
    (tmp_path / "config.json").write_text('{\n"a": 1,\n' + flaw)
    assert "not valid JSON, near line 3" in engine("inspect", tmp_path, status=2).stderr


def test_inspect_says_how_much_of_a_long_value_it_leaves_out(engine, tmp_path):
    listing = engine("inspect", write_gguf(tmp_path / "model.gguf", value="é" * 500)).stdout
    assert "... (1000 bytes)" in listing
    assert "[0, 1, 2, 3, 4, 5, ... 100 in all]" in listing
    assert "q4_k" in listing and "[3, 256]" in listing


def test_text_from_a_file_cannot_send_escape_codes(engine, tmp_path):
    codes = "\x1b[2J\x9b2J\r\x07"
    path = write_gguf(tmp_path / "model.gguf", key=codes, value=codes, tensor=codes)
    outputs = [engine("inspect", path).stdout, engine("inspect", path, "--json").stdout]
    path.write_bytes(path.read_bytes()[:-1])
    outputs.append(engine("inspect", path, status=2).stderr)
    for output in outputs:
        assert "2J" in output
        assert not set(output) & set("\x1b\x9b\r\x07")


@pytest.mark.parametrize("command", ["inspect", "tokenize"])
def test_a_truncated_model_gets_one_message(engine, tokenizers, tmp_path, command):
    (tmp_path / "cut.gguf").write_bytes((tokenizers / "gpt-2.gguf").read_bytes()[:1000])
    result = engine(command, tmp_path / "cut.gguf", input="text", status=2)
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert "cut.gguf is truncated" in result.stderr
