"""How the real CUDA plugin finds, chooses and caches NVRTC, cuBLAS and cuRAND, on made-up machines."""

import os
import pty
import resource
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from fake_nvidia import SHORT_RUN, SYSTEM_LIBRARIES, Machine
from installation import installed_fixture, without_root  # noqa: F401


@pytest.fixture
def machine(engine, build_folder, tmp_path):
    return Machine(engine, build_folder, tmp_path / "root")


def path_of(cuda, name):
    return {library["name"]: library["path"] for library in cuda["libraries"]}.get(name)


@pytest.mark.parametrize(
    ("driver", "architecture", "package"),
    [
        (13000, 90, "nvidia-cuda-nvrtc<13.1"),
        (13000, 70, "nvidia-cuda-nvrtc-cu12"),
        (12040, 86, "nvidia-cuda-nvrtc-cu12<12.5"),
        (12090, 120, "nvidia-cuda-nvrtc-cu12<12.10"),
        (11080, 75, "nvidia-cuda-nvrtc-cu11<11.9"),
    ],
)
def test_a_missing_nvrtc_has_one_command_that_suits_the_card(machine, driver, architecture, package):
    machine.env["XDG_DATA_HOME"] = machine.root / "it's my data"
    machine.healthy(without=["nvrtc"], version=driver, architecture=architecture)
    remedy = machine.expect_skipped("nvrtc_missing", "does not come with the driver", "Run: python3 -m pip")["remedy"]
    *_, flag, target, wanted = shlex.split(remedy)
    assert (flag, wanted) == ("--target", package)
    machine.nvrtc(12040 if driver >= 12000 else 11080, f"{target}/nvidia/cuda_nvrtc/lib")
    machine.expect_usable()


@pytest.mark.parametrize("answer", ["y", "n", None])
def test_the_offer_installs_nvrtc_only_with_consent(machine, source_folder, answer):
    machine.healthy(without=["nvrtc"])
    python = shlex.quote(shutil.which("python3"))
    wrapper = machine.write("bin/python3", f'#!/bin/sh\n[ "$2" = pip ] || exec {python} "$@"\necho "ran $*"')
    wrapper.chmod(0o755)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    result = subprocess.run(
        [source_folder / "scripts/offer-nvrtc", machine.engine.program, *machine.arguments],
        stdin=terminal if answer else subprocess.DEVNULL,
        env=machine.engine.environment_with(machine.env | {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}),
        capture_output=True,
        text=True,
        check=True,
    )
    os.close(keyboard)
    os.close(terminal)
    assert "python3 -m pip install" in result.stderr
    assert ("ran -m pip install" in result.stderr) == (answer == "y")


@pytest.mark.parametrize(
    ("folder", "variable"),
    [
        ("usr/local/cuda/lib64", None),
        ("usr/local/cuda-13.0/targets/x86_64-linux/lib", None),
        ("opt/cuda/targets/x86_64-linux/lib", None),
        ("usr/lib64", None),
        ("usr/local/lib/python3.12/dist-packages/nvidia/cu13/lib", None),
        ("../home/.local/lib/python3.11/site-packages/nvidia/cu13/lib", None),
        ("own/lib", "CONDA_PREFIX"),
        ("own/lib64", "CUDA_HOME"),
        ("own/lib/python3.13/site-packages/nvidia/cuda_nvrtc/lib", "VIRTUAL_ENV"),
        ("own/nvidia/cu13/lib", "PYTHONPATH"),
    ],
)
def test_nvrtc_is_found_where_it_gets_installed(machine, folder, variable):
    machine.healthy(without=["nvrtc"])
    library = machine.nvrtc(folder=folder)
    if variable:
        machine.env[variable] = machine.root / "own"
    assert library.samefile(path_of(machine.expect_usable(), "nvrtc"))


def test_a_plugin_from_a_wheel_finds_the_wheels_beside_it(machine, build_folder):
    machine.healthy(without=["nvrtc"])
    library = machine.nvrtc(folder="packages/nvidia/cu13/lib")
    plugins = machine.env["ENGINE_PLUGIN_PATH"] = machine.root / "packages/engine_llm/native/lib/engine/plugins"
    plugins.mkdir(parents=True)
    shutil.copy(build_folder / "lib/engine/plugins/cuda.so", plugins)
    assert library.samefile(path_of(machine.json("doctor", "--backend", "cuda")["plugins"][0], "nvrtc"))


@pytest.mark.parametrize(
    ("driver", "architecture", "installed", "chosen", "code"),
    [
        (13000, 70, [13000, 12090], 12090, "sm_70"),
        (12040, 86, [13000, 12090, 12040], 12040, "sm_86"),
        (12040, 86, [12090], 12090, "sm_86"),
        (13000, 120, [12040, 12080], 12080, "sm_120"),
        (13000, 121, [12040, 12080], 12080, "sm_120"),
        (13000, 120, [12040], 12040, "compute_90"),
        (15020, 150, [15000], 15000, "compute_121"),
    ],
)
def test_the_nvrtc_that_suits_card_and_driver_is_chosen(machine, driver, architecture, installed, chosen, code):
    machine.healthy(without=["nvrtc"], version=driver, architecture=architecture)
    paths = {version: machine.nvrtc(version, f"usr/local/cuda-{99 - i}/lib64") for i, version in enumerate(installed)}
    cuda = machine.expect_usable()
    assert path_of(cuda, "nvrtc") == str(paths[chosen])
    assert cuda["devices"][0]["capabilities"]["code"] == code
    assert ("nvrtc_too_old" in [warning["reason"] for warning in cuda["warnings"]]) == code.startswith("compute")
    assert machine.json(*SHORT_RUN)["device"] == "cuda:0"


def test_a_driver_nvrtc_and_card_from_the_future_are_used(machine):
    machine.healthy(without=["nvrtc"], version=15020, architecture=150)
    machine.nvrtc(15020, architectures="90 120 150")
    capabilities = machine.expect_usable()["devices"][0]["capabilities"]
    assert (capabilities["architecture"], capabilities["code"], capabilities["tier"]) == ("sm_150", "sm_150", "90")


@pytest.mark.parametrize(
    ("driver", "nvrtc", "reason", "message", "package"),
    [
        ({}, {"trial": 7}, "nvrtc_builtins_missing", "libnvrtc-builtins.so.13.0", "nvrtc<13.1"),
        ({}, {"trial": 11}, "nvrtc_broken", "the compiler's log", "nvrtc<13.1"),
        ({}, {"version": 11020}, "nvrtc_too_old", "need 11.8", "nvrtc<13.1"),
        ({"architecture": 70}, {}, "nvrtc_too_new", "sm_70 (Volta), which works through NVRTC 12", "cu12"),
        ({"version": 12040}, {}, "nvrtc_too_new", "which is for CUDA 12.4", "cu12<12.5"),
        ({"architecture": 130}, {"version": 13020}, "nvrtc_too_new", "only PTX", "nvrtc<13.1"),
        ({"module": 222}, {"version": 13020}, "nvrtc_too_new", "UNSUPPORTED_PTX_VERSION", "nvrtc<13.1"),
        ({"module": 221, "architecture": 120}, {"version": 12040}, "nvrtc_too_old", "JIT_COMPILER", "nvrtc<13.1"),
    ],
)
def test_an_nvrtc_that_does_not_suit(machine, driver, nvrtc, reason, message, package):
    machine.healthy(without=["nvrtc"], **driver)
    machine.nvrtc(**nvrtc)
    machine.expect_skipped(reason, message, package)


def test_a_damaged_nvrtc_gives_way_to_a_later_one(machine):
    machine.healthy()
    machine.write("usr/local/cuda/lib64/libnvrtc.so.13", "not a library " * 10)
    assert SYSTEM_LIBRARIES in path_of(machine.expect_usable(), "nvrtc")


def test_options_name_a_library_or_none(machine):
    machine.healthy()
    own = machine.nvrtc(12090, "elsewhere")
    cuda = machine.expect_usable("--option", f"nvrtc={own}", "--option", "cublas=none", "--option", "curand=none")
    assert [library["name"] for library in cuda["libraries"]] == ["driver", "nvrtc"]
    assert (path_of(cuda, "nvrtc"), cuda["warnings"]) == (str(own), [])
    assert "Leave out the option nvrtc" in machine.report("--option", "nvrtc=none")["remedy"]
    assert machine.report("--option", "driver=none")["reason"] == "driver_library_missing"


@pytest.mark.parametrize(
    ("driver", "name", "library", "reason", "message"),
    [
        ({}, "cublas", None, "cublas_missing", "long prompts are read more slowly"),
        ({}, "cublas", {"lt_version": 13020}, "cublas_broken", "its cuBLASLt is 13.2"),
        ({"version": 12040}, "cublas", {}, "cublas_mismatch", "too new for the driver"),
        ({"architecture": 70}, "cublas", {}, "cublas_mismatch", "no longer supports"),
        ({"architecture": 120}, "cublas", {"version": 12040}, "cublas_mismatch", "too old"),
        ({}, "curand", None, "curand_missing", "random op"),
        ({"version": 12040}, "curand", {}, "curand_mismatch", "too new for the driver"),
    ],
)
def test_the_plugin_runs_without_an_optional_library(machine, driver, name, library, reason, message):
    machine.healthy(without=["nvrtc", name], **driver)
    machine.nvrtc(12080)
    if library is not None:
        getattr(machine, name)(**library)
    cuda = machine.expect_usable()
    (warning,) = (warning for warning in cuda["warnings"] if warning["reason"] == reason)
    assert message in warning["message"]
    assert f"'nvidia-{name}" in warning["remedy"]
    assert path_of(cuda, name) is None
    run = machine(*SHORT_RUN, "--json")
    assert '"cuda:0"' in run.stdout
    assert warning["message"] in run.stderr


def test_cublas_of_an_older_major_version_serves_long_prompts(machine):
    machine.healthy(without=["cublas"])
    machine.cublas(12090)
    machine("bench", "demo", "--prefill", 512, "--decode", 1, "--repeat", 1)
    assert "call cublasGemmEx" in machine.take_calls()


def test_a_warm_start_loads_no_nvrtc(machine):
    machine.healthy()
    machine(*SHORT_RUN)
    assert machine.take_calls("compile product.cu")
    machine(*SHORT_RUN)
    assert machine.take_calls("load libnvrtc") == []


@pytest.mark.parametrize("change", ["nvrtc", "card", "truncated", "flipped", "swapped"])
def test_kernels_are_compiled_again_when_the_cache_does_not_hold(machine, change):
    machine.healthy()
    machine(*SHORT_RUN)
    first = machine.take_calls("compile product.cu")
    entries = {path: path.read_bytes() for path in machine.cache.iterdir()}
    contents = list(entries.values())
    if change == "nvrtc":
        machine.nvrtc(13010)
    elif change == "card":
        machine.driver(architecture=89)
    for index, (path, content) in enumerate(entries.items()):
        damaged = {"truncated": content[:-3], "flipped": content[:-2] + b"?\0", "swapped": contents[index - 1]}
        path.write_bytes(damaged.get(change, content))
    assert machine.json(*SHORT_RUN)["device"] == "cuda:0"
    assert len(machine.take_calls("compile product.cu")) == len(first) > 0


def test_a_cache_that_cannot_be_created_is_done_without(machine):
    machine.healthy()
    machine.env["XDG_CACHE_HOME"] = machine.write("a file")
    assert machine.json(*SHORT_RUN)["device"] == "cuda:0"


def test_a_full_disk_leaves_nothing_half_written_in_the_cache(machine):
    machine.healthy()
    machine.env["FAKE_CUDA_LOG"] = None
    result = machine(*SHORT_RUN, "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)))
    assert '"device": "cuda:0"' in result.stdout
    assert list(machine.cache.iterdir()) == []


def test_a_read_only_cache_is_used_and_left_alone(installed, build_folder):
    shutil.copy(build_folder / "lib/engine/plugins/cuda.so", installed.plugins)
    machine = Machine(installed, build_folder, installed.prefix / "root")
    machine.healthy()
    machine(*SHORT_RUN)
    for node in machine.root.glob("dev/*"):
        node.chmod(0o666)
    machine.log.chmod(0o666)
    machine.cache.chmod(0o555)
    entries = sorted(machine.cache.iterdir())

    def compiles():
        machine.log.write_text("")
        assert machine.json(*SHORT_RUN, **without_root())["device"] == "cuda:0"
        return "compile product.cu" in machine.log.read_text()

    assert not compiles()
    machine.driver(architecture=80)
    assert compiles() and compiles()
    assert sorted(machine.cache.iterdir()) == entries
    machine.cache.chmod(0o755)


def test_processes_that_fill_the_cache_together_leave_it_whole(machine):
    machine.healthy()
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: machine.json(*SHORT_RUN)["device"], range(4))) == ["cuda:0"] * 4
    assert machine.take_calls("compile product.cu")
    assert list(machine.cache.glob("*partial*")) == []
    machine(*SHORT_RUN)
    assert machine.take_calls("compile") == []


def test_a_kernel_that_does_not_compile_shows_the_log_and_fails_only_a_named_backend(machine):
    machine.healthy()
    machine.nvrtc(kernels=6)
    assert "the compiler's log" in machine(*SHORT_RUN, "--backend", "cuda", status=1).stderr
    result = machine(*SHORT_RUN, "--json")
    assert "cuda:0 did not load the model, so cpu:0 is next" in result.stderr and "the compiler's log" in result.stderr
    assert '"device": "cpu:0"' in result.stdout
