"""`engine embed`. test_architectures.py checks the vectors themselves."""

import json
import math

import pytest
from conftest import SOURCE_FOLDER

FIXTURES = SOURCE_FOLDER / "tests/fixtures/models"


@pytest.mark.parametrize("family", ["bert", "qwen3_embedding"])
def test_a_text_gives_one_vector_of_unit_length(engine, family):
    vector = json.loads(engine("embed", FIXTURES / family, input="It was a long day.").stdout)
    assert math.hypot(*vector) == pytest.approx(1)
    assert engine.json("embed", FIXTURES / family, "-p", "It was a long day.")["embedding"] == vector
    assert engine.json("embed", FIXTURES / family, "-p", "It was a short day.")["embedding"] != vector


@pytest.mark.parametrize(
    ("command", "model", "text", "words"),
    [
        ("embed", "bert", "a " * 100, "but the context holds 64"),
        ("embed", "bert", "", "empty"),
        ("embed", "llama", "a", "is a model for generating text"),
        ("embed", "bert_reranker", "a", "is a model for reranking"),
        ("run", "bert", "a", "is a model for embeddings"),
        ("perplexity", "qwen3_embedding", "a " * 600, "is a model for embeddings"),
    ],
    ids=["long", "empty", "generator", "reranker", "run", "perplexity"],
)
def test_what_a_model_cannot_do_is_refused_before_it_loads(engine, command, model, text, words):
    refusal = engine(command, FIXTURES / model, "-p", text, status=2).stderr
    assert words in refusal and " takes " not in refusal
