"""A model's files past each limit of docs/limits.md are refused by name, in 1 GB of address space."""

import json
import resource
import shutil
import struct

import pytest

MIB = 1 << 20
STRING, ARRAY = 8, 9


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


@pytest.fixture
def refusal(engine):
    def message(command, model, *arguments):
        result = engine(command, model, *arguments, status=2, preexec_fn=cap_memory)
        assert result.stdout == "" and len(result.stderr) < 8000
        return result.stderr

    return message


@pytest.fixture
def folder(source_folder, tmp_path):
    yield shutil.copytree(source_folder / "tests/fixtures/models/qwen3_moe", tmp_path / "model")
    shutil.rmtree(tmp_path / "model")  # pytest would keep the large files


def edit(path, changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def write_sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(max(size, len(start)))
    return path


def sized(text):
    return struct.pack("<Q", len(text)) + text


def gguf(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest


def array(key, kind, count):
    return sized(key) + struct.pack("<IIQ", ARRAY, kind, count)


def tensor(name, *shape, offset=0):
    return sized(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, offset)


GGUF_FILES = {
    "262145 tensors, and the limit is 262144": gguf(2**18 + 1, 0),
    "4097 keys, and the limit is 4096": gguf(0, 4097),
    "257 bytes in a name, and the limit is 256": gguf(0, 1, sized(b"k" * 257)),
    "header larger than the limit of 128": gguf(0, 1, sized(b"k") + struct.pack("<IQ", STRING, 2**64 - 1)),
    "limit of 6000000 values": gguf(0, 2, array(b"a", 0, 6_000_000) + bytes(6_000_000) + array(b"b", 0, 1)),
    "nested deeper than the limit of 64": gguf(0, 1, array(b"a", ARRAY, 1) + struct.pack("<IQ", ARRAY, 1) * 64),
    "limit of 8 axes": gguf(1, 0, tensor(b"t", *[1] * 9)),
    "t has an impossible shape": gguf(1, 0, tensor(b"t", 2**32, 2**32)),
    "t reaches past": gguf(1, 0, tensor(b"t", 64, offset=2**64 - 32)),
    "tensors a and b overlap": gguf(2, 0, tensor(b"a", 9) + tensor(b"b", 1, offset=32)),
    "split.count is 4097, but must be from 2 to 4096": gguf(0, 1, sized(b"split.count") + struct.pack("<II", 4, 4097)),
    "limit of 1048576 tokens": gguf(
        0,
        2,
        sized(b"tokenizer.ggml.model")
        + struct.pack("<I", STRING)
        + sized(b"llama")
        + array(b"tokenizer.ggml.tokens", STRING, 2**20 + 1),
    ),
}


@pytest.mark.parametrize("words", GGUF_FILES)
def test_a_gguf_file_past_a_limit(refusal, folder, words):
    assert words in refusal("tokenize", write_sparse(folder / "m.gguf", GGUF_FILES[words], 200 * MIB), "-p", "a")


def entry(shape, begin, end):
    return {"dtype": "U8", "shape": shape, "data_offsets": [begin, end]}


HEADERS = {
    "limit of 8 axes": {"t": entry([1] * 9, 0, 1)},
    "limit of 256 bytes": {"t" * 100_000: entry([1], 0, 1)},
    "limit of 262144 tensors": dict.fromkeys(range(2**18 + 1), 0),
    "t has an impossible shape": {"t": entry([2**32, 2**32], 0, 0)},
    "t reaches past": {"t": entry([1], 2**63 - 2, 2**63 - 1)},
    "tensors a and b overlap": {"a": entry([2], 0, 2), "b": entry([1], 1, 2)},
}


@pytest.mark.parametrize("words", HEADERS)
def test_a_safetensors_header_past_a_limit(refusal, folder, words):
    (folder / "model.safetensors").write_bytes(sized(json.dumps(HEADERS[words]).encode()) + b"12")
    assert words in refusal("inspect", folder)


@pytest.mark.parametrize(
    ("name", "mebibytes"),
    [("config.json", 8), ("chat_template.jinja", 8), ("tokenizer.json", 64), ("model.safetensors", 64)],
)
@pytest.mark.parametrize("times", [1, 3])
def test_a_file_that_is_too_large(refusal, folder, name, mebibytes, times):
    size = times * mebibytes * MIB + 1
    start = struct.pack("<Q", size) * name.endswith(".safetensors")
    write_sparse(folder / name, start + b'{"a":', len(start) + size)
    message = refusal("tokenize", folder, "-p", "a")
    assert name in message and f"larger than the limit of {mebibytes}.0 MiB" in message


@pytest.mark.parametrize("name", ["config.json", "chat_template.jinja", "tokenizer.json"])
def test_a_text_file_that_is_too_large_to_map(refusal, folder, name):
    write_sparse(folder / name, b'{"a":', 1024 * MIB)
    assert f"{name} is larger than the limit" in refusal("tokenize", folder, "-p", "a")


def test_inspect_does_not_repeat_a_long_key_for_each_of_its_members(engine, folder):
    edit(folder / "config.json", {"k" * 100_000: dict.fromkeys(range(100_000), 0), "short": {"key": 1}})
    listing = engine("inspect", folder, preexec_fn=cap_memory).stdout
    assert listing.count("k" * 100_000) == 1 and '"99999": 0' in listing and "short.key" in listing


@pytest.mark.parametrize("item", [b"0,", b'["abcdefghijklmnopq"],'])
def test_the_largest_json_runs_out_of_values_before_memory(refusal, folder, item):
    (folder / "tokenizer.json").write_bytes(b"[" + item * (64 * MIB // len(item) - 2) + b"0]")
    assert "limit of 6000000 values" in refusal("tokenize", folder, "-p", "a")


@pytest.mark.parametrize("letter", "aé中🦙")
def test_utf16_counts_as_the_utf8_that_it_becomes(engine, refusal, folder, letter):
    text = letter * (8 * MIB // len(letter.encode()))
    text += "a" * (8 * MIB - len(text.encode()))
    (folder / "chat_template.jinja").write_text(text, encoding="utf-16")
    engine("tokenize", folder, "-p", "a")
    (folder / "chat_template.jinja").write_text(text + "a", encoding="utf-16")
    assert "larger than the limit of 8.0 MiB" in refusal("tokenize", folder, "-p", "a")


def test_the_headers_of_shards_share_one_limit(refusal, folder):
    (folder / "model.safetensors").unlink()
    (folder / "a").write_bytes(sized(b"{}"))
    write_sparse(folder / "b", struct.pack("<Q", 64 * MIB - 1) + b"{", 65 * MIB)
    edit(folder / "model.safetensors.index.json", {"weight_map": {"x": "a", "y": "b"}})
    assert "with those of the shards before it, is larger than the limit of 64.0 MiB" in refusal("inspect", folder)


def test_json_that_is_nested_too_deeply(refusal, folder):
    (folder / "config.json").write_text("[" * MIB + "]" * MIB)
    assert "limit of 64" in refusal("inspect", folder)


INDEXES = {
    "limit of 4096 shards": {n: f"s{n}" for n in range(4097)},
    "limit of 262144 tensors": dict.fromkeys(range(2**18 + 1), "s"),
    "limit of 256 bytes": {"t": "s" * 257},
}


@pytest.mark.parametrize("words", INDEXES)
def test_an_index_past_a_limit(refusal, folder, words):
    (folder / "model.safetensors").unlink()
    edit(folder / "model.safetensors.index.json", {"weight_map": INDEXES[words]})
    assert words in refusal("inspect", folder)


def test_shards_that_have_too_many_tensors_together(refusal, folder):
    for number, count in enumerate([2**18, 1]):
        keys = sized(b"split.count") + struct.pack("<II", 4, 2) + sized(b"split.no") + struct.pack("<II", 4, number)
        tensors = b"".join(tensor(b"%d.%d" % (number, n), 0) for n in range(count))
        (folder / f"m-0000{number + 1}-of-00002.gguf").write_bytes(gguf(count, 2, keys + tensors))
    assert "limit of 262144 tensors" in refusal("inspect", folder / "m-00001-of-00002.gguf")


SETTINGS = {
    "num_hidden_layers": 1024,
    "num_attention_heads": 4096,
    "head_dim": 4096,
    "num_experts": 4096,
    "hidden_size": 2**20,
    "moe_intermediate_size": 2**20,
    "vocab_size": 2**20,
    "max_position_embeddings": 2**30,
}


@pytest.mark.parametrize("key", SETTINGS)
def test_a_setting_past_its_limit(refusal, folder, key):
    edit(folder / "config.json", {key: SETTINGS[key] + 1})
    message = refusal("run", folder, "-p", "a")
    assert f"{key} is {SETTINGS[key] + 1}, but must be from" in message and f"to {SETTINGS[key]}" in message


def test_the_largest_settings_cost_nothing_before_the_tensors_contradict_them(refusal, folder):
    edit(folder / "config.json", SETTINGS)
    assert "but the configuration calls for [1048576, 1048576]" in refusal("run", folder, "-p", "a")


def test_too_many_settings(refusal, folder):
    edit(folder / "config.json", dict.fromkeys(range(1025), 0))
    assert "limit of 1024 settings" in refusal("run", folder, "-p", "a")


def test_too_many_modules(refusal, folder):
    (folder / "modules.json").write_text(json.dumps([{"type": "a.Normalize"}] * 17))
    assert "limit of 16 modules" in refusal("run", folder, "-p", "a")


def split(pattern):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}}


def normalizers(step, count):
    return {"normalizer": {"type": "Sequence", "normalizers": [step] * count}}


def replacing(text):
    return {"type": "Replace", "pattern": {"String": "a"}, "content": text}


TOKENIZERS = {
    "must be from 0 to 1048575": {"added_tokens": [{"id": 2**20, "content": "x"}]},
    "limit of 262144 tokens": {"added_tokens": [0] * (2**18 + 1)},
    "limit of 1024 bytes": {"added_tokens": [{"id": 9, "content": "x" * 1025}]},
    "once normalized": normalizers(replacing("a" * 16), 1) | {"added_tokens": [{"id": 9, "content": "a" * 65}]},
    "together longer than the limit of 8.0 MiB": normalizers(replacing("a" * 16), 1)
    | {"added_tokens": [{"id": number, "content": "a" * 64} for number in range(8193)]},
    "limit of 32 steps": normalizers({"type": "NFC"}, 33),
    "limit of 16 bytes": normalizers(replacing("a" * 17), 1),
    "limit of 32 times": normalizers(replacing("a" * 16), 32),
    "limit of 16384 bytes": split("a" * 16385),
    "is not valid": split(r"\s" * 8191 + "("),
    "too deeply nested": split("(" * 300 + ")" * 300),
    "backtracks past the limit": split("(a|aa)+$"),
    "limit of 64 tokens": {"post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {}}] * 65}},
}


@pytest.mark.parametrize("words", TOKENIZERS)
def test_a_tokenizer_past_a_limit(refusal, folder, words):
    edit(folder / "tokenizer.json", TOKENIZERS[words])
    # Each word alone is within what PCRE2 allows by default.
    assert words in refusal("tokenize", folder, "-p", ("a" * 28 + ",") * 300)


def test_a_long_text_gets_fewer_steps_of_backtracking_for_each_byte(refusal, folder):
    edit(folder / "tokenizer.json", split("(a|aa)+$"))
    (folder / "text").write_text(("a" * 63 + ",") * (MIB // 64))
    assert f"limit of {80 * MIB} steps" in refusal("tokenize", folder, "-f", folder / "text")


def test_too_many_templates(refusal, folder):
    (folder / "additional_chat_templates").mkdir()
    for number in range(17):
        (folder / "additional_chat_templates" / f"{number}.jinja").touch()
    assert "limit of 16 templates" in refusal("tokenize", folder, "-p", "a")


def test_a_tokenizer_of_the_largest_real_size_loads(engine, folder):
    """Gemma 3's has 262,144 tokens and 515,000 merges, and takes 33 MB."""
    letters = [chr(0x4E00 + number) for number in range(64)]
    pairs = [[a, b] for a in letters for b in letters]
    merges = pairs + [[a + b, c] for a, b in pairs for c in letters] + [[a, b + c] for a, b in pairs for c in letters]
    ids = {token: number for number, token in enumerate(dict.fromkeys(letters + [a + b for a, b in merges]))}
    text = json.dumps({"model": {"type": "BPE", "vocab": ids, "merges": merges}})
    assert len(ids) > 262_144 and len(merges) > 515_000
    (folder / "tokenizer.json").write_text(text.replace('", "', '",' + " " * 32 + '"'))
    assert (folder / "tokenizer.json").stat().st_size > 33e6
    (folder / "tokenizer_config.json").unlink()
    word = "".join(letters[:3])
    assert json.loads(engine("tokenize", folder, "-p", word, preexec_fn=cap_memory).stdout) == [ids[word]]
