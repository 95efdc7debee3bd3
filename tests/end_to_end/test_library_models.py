"""Models through the Python package, and so through the C API."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD_FOLDER, SOURCE_FOLDER
from library import EXPECTED_TEXT, PROMPT, engine_llm, isolated_fixture, np  # noqa: F401
from served import TEMPLATES, tokens_of, wait_until, write_model

from engine_llm._affinity import conversation_key  # isort: skip

Model, BadInputError = engine_llm.Model, engine_llm.BadInputError
CPU = {"backend": "cpu", "threads": 1}
GREEDY = {"max_tokens": 8, "temperature": 0}
MODELS = SOURCE_FOLDER / "tests" / "fixtures" / "models"


@pytest.fixture(scope="module")
def demo():
    with Model("demo", parallel=4, **CPU) as model:
        yield model


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """A model that says what it is told to, over and over if that has no end token."""
    monkeypatch.setenv("ENGINE_PLUGIN_PATH", str(BUILD_FOLDER / "tests" / "scripted_plugin"))
    folder = write_model(tmp_path / "model", (TEMPLATES / "qwen_json.jinja").read_text())

    def load(script, manner="quickly", **settings):
        (tmp_path / "script").write_text(" ".join([manner, *map(str, tokens_of(script))]))
        return Model(folder, backend="scripted", option={"folder": tmp_path}, **settings)

    return load


def test_it_generates_on_each_backend(backend):
    model = Model("demo", backend=backend)
    assert model.device.startswith(f"{backend}:") and (model.task, model.context) == ("generate", 1024)
    assert "".join(model.generate(PROMPT, **GREEDY)) == EXPECTED_TEXT


def test_it_says_what_the_command_says(engine, demo):
    flags = ("-p", "Who is there?", "-n", 24, "--seed", 5, "--temperature", 0.9, "--top-k", 20, "--backend", "cpu")
    expected = engine.json("run", "demo", *flags, "--system", "Be brief.", "--threads", 1)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who is there?"}]
    result = demo.chat(messages, max_tokens=24, seed=5, temperature=0.9, top_k=20).result()
    assert (result.text, result.finish_reason) == (expected["text"], expected["finish_reason"])
    assert result.usage.prompt_tokens == expected["prompt_tokens"]

    tokens = demo.tokenize("Grüße, 世界")
    assert tokens.dtype == np.int32 and tokens.tolist() == json.loads(
        engine("tokenize", "demo", "-p", "Grüße, 世界").stdout
    )
    assert demo.detokenize(tokens) == "Grüße, 世界"


def test_tokens_stops_schemas_and_the_prefix_cache(demo):
    assert demo.generate(demo.tokenize(PROMPT), **GREEDY).result().text == EXPECTED_TEXT
    stopped = demo.generate(PROMPT, stop=["nowhere", " least"], **GREEDY).result()
    assert (stopped.text, stopped.finish_reason) == (" not in the", "stop")
    assert json.loads(demo.chat("Well?", json_schema={"enum": ["yes", "no"]}).result().text) in ("yes", "no")
    first, second = (demo.generate("It is a truth. " * 30, max_tokens=1).result().usage for _ in range(2))
    assert first.cached_tokens < 5 and second.cached_tokens > second.prompt_tokens / 2


def test_more_threads_than_places_each_get_their_own_answer(demo):
    prompts = [PROMPT, "It is a truth", "She could not"]
    alone = [demo.generate(prompt, **GREEDY).result().text for prompt in prompts]
    with ThreadPoolExecutor(12) as pool:
        together = list(pool.map(lambda prompt: "".join(demo.generate(prompt, **GREEDY)), prompts * 8))
    assert together == alone * 8 and len(set(alone)) == 3


def test_reasoning_and_calls_come_as_events_and_go_back_as_messages(scripted, tmp_path):
    model = scripted(
        '<think>\nHm.\n</think>\n\nWait.\n<tool_call>\n{"name": "clock", "arguments": {"a": 1}}\n</tool_call></s>'
    )
    messages, tools = [{"role": "user", "content": "When?"}], [{"name": "clock", "description": "Tells the time"}]
    generation = model.chat(messages, tools=tools)
    assert list(dict.fromkeys(event.kind for event in generation.events())) == ["reasoning", "text", "tool_call", "end"]
    result = generation.result()
    assert (result.reasoning, result.text, result.finish_reason) == ("Hm.", "Wait.", "tool_calls")
    assert [(call.name, json.loads(call.arguments)) for call in result.calls] == [("clock", {"a": 1})]

    messages += [
        {"role": "assistant", "calls": result.calls},
        {"role": "tool", "content": "Noon", "call_id": result.calls[0].id},
    ]
    model.chat(messages, tools=tools).result()
    prompt = bytes(token for token in map(int, (tmp_path / "prompt").read_text().split()) if token < 256).decode()
    assert "Tells the time" in prompt and '"a": 1' in prompt and "Noon" in prompt


@pytest.mark.parametrize("way", ["cancel", "with", "drop", "interrupt", "task"])
def test_each_way_of_cancelling_frees_the_place(scripted, way):
    model = scripted("ab", "slowly", parallel=1)
    generation = model.generate("x")
    assert next(iter(generation)) == "a"
    if way == "cancel":
        threading.Timer(0.05, generation.cancel).start()
    elif way == "with":
        with generation:
            pass
    elif way == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            generation.result()
    elif way == "task":
        with pytest.raises(TimeoutError):
            asyncio.run(asyncio.wait_for(generation, 0.05))
    assert way == "drop" or generation.result().finish_reason == "cancelled"
    del generation
    assert model.generate("y", max_tokens=2).result().text == "ab"


def test_asyncio_streams_side_by_side(scripted):
    model = scripted("abcd</s>", "slowly")
    order = []

    async def read(name):
        async for text in model.generate(name):
            order.append((name, text))

    async def main():
        await asyncio.gather(read("x"), read("y"))

    asyncio.run(main())
    assert ["".join(text for name, text in order if name == each) for each in "xy"] == ["abcd", "abcd"]
    assert order.index(("y", "a")) < order.index(("x", "d"))


def test_a_generation_outlives_its_model_and_the_thread_ends_with_it():
    threads = len(os.listdir("/proc/self/task"))
    with Model("demo", **CPU) as model:
        generation = model.generate(PROMPT, **GREEDY)
    assert generation.result().text == EXPECTED_TEXT
    with pytest.raises(BadInputError, match="closed"):
        model.tokenize("It")
    del generation
    wait_until(lambda: len(os.listdir("/proc/self/task")) <= threads)


def test_a_lost_device_fails_this_request_and_every_later_one(scripted):
    model = scripted("ab", "lost")
    for _ in range(2):
        with pytest.raises(engine_llm.EngineError) as caught:
            model.generate("x").result()
        assert caught.value.reason == "model_lost" and "load it again" in caught.value.remedy


def test_the_interpreter_can_exit_in_the_middle_of_an_answer():
    script = """if True:
        import threading, engine_llm
        model = engine_llm.Model("demo", backend="cpu", threads=1)
        generations = [model.generate("It", ignore_end_tokens=True) for _ in range(20)]
        threading.Thread(target=generations[-1].result, daemon=True).start()
        next(iter(generations[0]))"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_embeddings_and_scores(engine):
    texts = ["a cat sat", "the dog"]
    embedder, reranker = Model(MODELS / "bert", **CPU), Model(MODELS / "bert_reranker", **CPU)
    expected = [engine.json("embed", MODELS / "bert", "-p", text, "--backend", "cpu")["embedding"] for text in texts]
    with pytest.raises(BadInputError, match="input 2 has"):
        embedder.embed(["a", "a " * 5000])
    np.testing.assert_allclose(asyncio.run(embedder.embed_async(texts)), expected, atol=1e-4)
    alone = [reranker.rerank("a cat", [text])[0] for text in texts]
    np.testing.assert_allclose(reranker.rerank("a cat", texts), alone, atol=1e-4)
    assert alone[0] != alone[1] and len(embedder.embed([])) == 0
    with pytest.raises(BadInputError, match="not for generating"):
        embedder.generate("a")


def test_progress_is_reported_and_can_stop_a_load():
    seen = []
    Model("demo", progress=lambda *report: seen.append(report), **CPU)
    assert seen and all(stage and done <= total for stage, done, total in seen)
    with pytest.raises(ZeroDivisionError):
        Model("demo", progress=lambda *_: 1 / 0, **CPU)


def test_a_backend_that_cannot_start_has_its_reason_and_remedy(monkeypatch, tmp_path):
    (tmp_path / "broken.so").symlink_to(BUILD_FOLDER / "tests" / "fake_plugins" / "abi_too_new.so")
    monkeypatch.setenv("ENGINE_PLUGIN_PATH", str(tmp_path))
    survey = engine_llm.survey()
    backends = {backend.name: backend for backend in survey.backends}
    assert backends["broken"].problem.reason == "abi_too_new" and not backends["cpu"].problem
    [cpu] = backends["cpu"].devices
    assert (cpu.id, cpu.kind, cpu.problem) == ("cpu:0", "cpu", None) and cpu.capabilities and cpu.total_bytes > 0
    assert survey.selected and engine_llm.survey(backend="broken").selected is None

    with pytest.raises(engine_llm.NoBackendError, match="abi_too_new") as caught:
        Model("demo", backend="broken")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert copy.reason == "no_backend" and copy.remedy == backends["broken"].problem.remedy != ""


def test_the_configuration_applies(tmp_path):
    (tmp_path / "config.toml").write_text('backend = "cpu"\n[aliases]\ntoy = "demo"\n[sampling]\ntemperature = 0\n')
    assert Model("toy", config=tmp_path / "config.toml").generate(PROMPT, max_tokens=8).result().text == EXPECTED_TEXT


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda _: Model("absent.gguf"), "does not exist"),
        (lambda _: Model("demo", threads=0), "threads must be at least 1"),
        (lambda _: Model("demo", strict="yes"), "true or false"),
        (lambda _: Model("demo", option={"colour": "red"}, **CPU), "colour"),
        (lambda model: model.generate("It", temprature=1), "nearest is temperature"),
        (lambda model: model.generate("It", top_p=2), "top.p"),
        (lambda model: model.generate("It", seed=[1, 2]), "only one value"),
        (lambda model: model.generate("It " * 2000), "no room to answer"),
        (lambda model: model.generate("a\0b"), "NUL"),
        (lambda model: model.generate("\ud800"), "UTF-8"),
        (lambda model: model.generate([1, 10**6]), "token 1000000"),
        (lambda model: model.generate([2**32 + 1]), "does not fit"),
        (lambda model: model.generate([]), "exactly one of"),
        (lambda model: model.detokenize([-1]), "no token -1"),
        (lambda model: model.chat([{"role": "robot"}]), "not 'robot'"),
        (lambda model: model.chat([{"role": "user", "text": "Hello"}]), "no keys but"),
        (lambda model: model.chat("Hello", json_schema="{"), "json_schema"),
        (lambda model: model.embed(["It"]), "not for embeddings"),
    ],
)
def test_a_mistake_is_named(demo, mistake, words):
    with pytest.raises(BadInputError, match=words):
        mistake(demo)


def test_the_turns_of_a_conversation_share_a_key_for_routing():
    def key(**body):
        return conversation_key(json.dumps(body).encode())

    system, first = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}
    marked = {"role": "user", "content": [{"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}]}
    later = [{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Goodbye"}]
    assert key(messages=[system, first]) == key(messages=[system, marked, *later]) != key(messages=[system, later[1]])
    assert key(input="Hello") == key(input=[first, *later]) != ""
    assert key(prompt="a" * 300) == key(prompt="a" * 400) != key(prompt="b" * 300)
    assert {conversation_key(body) for body in (b"", b"[1]", b"\xff", b'{"messages": [3]}', b"[" * 10**5)} == {""}
