"""Streams, the console, files and folders."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import termios
import time


def test_standard_streams_carry_bytes_unchanged(wine, tmp_path):
    (tmp_path / "é.jinja").write_text("{{ text }}\n{{ text | length }}")
    context = json.dumps({"text": "a\r\nb\x1aé"}).encode()
    assert wine("template", "é.jinja", "-f", "-", input=context).stdout == "a\r\nb\x1aé\n6"
    text = "one\r\ntwo\x1athree"
    assert wine("tokenize", "demo", input=text.encode()).stdout == wine("tokenize", "demo", "-p", text).stdout


def test_a_prompt_is_read_from_a_file_with_accents(wine, tmp_path):
    (tmp_path / "問い é.txt").write_text("naïve", encoding="utf-16")
    assert wine("tokenize", "demo", "-f", "問い é.txt").stdout == wine("tokenize", "demo", "-p", "naïve").stdout


def test_a_missing_file_is_named_as_it_was_typed(wine):
    assert "modèle 😀.gguf" in wine("inspect", "modèle 😀.gguf", status=2).stderr


def test_piped_text_goes_before_the_prompt(wine):
    command = f'echo Once| "{wine.path(wine.engine)}" run demo --raw -n 1 -p upon'
    assert "from standard input" in wine.run("cmd", "/c", "call", "%LINE%", env={"LINE": command}).stderr


def test_a_closed_pipe_ends_the_program_quietly(wine):
    reading, writing = os.pipe()
    os.close(reading)
    with wine.start(wine.engine, "inspect", "demo", stdout=writing) as process:
        os.close(writing)
        assert (process.communicate(timeout=600)[1], process.returncode) == (b"", 0)


def test_the_users_folders_are_in_app_data(wine):
    report = wine.json("doctor", "--backend", "cpu")
    assert re.fullmatch(r"C:\\users\\\w+\\AppData\\Local\\engine\\plugins", report["folders"][0])
    assert report["folders"][1] == wine.path(wine.installed / "lib/engine/plugins")

    (roaming,) = [path for path in wine.system32.parents[1].glob("users/*/AppData/Roaming") if path.is_dir()]
    (roaming / "engine").mkdir(exist_ok=True)
    (roaming / "engine/config.toml").write_text("threads = 5\n")
    try:
        assert wine.json("doctor", "--backend", "cpu")["settings"]["threads"]["value"] in (5, "5")
    finally:
        (roaming / "engine/config.toml").unlink()


def test_the_processor_and_its_memory_are_known(wine, on_linux):
    (device,) = wine.plugin("cpu")["devices"]
    (native,) = json.loads(on_linux("doctor", "--backend", "cpu", "--json"))["plugins"][0]["devices"]
    assert device["name"] != "CPU" and device["capabilities"]["tier"] == native["capabilities"]["tier"]
    assert 0 < device["free_bytes"] <= device["total_bytes"]


def test_a_lock_makes_another_process_wait(wine):
    command = (wine.helpers / "system_calls.exe", "lock", "verrou é")
    with wine.start(*command) as first:
        assert first.stdout.readline() == b"locked\n"
        with wine.start(*command) as second:
            assert second.stdout.readline() == b"waiting\n"
            first.stdin.close()
            assert second.stdout.readline() == b"locked\n"


def test_a_renamed_file_replaces_the_old_one(wine, tmp_path):
    (tmp_path / "é").write_text("old")
    wine.run(wine.helpers / "system_calls.exe", "replace", "é")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("é", b"new\n")]


def test_a_file_over_four_gibibytes_is_mapped_whole(wine, tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(5 << 30)
        file.write(b"last")
    assert wine.run(wine.helpers / "system_calls.exe", "map", "sparse").stdout == "last"
    (tmp_path / "sparse").unlink()


class Console:
    """Wine makes a console of a terminal."""

    def __init__(self, wine, *arguments):
        self.keys, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 200, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        self.process = wine.start(wine.engine, *arguments, preexec_fn=lambda: os.login_tty(terminal), **streams)
        os.close(terminal)

    def expect(self, text):
        """Reads up to the end of that text. Wine draws spaces by moving the cursor, so they are left out."""
        shown, deadline = b"", time.monotonic() + 120
        while text.replace(" ", "") not in re.sub(r"\x1b\[[\d;?]*\w| ", "", shown.decode(errors="replace")):
            assert select.select([self.keys], [], [], max(deadline - time.monotonic(), 0))[0], shown
            shown += os.read(self.keys, 1)

    def type(self, text):
        os.write(self.keys, text.encode())


def test_the_chat_takes_lines_and_control_keys_from_a_console(wine):
    console = Console(wine, "run", "demo", "--raw", "-n", 8, "--temperature", 0)
    try:
        console.expect(">")
        console.type("forgotten")
        console.expect("forgotten")
        console.type("\x03")
        # Wine's console goes on reading after Ctrl-C, and shows no sign of when the program has heard of it.
        time.sleep(3)
        console.type("\r")
        console.expect("leaves the chat")
        console.expect(">")
        console.type("It is a truth\r")
        console.expect("sure")
        console.expect(">")
        console.type("\x04")
        assert console.process.wait(timeout=120) == 0
    finally:
        console.process.kill()


def test_a_console_shows_accents(wine):
    console = Console(wine, "inspect", "modèle-ж.gguf")
    console.expect("modèle-ж.gguf")
    assert console.process.wait(timeout=120) == 2
