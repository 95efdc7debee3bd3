"""`run` on a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import termios
from pathlib import Path

import pytest
from served import PATIENCE_SECONDS, wait_until

GREEDY = ("--temperature", 0)


class Chat:
    """The program with a pseudo-terminal as its controlling terminal."""

    def __init__(self, engine, *flags, stdout=None, env=None):
        self.terminal, child = pty.openpty()
        self.process = engine.start(
            *("run", "demo", *GREEDY, *flags),
            env={"TERM": "xterm", "NO_COLOR": "1", "LC_ALL": "C"} | (env or {}),
            stdin=child,
            stdout=stdout or child,
            stderr=child,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(child)
        self.unread = b""

    def __enter__(self):
        self.expect(rb"Ctrl-D")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread)):
            assert select.select([self.terminal], [], [], PATIENCE_SECONDS)[0], self.unread
            self.unread += os.read(self.terminal, 65536)
        self.unread = self.unread[match.end() :]
        return match.group().decode()

    def press(self, keys):
        os.write(self.terminal, keys.encode())

    def type(self, keys):
        """Waits until the program has prompted and sleeps in its read, having set the terminal up."""
        self.expect(rb"> ")
        state = Path(f"/proc/{self.process.pid}/stat")
        wait_until(lambda: state.read_text().rpartition(")")[2].split()[0] == "S")
        self.press(keys)

    def ask(self, keys):
        self.type(keys + "\n")
        return json.loads(self.expect(rb'\{"model".*\}\r\n'))

    def mapped_files(self):
        return Path(f"/proc/{self.process.pid}/maps").read_text()

    def leave(self, keys):
        self.type(keys)
        return self.process.wait(PATIENCE_SECONDS)


def test_the_cache_is_kept_between_turns_until_it_is_cleared(engine, backend):
    with Chat(engine, "--json", "-n", 6, "--backend", backend) as chat:
        first = chat.ask("Who is there?")
        second = chat.ask("And then?")
        assert first["cached_tokens"] == 0
        assert first["prompt_tokens"] <= second["cached_tokens"] < second["prompt_tokens"]
        chat.type("/clear\n")
        assert chat.ask("Who is there?")["prompt_tokens"] == first["prompt_tokens"]
        assert chat.leave("\x04") == 0


def test_ctrl_c_stops_the_answer_and_not_the_chat(engine, backend):
    # The answer goes to a pipe that is nearly full, so it cannot end before the key arrives, however fast the device.
    reader, writer = os.pipe()
    filled = os.write(writer, b"." * (fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096) - 32))
    with Chat(engine, "--raw", "--backend", backend, stdout=writer) as chat, open(reader, "rb", 0) as answer:
        os.close(writer)
        chat.type("It was\n")
        wait_until(lambda: struct.unpack("i", fcntl.ioctl(reader, termios.FIONREAD, bytes(4)))[0] > filled)
        chat.press("\x03")
        chat.expect(rb"\^C")
        answer.read(filled + 32)
        chat.expect(rb"generated.*interrupted")
        chat.type("half a line\x03")
        chat.expect(rb"leaves the chat")
        assert chat.leave("/exit\n") == 0


def test_a_message_that_does_not_fit_is_refused_and_the_chat_goes_on(engine):
    with Chat(engine, "--json", "-n", 2, "--context", 48) as chat:
        chat.type("word " * 60 + "\n")
        chat.expect(rb"no room to answer")
        assert chat.ask("Hello")["prompt_tokens"] < 48


def test_lines_are_edited_recalled_and_continued_in_any_locale(engine):
    def prompt_tokens(text):
        return engine.json("run", "demo", "--raw", "-n", 1, "-p", text)["prompt_tokens"]

    with Chat(engine, "--json", "--raw", "-n", 1) as chat:
        chat.expect(rb"(?=> )")
        if "libedit" not in chat.mapped_files():
            pytest.skip("libedit is not installed, or this build has no line editing")
        assert chat.ask("語 was\x01It ")["prompt_tokens"] == prompt_tokens("It 語 was")
        assert chat.ask("\x1b[A")["prompt_tokens"] == prompt_tokens("It 語 was")
        chat.type("one\\\n")
        chat.expect(rb"\n\. ")
        chat.press("two\n")
        assert json.loads(chat.expect(rb'\{"model".*\}\r\n'))["prompt_tokens"] == prompt_tokens("one\ntwo")


def test_logits_that_are_not_finite_end_the_chat_with_an_error(engine, source_folder):
    whole = (source_folder / "models" / "demo.gguf").read_bytes()
    (engine.home / "damaged.gguf").write_bytes(whole[: -(len(whole) // 2)].ljust(len(whole), b"\xff"))
    (engine.home / "config.toml").write_text('aliases.demo = "damaged.gguf"')
    with Chat(engine, "--config", "config.toml") as chat:
        chat.type("Hello\n")
        chat.expect(rb"error: .*not finite")
        assert chat.process.wait(PATIENCE_SECONDS) == 1


def test_the_chat_works_where_libedit_cannot_be_loaded(engine):
    for name in ("libedit.so.0", "libedit.so.2"):
        (engine.home / name).write_text("not a library")
    search_path = os.pathsep.join(filter(None, [str(engine.home), os.environ.get("LD_LIBRARY_PATH")]))
    flags = ("-n", 4, "--backend", "cpu")
    with Chat(engine, "--json", *flags, env={"LD_LIBRARY_PATH": search_path}) as chat:
        assert chat.ask("Hello")["text"] == engine.json("run", "demo", "-p", "Hello", *GREEDY, *flags)["text"]
        assert "libedit" not in chat.mapped_files()
        chat.type("half a line\x03")
        chat.expect(rb"leaves the chat")
        assert chat.leave("\x04") == 0
