"""Every way in which a plugin can fail to load or to answer is a reason, and the CPU takes over."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from installation import FAKE_PLUGINS, GENERATE, installed_fixture, options, without_root  # noqa: F401
from served import wait_until


def assert_skipped(installed, reason, words, **how):
    report = installed.doctor(**how)
    plugin = report["plugin"]["broken"]
    assert (plugin["status"], plugin["reason"]) == ("skipped", reason)
    assert all(word in plugin["message"] for word in words), plugin["message"]
    assert plugin["remedy"]
    assert report["selected"] == "cpu:0"

    result = installed(*GENERATE, "--json", **how)
    assert result.stdout.startswith("{") and '"cpu:0"' in result.stdout
    [line] = [line for line in result.stderr.splitlines() if "skipped broken" in line]
    assert reason in line and plugin["remedy"] in line

    named = installed(*GENERATE, "--backend", "broken", status=None, **how)
    assert reason in named.stderr
    assert named.returncode == (0 if reason == "probe_printed" else 3)


@pytest.mark.parametrize(
    ("fake", "reason", "words"),
    [
        ("missing_dependency", "missing_dependency", ["needs libfake_dependency.so,"]),
        ("missing_symbol", "missing_symbol", ["symbol provided_elsewhere,"]),
        ("no_entry_point", "no_entry_point", ["engine_plugin_entry"]),
        ("abi_too_old", "abi_too_old", ["ABI 0.", "engine has 1."]),
        ("abi_too_new", "abi_too_new", ["ABI 2.", "engine has 1."]),
        ("short_table", "short_table", ["80 bytes"]),
        ("null_table", "invalid_table", ["no table"]),
        ("null_call", "invalid_table", ["lacks a call"]),
        ("crash_on_load", "probe_crashed", ["SIGILL", "start-up code"]),
        ("crash", "probe_crashed", ["SIGSEGV", "fakeInit"]),
        ("exit", "probe_exited", ["status 7", "fakeInit", "no licence"]),
        ("scribble", "probe_garbled", ["rubbish", "fakeInit"]),
        ("print", "probe_printed", ["driver banner"]),
    ],
)
def test_a_faulty_plugin_is_skipped_with_its_reason(installed, fake, reason, words):
    installed.add("broken", fake)
    assert_skipped(installed, reason, words)


@pytest.mark.parametrize(
    ("damage", "reason", "word"),
    [
        (lambda good: b"", "not_a_library", "empty"),
        (lambda good: b"version https://git-lfs.github.com/spec/v1\n", "not_a_library", "ELF"),
        (lambda good: good[:16] + b"\x01" + good[17:], "not_a_library", "object file"),
        (lambda good: good[:30], "truncated", "30 bytes"),
        (lambda good: good[:5000], "truncated", "5000 bytes"),
        (lambda good: good[:32] + b"\xff" * 8 + good[40:], "truncated", "offset"),
        (lambda good: good[:4] + b"\x01" + good[5:], "wrong_architecture", "32-bit"),
        (lambda good: good[:18] + b"\xf3" + good[19:], "wrong_architecture", "RISC-V"),
        (lambda good: good[:7] + b"\x09" + good[8:], "load_failed", "OS ABI"),
    ],
)
def test_a_damaged_file_is_skipped_with_its_reason(installed, damage, reason, word):
    path = installed.add("broken")
    path.write_bytes(damage(path.read_bytes()))
    assert_skipped(installed, reason, [word, str(path)])


def test_a_pipe_is_not_read(installed):
    os.mkfifo(installed.plugins / "broken.so")
    assert_skipped(installed, "not_a_library", ["no ordinary file"])


def test_a_dangling_link_is_unreadable(installed):
    (installed.plugins / "broken.so").symlink_to("gone.so.1")
    assert_skipped(installed, "unreadable", ["No such file"])


def test_a_forbidden_file_is_unreadable(installed):
    installed.add("broken").chmod(0)
    assert_skipped(installed, "unreadable", ["Permission denied"], **without_root())


def test_a_forbidden_folder_is_reported(installed):
    folder = installed.add("gpu", folder=installed.prefix / "private").parent
    folder.chmod(0)
    result = installed(*GENERATE, env={"ENGINE_PLUGIN_PATH": folder}, **without_root())
    assert f"cannot search {folder} for plugins: Permission denied" in result.stderr


def test_an_old_library_on_the_path_is_named(installed):
    installed.add("broken", "dependency_too_old")
    old = FAKE_PLUGINS / "release_1"
    assert_skipped(installed, "dependency_too_old", ["FAKE_2", str(old)], env={"LD_LIBRARY_PATH": old})


@pytest.mark.parametrize("fake", ["chatter", "newer_minor", "shorter_structs"])
def test_a_plugin_that_is_only_different_is_used(installed, fake):
    installed.add("gpu", fake)
    report = installed.doctor()
    assert report["selected"] == "gpu:0"
    assert report["device"]["gpu:0"]["free_bytes"] == 1 << 30
    assert installed.json(*GENERATE)["device"] == "gpu:0"


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(("fake", "reason"), [("none", None), ("crash", "probe_crashed"), ("hang", "probe_timeout")])
def test_no_process_outlives_a_probe(installed, fake, reason):
    installed.add("gpu", fake)
    ids = installed.home / "ids"
    arguments = ["--backend", "gpu", *options(gpu=f"process_ids={ids}")]
    limit = {"ENGINE_PROBE_TIMEOUT": 2 if fake == "hang" else 60}
    plugin = installed.doctor(*arguments, env=limit, status=3 if reason else 0)["plugin"]["gpu"]
    assert plugin["reason"] == reason
    assert not any(map(is_running, ids.read_text().split()))


def test_no_process_outlives_a_killed_engine(installed):
    installed.add("gpu", "hang")
    ids = installed.home / "ids"
    with installed.start("doctor", *options(gpu=f"process_ids={ids}"), stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: ids.exists() and ids.read_text())
        assert all(map(is_running, ids.read_text().split()))
        process.kill()
    wait_until(lambda: not any(map(is_running, ids.read_text().split())))


def test_a_hang_is_cut_short_but_an_announced_wait_is_not(installed):
    installed.add("hung", "hang")
    installed.add("slow", "slow")
    result = installed(*GENERATE, "--json", env={"ENGINE_PROBE_TIMEOUT": 2})
    assert "skipped hung [probe_timeout]: it did not return from fakeInit within 2 s" in result.stderr
    assert "waiting for slow, which is in fakeInit (up to 120 s)" in result.stderr
    assert '"slow:0"' in result.stdout


def test_plugins_are_probed_at_the_same_time(installed):
    installed.add("a")
    installed.add("b")
    report = installed.doctor("--option", f"meet={installed.home}")
    assert report["plugin"]["a"]["status"] == report["plugin"]["b"]["status"] == "ok"


def test_a_crash_is_named_though_the_caller_ignores_its_children(installed):
    installed.add("broken", "crash")
    report = installed.doctor(preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert "SIGSEGV" in report["plugin"]["broken"]["message"]


def test_without_the_probe_program_plugins_are_probed_in_process(installed):
    (installed.plugins.parent / "engine-probe").unlink()
    installed.add("broken", "abi_too_new")
    result = installed(*GENERATE)
    assert "cpu is probed in this process" in result.stderr
    assert "skipped broken [abi_too_new]" in result.stderr
