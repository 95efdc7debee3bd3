"""A running `engine serve`, and models for the scripted plugin of tests/core/server."""

import http.client
import json
import math
import re
import socket
import struct
import subprocess
import time
from contextlib import closing

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER

PATIENCE_SECONDS = 120
TEMPLATES = SOURCE_FOLDER / "tests" / "fixtures" / "chat_templates"

# Tokens 0 to 255 are the bytes. As in real vocabularies, some markers are control tokens and some are ordinary ones.
CONTROL = """<|im_start|> <|im_end|> <|start_header_id|> <|end_header_id|> <|eot_id|> <|python_tag|> </s> [INST] [/INST]
    [TOOL_CALLS] [CALL_ID] [ARGS] [THINK] [/THINK] <|turn> <turn|> <|channel> <channel|> <|tool_call> <tool_call|> <|"|>
    <|tool_response> <|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|> <|return|>""".split()  # noqa: SIM905
ORDINARY = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
MARKERS = CONTROL + ORDINARY


def tokens_of(text):
    parts = re.split("(" + "|".join(map(re.escape, MARKERS)) + ")", text)
    return [token for part in parts for token in ([256 + MARKERS.index(part)] if part in MARKERS else part.encode())]


def write_model(folder, template):
    """A Llama whose weights do not matter."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(byte if byte in printable else 256 + others.index(byte)): byte for byte in range(256)}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    added = [
        {"id": 256 + index, "content": text, "special": text in CONTROL, "normalized": False}
        for index, text in enumerate(MARKERS)
    ]
    size, width = 256 + len(MARKERS), 32
    shapes = {"embed_tokens": [size, width], "norm": [width]}
    shapes |= {f"layers.0.{name}_layernorm": [width] for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": [width, width] for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": [width, width] for name in ("gate", "up", "down")}
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + 4 * math.prod(shape)
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}
    encoded = json.dumps(header).encode()

    folder.mkdir(parents=True)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(encoded)) + encoded + bytes(end))
    files = {
        "config.json": {
            **{"model_type": "llama", "vocab_size": size, "hidden_size": width, "intermediate_size": width},
            **{"num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 8192},
            **{"rms_norm_eps": 1e-5, "tie_word_embeddings": True},
        },
        "tokenizer.json": {
            **{"added_tokens": added, "pre_tokenizer": byte_level, "decoder": byte_level},
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        },
        "tokenizer_config.json": {"eos_token": "</s>", "chat_template": template},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def events_of(text):
    return [json.loads(line[len("data: ") :]) for line in text.splitlines() if line.startswith("data: {")]


def user(text):
    return {"role": "user", "content": text}


class Server:
    """Listens on a free port of loopback, and must end cleanly."""

    def __init__(self, engine, *arguments, env=None):
        if "serve" not in engine("--help").stdout.split():
            pytest.skip("the server is not in this build")
        self.log = engine.home / f"server-{id(self)}.log"
        with self.log.open("w") as log:
            self.process = engine.start(
                "serve", *arguments, "--port", 0, "--json", env=env, stdout=subprocess.PIPE, stderr=log
            )
        line = self.process.stdout.readline()
        assert line, self.log.read_text()
        self.url = json.loads(line)["url"]
        self.address = ("127.0.0.1", int(self.url.rpartition(":")[2]))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill() if failure else self.process.terminate()
        status = self.process.wait(PATIENCE_SECONDS)
        self.process.stdout.close()
        assert failure or status == 0, self.log.read_text()

    def send(self, path, body=None, headers=None, method=None):
        """Returns the connection, with its response yet to be read. A body that is not bytes is sent as JSON."""
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE_SECONDS)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def request(self, path, body=None, status=200, **options):
        with closing(self.send(path, body, **options)) as connection:
            response = connection.getresponse()
            response.text = response.read().decode()
        assert response.status == status, response.text
        return response

    def json(self, path, body=None, **options):
        return json.loads(self.request(path, body, **options).text)

    def chat(self, text="Hello", status=200, **fields):
        return self.json("/v1/chat/completions", {"messages": [user(text)]} | fields, status=status)

    def socket(self):
        return socket.create_connection(self.address, PATIENCE_SECONDS)

    def metric(self, name):
        """Summed over the models."""
        values = re.findall(rf"^engine_{name}\{{.*\}} (\S+)$", self.request("/metrics").text, re.MULTILINE)
        assert values, name
        return sum(map(float, values))

    def has_all_pages_back(self):
        return self.metric("cache_pages") == self.metric("cache_pages_free") + self.metric("cache_pages_reusable")

    def openai(self, strict=True):
        module = pytest.importorskip("openai", reason="the openai package is not installed")
        client = module.DefaultHttpxClient(trust_env=False)
        return module.OpenAI(
            base_url=f"{self.url}/v1",
            api_key="none",
            max_retries=0,
            http_client=client,
            _strict_response_validation=strict,
        )

    def anthropic(self):
        module = pytest.importorskip("anthropic", reason="the anthropic package is not installed")
        client = module.DefaultHttpxClient(trust_env=False)
        return module.Anthropic(
            base_url=self.url, api_key="none", max_retries=0, http_client=client, _strict_response_validation=True
        )


class ScriptedServer(Server):
    """Serves a model for each of the templates, named as its file is."""

    def __init__(self, engine, *flags, templates=(TEMPLATES / "qwen_json.jinja",), env=None):
        self.folder = engine.home / f"scripted-{id(self)}"
        models = [write_model(self.folder / path.stem, path.read_text()) for path in templates]
        self.say("Hello.</s>")
        env = {"ENGINE_PLUGIN_PATH": BUILD_FOLDER / "tests" / "scripted_plugin"} | (env or {})
        options = ("--backend", "scripted", "--option", f"folder={self.folder}")
        super().__init__(engine, *models, *options, *flags, env=env)

    def say(self, script, manner="quickly"):
        """The script is text or tokens. One without an end token repeats."""
        tokens = tokens_of(script) if isinstance(script, str) else script
        (self.folder / "next").write_text(" ".join([manner, *map(str, tokens)]))
        (self.folder / "next").replace(self.folder / "script")

    def prompt_tokens(self):
        return [int(word) for word in (self.folder / "prompt").read_text().split()]

    def prompt(self):
        parts = (bytes([token]) if token < 256 else MARKERS[token - 256].encode() for token in self.prompt_tokens())
        return b"".join(parts).decode()
