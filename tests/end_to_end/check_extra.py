"""The extra CUDA_EXTRA of the wheel that is installed for this Python. scripts/check-wheel runs it for each."""

import os
import sysconfig
from pathlib import Path

from fake_nvidia import Machine


def test_the_plugin_takes_the_extras_libraries_on_a_machine_with_only_a_driver(engine, build_folder, tmp_path):
    major = int(os.environ["CUDA_EXTRA"].removeprefix("cuda"))
    engine.program = Path(sysconfig.get_path("scripts")) / "engine"
    machine = Machine(engine, build_folder, tmp_path / "root")
    machine.healthy(without=["nvrtc", "cublas", "curand"], version=major * 1000)
    cuda = machine.expect_usable()
    found = {library["name"]: library for library in cuda["libraries"]}
    assert cuda["warnings"] == [] and found["nvrtc"]["version"].startswith(f"{major}.")
    for name in ("nvrtc", "cublas", "curand"):
        assert Path(found[name]["path"]).is_relative_to(Path(sysconfig.get_path("platlib")).resolve() / "nvidia")
