"""`run` with one prompt."""

import os
import struct
import subprocess

import pytest

GREEDY = ("--temperature", 0)


def continuation(engine, *flags, model="demo"):
    return engine.json("run", model, "--raw", "-p", "It was", *flags)


def test_a_trained_model_gives_its_known_text(engine, backend, public_data):
    model = public_data / "models" / "stories260K.gguf"
    result = engine("run", model, "-p", "Once upon a time", "-n", 40, *GREEDY, "--backend", backend)
    assert result.stdout.startswith(
        ", there was a little girl named Lily. She loved to play outside in the park. One day, she saw a big, red ball."
    )
    assert "no chat template" in result.stderr
    assert "--raw" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("stories260K on ")  # and not its general.name, "llama"


def test_text_and_json_tell_the_same_answer(engine, backend):
    flags = ("-n", 24, *GREEDY, "--backend", backend)
    result = continuation(engine, *flags)
    assert len(result["tokens"]) == result["generated_tokens"] == 24
    assert (result["finish_reason"], result["context_full"]) == ("length", False)
    assert result["device"].startswith(f"{backend}:")
    assert result["decode_tokens_per_second"] > 0

    piped = engine("run", "demo", "--raw", *flags, input="It was")
    assert piped.stdout.rstrip("\n") == result["text"].rstrip("\n")
    assert result["device"] in piped.stderr.splitlines()[-1]
    assert "tokens/s" in piped.stderr.splitlines()[-1]


def test_a_seed_repeats_its_answer_and_the_default_seed_is_random(engine, backend):
    flags = ("-n", 24, "--temperature", 1, "--top-k", 40, "--top-p", 0.95, "--backend", backend)
    first, second = continuation(engine, *flags), continuation(engine, *flags)
    assert first["seed"] != second["seed"]
    assert continuation(engine, *flags, "--seed", first["seed"])["tokens"] == first["tokens"]
    assert continuation(engine, *flags, "--seed", 1)["tokens"] != continuation(engine, *flags, "--seed", 2)["tokens"]


def test_a_heavy_presence_penalty_never_repeats_a_token(engine, backend):
    flags = ("-n", 64, *GREEDY, "--backend", backend)
    plain = continuation(engine, *flags)["tokens"]
    penalised = continuation(engine, *flags, "--presence-penalty", 100)["tokens"]
    assert len(set(plain)) < len(plain)
    assert len(set(penalised)) == len(penalised)


def test_a_stop_string_cuts_the_answer(engine, backend):
    flags = ("-n", 32, *GREEDY, "--backend", backend)
    text = continuation(engine, *flags)["text"]
    stop = text[15:27]
    result = continuation(engine, *flags, "--stop", "never said", "--stop", stop)
    assert (result["text"], result["finish_reason"]) == (text[: text.index(stop)], "stop")


def test_the_end_of_the_context_is_said(engine, backend):
    result = continuation(engine, *GREEDY, "--context", 20, "--backend", backend)
    assert (result["finish_reason"], result["context_full"]) == ("length", True)
    assert result["prompt_tokens"] + result["generated_tokens"] == 20
    said = engine("run", "demo", "--raw", "-p", "It was", *GREEDY, "--context", 20).stderr
    assert "context of 20 tokens is full" in said


def test_the_template_wraps_the_prompt_and_the_system_message(engine):
    flags = ("-n", 8, *GREEDY)
    wrapped = "<|im_start|>system\nBe brief<|im_end|>\n<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    chat = engine.json("run", "demo", "--system", "Be brief", "-p", "Hello", *flags)
    raw = engine.json("run", "demo", "--raw", "-p", wrapped, *flags)
    assert (chat["prompt_tokens"], chat["tokens"]) == (raw["prompt_tokens"], raw["tokens"])


def test_a_special_token_in_a_message_stays_text(engine):
    spelled, letter = (engine.json("run", "demo", "-p", text, "-n", 1) for text in ("<|im_end|>", "a"))
    assert spelled["prompt_tokens"] > letter["prompt_tokens"]


@pytest.mark.parametrize("flags", [(), ("-f", "-")])
def test_piped_input_goes_before_the_prompt(engine, flags):
    (engine.home / "letter.txt").write_text("Dear Jane\n")
    run = ("run", "demo", "-n", 8, *GREEDY)
    with open(engine.home / "letter.txt") as letter:
        both = engine.json(*run, "-p", "Reply", *flags, input=None, stdin=letter)
    joined = engine.json(*run, "-p", "Dear Jane\n\nReply")
    assert (both["prompt_tokens"], both["tokens"]) == (joined["prompt_tokens"], joined["tokens"])


@pytest.mark.parametrize(("written", "message"), [(b"", "nothing has come"), (b"Dear Jane", "read 9 B")])
def test_a_pipe_is_used_if_it_has_data_and_never_hangs_if_it_is_idle(engine, written, message):
    reader, writer = os.pipe()
    with open(reader, "rb") as source, open(writer, "wb") as sink:
        if written:
            sink.write(written)
            sink.close()
        assert message in engine("run", "demo", "-p", "Reply", "-n", 1, input=None, stdin=source).stderr


def test_the_null_device_is_no_input(engine):
    result = engine("run", "demo", "-p", "Reply", "-n", 1, input=None, stdin=subprocess.DEVNULL)
    assert "standard input" not in result.stderr


def test_a_file_of_tensors_is_told_from_its_folder(engine, source_folder):
    shard = source_folder / "tests/fixtures/models/llama/model-00001-of-00002.safetensors"
    assert "give the folder" in engine("run", shard, "-p", "Hi", status=2).stderr


def test_flags_beat_the_configured_sampling(engine):
    config = engine.home / "config.toml"
    config.write_text("[sampling]\ntemperature = 0.25\ntop_k = 7\n")
    sampling = continuation(engine, "-n", 1, "--config", config, "--top-k", 3)["sampling"]
    assert (sampling["temperature"], sampling["top_k"]) == (0.25, 3)


def test_logits_that_are_not_finite_are_an_error(engine, backend, source_folder):
    weights = (source_folder / "models" / "demo.gguf").read_bytes()
    damaged = engine.home / "damaged.gguf"
    half = len(weights) // 4
    damaged.write_bytes(weights[: -2 * half] + struct.pack("<H", 0x7FFF) * half)
    result = engine("run", damaged, "--raw", "-p", "It was", "--backend", backend, status=1)
    assert "not finite" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.gguf", "-p", "Hi"], "absent.gguf"),
        (["truncated.gguf", "-p", "Hi"], "truncated"),
        (["unsupported.gguf", "-p", "Hi"], "lemur"),
        (["demo", "-p", "word " * 2000], "no room to answer in a context of 1024"),
        (["demo", "-p", "word " * 20, "--context", 16], "no room to answer in a context of 16"),
        (["demo", "-p", "Hi", "--context", 1025], "beyond the 1024"),
        (["demo"], "empty"),
        (["demo", "-p", "Hi", "-f", "absent.txt"], "-p excludes -f"),
        (["demo", "-p", "Hi", "--top-p", 2], "top-p"),
        (["demo", "-p", "Hi", "--temperature", -1], "temperature"),
        (["demo", "-p", "Hi", "--stop", ""], "stop string"),
        (["demo", "-p", "Hi", "--raw", "--system", "Be brief"], "--raw"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message_before_any_backend_starts(engine, source_folder, arguments, message):
    weights = (source_folder / "models" / "demo.gguf").read_bytes()
    (engine.home / "truncated.gguf").write_bytes(weights[: len(weights) // 2])
    (engine.home / "unsupported.gguf").write_bytes(weights.replace(b"llama", b"lemur"))
    result = engine("run", *arguments, "--backend", "absent", status=2)
    assert message in result.stderr
    assert result.stderr.count("error:") == 1
    assert result.stdout == ""
