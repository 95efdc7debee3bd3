"""Models through the Python package, and so through the C API."""

import asyncio
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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
    stopped = demo.generate(PROMPT, stop={"nowhere", " least"}, **GREEDY).result()
    assert (stopped.text, stopped.finish_reason) == (" not in the", "stop")
    assert json.loads(demo.chat("Well?", json_schema={"enum": ["yes", "no"]}).result().text) in ("yes", "no")
    first, second = (demo.generate("It is a truth. " * 30, max_tokens=1).result().usage for _ in range(2))
    assert first.cached_tokens < 5 and second.cached_tokens > second.prompt_tokens / 2


def test_tokens_and_their_log_probabilities_come_with_the_text(demo):
    plain, scored = (demo.generate(PROMPT, logprobs=count, **GREEDY).result() for count in (None, 3))
    assert plain.tokens == scored.tokens and plain.logprobs == []
    assert demo.detokenize([*demo.tokenize(PROMPT), *plain.tokens]) == PROMPT + EXPECTED_TEXT
    for token, logprobs in zip(scored.tokens, scored.logprobs, strict=True):
        assert len(logprobs.likeliest) == 3 and next(iter(logprobs.likeliest.items())) == (token, logprobs.chosen)
        assert 0 < np.exp(list(logprobs.likeliest.values())).sum() <= 1


def test_a_logit_bias_moves_the_choice_but_not_the_log_probabilities(demo):
    [usual] = demo.generate(PROMPT, logprobs=2, max_tokens=1, temperature=0).result().logprobs
    best, second = usual.likeliest
    biased = demo.generate(PROMPT, logit_bias={best: -100}, logprobs=0, max_tokens=1, temperature=0).result()
    assert biased.tokens == [second] and biased.logprobs[0].chosen == pytest.approx(usual.likeliest[second], abs=0.05)


def test_the_end_token_is_among_the_tokens(scripted):
    result = scripted("ab</s>").generate("x").result()
    assert (result.text, result.tokens, result.usage.generated_tokens) == ("ab", tokens_of("ab</s>"), 3)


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
    kinds = list(dict.fromkeys(event.kind for event in generation.events()))
    assert kinds == ["token", "reasoning", "text", "tool_call", "end"]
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


def test_a_generation_outlives_its_model_whose_thread_stops_at_its_end():
    threads = len(os.listdir("/proc/self/task"))
    with Model("demo", **CPU) as model:
        generation = model.generate(PROMPT, **GREEDY)
    assert generation.result().text == EXPECTED_TEXT
    with pytest.raises(BadInputError, match="closed"):
        model.tokenize("It")
    wait_until(lambda: len(os.listdir("/proc/self/task")) <= threads)


def test_a_lost_device_fails_this_request_and_every_later_one(scripted):
    model = scripted("ab", "lost")
    for _ in range(2):
        with pytest.raises(engine_llm.EngineError) as caught:
            model.generate("x").result()
        assert caught.value.reason == "model_lost" and "load it again" in caught.value.remedy


def assert_runs_silently(script):
    """In an interpreter of its own, which a hang or a crash does not take the other tests with."""
    imports = "import gc, logging, os, signal, threading, time, engine_llm\n"
    result = subprocess.run([sys.executable, "-c", imports + textwrap.dedent(script)], capture_output=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr.decode()) == (0, b"", "")


def test_the_interpreter_can_exit_in_the_middle_of_an_answer():
    assert_runs_silently("""
        model = engine_llm.Model("demo", backend="cpu", threads=1)
        generations = [model.generate("It", ignore_end_tokens=True) for _ in range(20)]
        threading.Thread(target=generations[-1].result, daemon=True).start()
        next(iter(generations[0]))""")


def test_it_prints_nothing_and_leaves_signals_alone_whatever_its_plugins_do():
    assert_runs_silently(f"""
        def handled_signals():
            masks = [line.split()[1] for line in open("/proc/self/status") if line.startswith(("SigIgn", "SigCgt"))]
            return [int(mask, 16) % 2**31 for mask in masks]  # the C library keeps the next ones for its threads

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        before = handled_signals()
        logging.getLogger("engine_llm").addHandler(logging.NullHandler())
        os.mkdir(folder := os.path.expanduser("~/unruly"))
        for name in (unruly := ["crash", "crash_on_load", "exit", "print"]):
            os.symlink(f"{BUILD_FOLDER}/tests/fake_plugins/{{name}}.so", f"{{folder}}/{{name}}.so")
        os.environ["ENGINE_PLUGIN_PATH"] = folder
        assert {{each.name for each in engine_llm.survey().backends if each.problem}} >= set(unruly)
        model = engine_llm.Model("demo", threads=1)
        assert model.generate("It", max_tokens=1).result().tokens and handled_signals() == before""")


def test_a_forked_child_is_refused_its_parents_objects_and_can_make_its_own():
    assert_runs_silently(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        model = engine_llm.Model("demo", backend="cpu", threads=2)
        generation = model.generate("It", max_tokens=1)
        time.sleep(0.1)
        if os.fork() == 0:
            signal.alarm(100)
            for use in (lambda: model.generate("It").result(), generation.result):
                try:
                    use()
                    os._exit(1)
                except engine_llm.EngineError as error:
                    assert error.reason == "forked"
            del model, generation
            own = engine_llm.Model("demo", backend="cpu", threads=2)
            os._exit(own.generate({PROMPT!r}, **{GREEDY}).result().text != {EXPECTED_TEXT!r})
        assert os.wait()[1] == 0 and generation.result().tokens""")


def test_ctrl_c_stops_a_load():
    assert_runs_silently("""
        reports, interrupted = [], threading.Event()

        def progress(*report):
            reports.append(report)
            os.kill(os.getpid(), signal.SIGINT)
            assert interrupted.wait(60)

        try:
            engine_llm.Model("demo", backend="cpu", threads=1, progress=progress)
        except KeyboardInterrupt:
            interrupted.set()
        for thread in set(threading.enumerate()) - {threading.main_thread()}:
            thread.join()
        assert interrupted.is_set() and len(reports) == 1""")


def test_a_model_can_be_collected_while_its_own_thread_logs(scripted, tmp_path):
    scripted("ab", "lost")
    assert_runs_silently(f"""
        dropped, freed = threading.Event(), threading.Event()

        class Collector(logging.Handler):
            def emit(self, record):
                assert dropped.wait(60)
                gc.collect()
                freed.set()

        gc.disable()
        options = {{"folder": "{tmp_path}"}}
        cycle = [engine_llm.Model("{tmp_path}/model", backend="scripted", option=options)]
        logging.getLogger("engine_llm").addHandler(Collector(logging.ERROR))
        cycle += [cycle[0].generate("x"), cycle]
        del cycle
        dropped.set()
        assert freed.wait(60)""")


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


def test_an_error_passes_on_no_escape_code_of_a_model(tmp_path):
    folder = shutil.copytree(MODELS / "bert", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "\x1b[2J", "architectures": ["\x1b[2J"]}))
    with pytest.raises(BadInputError, match=r"\\x1b\[2J") as caught:
        Model(folder, **CPU)
    assert "\x1b" not in str(caught.value)


def test_the_typed_settings_are_those_that_the_library_takes(demo):
    graph = engine_llm.Graph()
    calls = {
        engine_llm.DeviceSettings: engine_llm.survey,
        engine_llm.ModelSettings: partial(Model, "demo"),
        engine_llm.GenerationSettings: partial(demo.chat, "Hello"),
        engine_llm.RunnerSettings: partial(graph.compile, graph.op("random", shape=(1,))),
    }
    for kind, call in calls.items():
        with pytest.raises(BadInputError) as caught:
            call(unheard_of=1)
        assert set(caught.value.remedy.split("It takes ")[1].rstrip(".").split(", ")) == set(kind.__annotations__)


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
        (lambda model: model.generate("It", stop="\ud800"), "stop string.*UTF-8"),
        (lambda model: model.generate("It", stop=b"."), "stop takes no bytes"),
        (lambda model: model.generate("It", logprobs=21), "logprobs.*20"),
        (lambda model: model.generate("It", logit_bias="7"), "TOKEN=BIAS"),
        (lambda model: model.generate("It", logit_bias={"a": 1}), "logit.bias.*'a'"),
        (lambda model: model.generate("It", logit_bias={10**6: 1}), "1000000"),
        (lambda model: model.generate("It", logit_bias={7: 101}), "logit bias"),
        (lambda model: model.chat([{"role": "assistant", "calls": [{"name": "clock"}]}]), "ToolCall objects"),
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
