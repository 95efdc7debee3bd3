"""packaging/engine.service, as far as it can be checked without being started by systemd."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from conftest import SOURCE_FOLDER, Engine
from served import Server

UNIT = (SOURCE_FOLDER / "packaging" / "engine.service").read_text()


def setting(name):
    return re.search(rf"^{name}=(.*)$", UNIT, re.MULTILINE)[1]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
def test_systemd_finds_no_fault_with_it(tmp_path):
    unit = tmp_path / "engine.service"
    unit.write_text(UNIT.replace("ExecStart=engine ", f'ExecStart="{Engine.program}" '))
    result = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert result.returncode == 0 and "engine.service" not in result.stderr, result.stderr


def test_its_command_serves_and_ends_well_on_sigterm(engine):
    variables = dict(word.split("=", 1) for word in shlex.split(setting("Environment").replace("%S", str(engine.home))))
    os.mkdir(variables["HOME"])
    command = re.sub(r"\$(\w+)", lambda name: variables[name[1]], setting("ExecStart")).split()
    assert command[:2] == ["engine", "serve"]
    with Server(engine, *command[2:], env=variables) as server:
        assert server.chat(max_tokens=2)["usage"]["completion_tokens"] == 2


def test_it_is_not_started_again_after_bad_usage(engine):
    engine("serve", "no such model", "--port", 0, status=int(setting("RestartPreventExitStatus")))
