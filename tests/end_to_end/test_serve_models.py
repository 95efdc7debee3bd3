"""`engine serve` with each kind of model: the prefix cache over two turns, embeddings and reranking."""

import json
import math
import os
import random
import shutil

import pytest
from conftest import SOURCE_FOLDER
from served import TEMPLATES, Server, user

MODELS = SOURCE_FOLDER / "tests" / "fixtures" / "models"
CPU = ("--backend", "cpu", "--threads", 1)


def with_template_and_long_context(model, template, folder):
    shutil.copytree(MODELS / model, folder)
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config)["max_position_embeddings"] = 8192
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(template.read_text())
    return folder


@pytest.mark.parametrize(
    ("model", "template"),
    [
        ("llama", "meta-llama-Llama-3.1-8B-Instruct"),
        ("gemma3", "google-gemma-3-it"),
        ("gemma4", "google-gemma-4-E2B-it"),
        ("qwen35", "Qwen3.5-4B"),
        ("qwen35", None),
    ],
)
def test_a_second_turn_computes_only_what_is_new(engine, request, model, template):
    path = TEMPLATES / "qwen_xml.jinja"
    if template:
        path = request.getfixturevalue("public_data") / "templates" / f"{template}.jinja"
    folder = with_template_and_long_context(model, path, engine.home / model)
    settings = {"chat_template_kwargs": {"enable_thinking": True}, "temperature": 0}
    messages = [user("".join(random.Random(0).choices("abcdefgxyz.,", k=4200)))]

    with Server(engine, folder, *CPU) as server:

        def tokens(**body):
            return server.json("/tokenize", body | settings | {"add_special_tokens": False})["tokens"]

        # These letters are single tokens in any order, so the answer reads back as it was written.
        bias = dict.fromkeys(tokens(prompt="QXZJ"), 100)
        first = server.chat(messages=messages, max_tokens=400, logit_bias=bias, **settings)["choices"][0]["message"]
        computed = tokens(messages=messages) + tokens(prompt=first.get("reasoning_content", "") + first["content"])
        messages += [first, user("And then?")]
        common = len(os.path.commonprefix([computed, tokens(messages=messages)]))
        second = {"messages": messages, "max_tokens": 8, "top_logprobs": 5} | settings
        cached = server.chat(**second)
    with Server(engine, folder, *CPU) as server:
        fresh = server.chat(**second)

    reused = [reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in (cached, fresh)]
    assert common > 4000 and common - 256 <= reused[0] <= common and reused[1] == 0
    steps = [reply["choices"][0]["logprobs"]["content"] for reply in (cached, fresh)]
    assert steps[0]
    for ours, theirs in zip(*steps, strict=True):
        assert ours["bytes"] == theirs["bytes"]
        values = [[other["logprob"] for other in step["top_logprobs"]] for step in (ours, theirs)]
        assert values[0] == pytest.approx(values[1], abs=0.005)


def test_embeddings_and_reranking_beside_a_chat_model(engine):
    texts = ["a cat sat", "the dog", "rain"]
    expected = [engine.json("embed", MODELS / "bert", "-p", text, *CPU)["embedding"] for text in texts]
    with Server(engine, "demo", MODELS / "bert", MODELS / "bert_reranker", *CPU) as server:
        plain = server.json("/v1/embeddings", {"input": texts})["data"]
        assert [item["embedding"] for item in plain] == [pytest.approx(vector, abs=1e-4) for vector in expected]
        short = server.json("/v1/embeddings", {"input": texts[0], "dimensions": 4})["data"][0]["embedding"]
        assert short == pytest.approx([value / math.hypot(*expected[0][:4]) for value in expected[0][:4]], abs=1e-3)
        assert "context" in server.json("/v1/embeddings", {"input": "a " * 5000}, status=400)["error"]["message"]
        assert "can embed, but not generate" in server.chat(model="bert", status=400)["error"]["message"]

        def ranked(documents, **fields):
            return server.json("/v1/rerank", {"query": "a cat", "documents": documents} | fields)["results"]

        alone = [ranked([text])[0]["relevance_score"] for text in texts]
        best = ranked(texts, top_n=2, return_documents=True)
        assert len(set(alone)) == 3
        assert [result["relevance_score"] for result in best] == pytest.approx(sorted(alone)[:0:-1], abs=1e-4)
        assert best[0]["document"]["text"] == texts[best[0]["index"]] == texts[alone.index(max(alone))]

        assert server.chat(max_tokens=1)["model"] == "demo"
        with server.openai(strict=False) as client:  # it asks for base64, which its own types do not allow
            assert client.embeddings.create(model="bert", input=texts[1]).data[0].embedding == pytest.approx(
                expected[1], abs=1e-4
            )


@pytest.mark.parametrize(
    ("model", "path", "body"),
    [
        ("bert", "/v1/embeddings", {"input": "rain"}),
        ("bert_reranker", "/v1/rerank", {"query": "a", "documents": ["b"]}),
    ],
)
def test_outputs_that_are_not_finite_do_not_lose_the_model(engine, model, path, body):
    folder = shutil.copytree(MODELS / model, engine.home / model)
    data = bytearray((folder / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    tensor = next(value for name, value in json.loads(data[8:start]).items() if "position_embeddings" in name)
    begin, end = (start + offset for offset in tensor["data_offsets"])
    row = (end - begin) // tensor["shape"][0]
    data[begin + 20 * row : begin + 21 * row] = b"\xff" * row  # NaN, which only a long text reaches
    (folder / "model.safetensors").write_bytes(data)
    with Server(engine, folder, *CPU) as server:
        long = body | {"input": "a " * 22, "query": "a " * 22}
        assert "not finite" in server.json(path, long, status=500)["error"]["message"]
        server.request(path, body)
        server.request("/health")
