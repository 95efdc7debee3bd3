"""Each family's small model runs natively on each backend, and agrees with the references, which match transformers."""

import array
import math

import pytest
from served import Server

FAMILIES = ["gemma3_text", "gemma4", "gemma4_moe", "gpt_oss", "gpt_oss_mxfp4", "qwen35", "qwen35_moe", "qwen3_moe"]
FAMILIES += ["gemma4_unified", "qwen3_yarn"]


@pytest.fixture
def fixtures(source_folder):
    return source_folder / "tests" / "fixtures" / "models"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("suffix", "steps"),
    [("", ()), (".gguf", ("--step", 19)), (".gguf", ("--step", 1, "--batch", 4))],
    ids=["folder-prefill", "gguf-chunks", "gguf-batched-decode"],
)
def test_logits_agree_with_the_references(engine, backend, fixtures, source_folder, family, suffix, steps):
    text = ("-f", source_folder / "models" / "held_out.txt", "--context", 80, "--chunks", 4)
    flags = ("--backend", backend, "--strict", "--against-reference")
    report = engine.json("perplexity", fixtures / f"{family}{suffix}", *text, *steps, *flags)
    assert report["mean_kl"] <= 0.005


@pytest.mark.parametrize("suffix", ["", ".gguf"])
@pytest.mark.parametrize("family", ["bert", "qwen3_embedding"])
def test_an_embedding_agrees_with_transformers(engine, backend, fixtures, family, suffix):
    text = "the Cat sat on a mat, and then the dog came"  # generate.py's
    actual = engine.json("embed", fixtures / f"{family}{suffix}", "-p", text, "--backend", backend, "--strict")
    expected = array.array("f", (fixtures / f"{family}.embedding").read_bytes())
    assert len(actual["embedding"]) == len(expected)
    assert sum(a * b for a, b in zip(actual["embedding"], expected, strict=True)) / math.hypot(*expected) >= 0.999


def test_reranking_agrees_with_transformers(engine, backend, fixtures):
    expected = {"the dog": 0.62543, "a cat sat": 0.61067, "rain": 0.55090}  # the sigmoid of its logit, in float32
    with Server(engine, fixtures / "bert_reranker", "--backend", backend, "--strict") as server:
        results = server.json("/v1/rerank", {"query": "a cat", "documents": list(expected)})["results"]
    assert [result["index"] for result in results] == [0, 1, 2]
    assert [result["relevance_score"] for result in results] == pytest.approx(list(expected.values()), abs=0.005)
