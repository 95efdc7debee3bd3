"""What all commands share: usage errors, exit statuses, the global flags and the output streams."""

import re

import pytest


def test_version_gives_the_engines_and_the_abis(engine):
    assert re.fullmatch(r"engine \d+\.\d+\.\d+ \(plugin ABI \d+\.\d+\)\n", engine("--version").stdout)


def test_help_goes_to_standard_output(engine):
    assert "pull" in engine("--help").stdout
    assert "hf:owner/repo[:quant]" in engine("pull", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "a command is needed"),
        (["pul"], "there is no command 'pul'"),
        (["pull"], "MODEL is required. See `engine pull --help`"),
        (["list", "--colour"], "--colour"),
        (["run", "demo", "--temp", "0"], "there is no flag --temp; the nearest is --temperature"),
        (["run", "demo", "Hello there"], "'Hello there' was not expected; a text goes in quotes after -p"),
        (["list", "-v", "-q"], "excludes"),
        (["tokenize", "absent.gguf", "-p", "x"], "the model 'absent.gguf' does not exist"),
        (["tokenize", "acme/model", "-p", "x"], "write hf:acme/model"),
        (["tokenize", "demo", "-f", "absent.txt"], "cannot open absent.txt"),
        (["tokenize", "demo", "-f", "."], "cannot read ."),
        (["pull", "\x1b[2J"], "'\\x1b[2J' does not name a model"),
    ],
)
def test_wrong_usage_gets_a_message_and_status_2(engine, arguments, message):
    result = engine(*arguments, status=2)
    assert result.stdout == ""
    assert result.stderr.startswith("error: ")
    assert message in result.stderr


def test_global_flags_work_before_and_after_the_command(engine):
    assert engine("--json", "list").stdout == engine("list", "--json").stdout != ""
    assert engine("list").stderr != ""
    assert engine("-q", "list").stderr == ""


@pytest.mark.parametrize("text", ["Once upon", "--help", "[a,b]", "{}", " ", ""])
def test_a_text_is_the_same_from_a_flag_a_file_and_a_pipe(engine, text):
    (engine.home / "prompt.txt").write_text(text, encoding="utf-16")
    expected = engine("tokenize", "demo", input=text).stdout
    assert engine("tokenize", "demo", "-p", text).stdout == expected
    assert engine("tokenize", "-f", "prompt.txt", "demo").stdout == expected
