"""The real CUDA plugin on made-up machines whose driver or card is at fault."""

import grp
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from fake_nvidia import RELEASE, SHORT_RUN, SYSTEM_LIBRARIES, Machine

WSL_KERNEL = "5.15.167.4-microsoft-standard-WSL2"
NOBODY = 65534


@pytest.fixture
def machine(engine, build_folder, tmp_path):
    return Machine(engine, build_folder, tmp_path / "root")


def test_a_healthy_card_is_described_and_its_context_released(machine):
    machine.healthy()
    cuda = machine.expect_usable()
    (device,) = cuda["devices"]
    assert (device["name"], device["pci_address"]) == ("NVIDIA Fake 86", "0000:0a:00.0")
    assert (device["total_bytes"], device["free_bytes"]) == (24 << 30, 2 << 30)
    assert device["uuid"].startswith("a0a0a0a0-")
    assert device["kind"].startswith("discrete")
    assert device["capabilities"].items() >= {"architecture": "sm_86 (Ampere)", "code": "sm_86", "tier": "80"}.items()
    versions = {library["name"]: library["version"] for library in cuda["libraries"]}
    assert versions == {"driver": "13.0", "nvrtc": "13.0", "cublas": "13.0", "curand": "10.4"}
    assert cuda["warnings"] == []
    calls = machine.take_calls()
    assert calls.count("retain context") == calls.count("release context") > 0


def test_an_integrated_gpu_says_so(machine):
    machine.healthy(integrated=1)
    assert machine.expect_usable()["devices"][0]["kind"].startswith("integrated")


@pytest.mark.parametrize("leftover_driver", [False, True])
def test_no_card_is_said_calmly(machine, leftover_driver):
    machine.pci_device(0, "amdgpu", vendor="0x1002")
    machine.pci_device(1, "snd_hda_intel", kind="0x040300")
    if leftover_driver:
        machine.driver(init=100)
    assert machine.expect_skipped("no_device", "no NVIDIA card")["remedy"] is None
    assert "skipped cuda: this machine has no NVIDIA card" in machine(*SHORT_RUN).stderr.splitlines()


@pytest.mark.parametrize("library_installed", [False, True])
@pytest.mark.parametrize(
    ("bound_to", "reason", "message", "remedy"),
    [
        (None, "driver_missing", "0000:0a:00.0 has no kernel driver", "Secure Boot"),
        ("nouveau", "driver_nouveau", "run by nouveau", "--backend vulkan"),
        ("vfio-pci", "card_reserved", "vfio-pci", "virtual machine"),
    ],
)
def test_a_card_without_nvidias_module(machine, library_installed, bound_to, reason, message, remedy):
    machine.pci_device(driver=bound_to)
    if library_installed:
        machine.driver(init=100)
    machine.expect_skipped(reason, message, remedy)


def test_a_module_without_its_library(machine):
    machine.healthy()
    machine.remove(f"{SYSTEM_LIBRARIES}/libcuda.so.*", "sys/module/nvidia")
    machine.write("proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {RELEASE}  Sun")
    machine.expect_skipped("driver_library_missing", RELEASE, "libcuda1")


def test_a_damaged_library_is_named_unless_a_good_one_follows(machine):
    machine.healthy()
    machine.write("usr/local/cuda/lib64/libcuda.so.1", "not a library " * 10)
    machine.expect_usable()
    machine.remove(f"{SYSTEM_LIBRARIES}/libcuda.so.*")
    machine.expect_skipped("driver_broken", "lib64/libcuda.so.1 cannot be loaded: invalid ELF header", "again")


def test_the_stub_first_on_the_path(machine):
    machine.healthy()
    stubs = machine.driver("opt/toolkit/stubs", stub=1).parent
    machine.env["LD_LIBRARY_PATH"] = f"{stubs}:{machine.env['LD_LIBRARY_PATH']}"
    assert machine.expect_skipped("driver_stub", "stub", f"Take {stubs} out of")["vendor_code"] == 34
    link = machine.root / "libcuda.so.1"
    link.symlink_to(stubs / "libcuda.so.1")
    machine.env["LD_LIBRARY_PATH"] = f"{link.parent}:{machine.env['LD_LIBRARY_PATH']}"
    machine.expect_skipped("driver_stub", str(link), "Delete that link")


def test_neither_the_unversioned_name_nor_the_working_directory_is_tried(machine):
    machine.healthy()
    machine.library("driver", "usr/local/cuda/lib64", "libcuda.so", stub=1)
    machine.driver(machine.engine.home, stub=1)
    machine.env["LD_LIBRARY_PATH"] += "::."
    machine.expect_usable()


@pytest.mark.parametrize("code", [803, 804])
def test_a_library_that_does_not_match_the_module(machine, code):
    machine.healthy(release="590.44.01", init=code)
    cuda = machine.expect_skipped(
        "driver_mismatch", "590.44.01) does not match the kernel module (release 580", "Reboot"
    )
    assert cuda["vendor_code"] == code
    machine.write(".dockerenv")
    machine.expect_skipped("driver_mismatch", f"({code})", "from the image")
    machine.write("etc/ld.so.conf.d/compat.conf", "/usr/local/cuda/compat")
    machine.driver("usr/local/cuda/compat", "590.44.01", init=code)
    machine.expect_skipped("driver_compat_library", "forward-compatibility", "cuda/compat out of")


def test_a_fabric_that_is_not_ready(machine):
    machine.healthy(init=802)
    machine.write("dev/nvidia-nvswitch0")
    machine.expect_skipped("fabric_not_ready", "NVSwitch", "nvidia-fabricmanager")


def test_the_causes_of_error_999(machine):
    machine.healthy(init=999)
    machine.expect_skipped("driver_error", "CUDA_ERROR_UNKNOWN (999)", "nvidia-smi")
    machine.write("sys/power/suspend_stats/success", "2")
    machine.expect_skipped("uvm_stale", "probably", "rmmod nvidia_uvm")
    machine.remove("sys/module/nvidia_uvm", "dev/nvidia-uvm")
    machine.expect_skipped("uvm_missing", "nvidia_uvm is not loaded", "modprobe nvidia_uvm")


def test_an_unknown_error_keeps_its_number(machine):
    machine.healthy(init=4321)
    assert machine.expect_skipped("driver_error", "CUDA error 4321")["vendor_code"] == 4321


@pytest.mark.parametrize("marker", [".dockerenv", "run/.containerenv"])
def test_a_container_without_the_card_or_the_library(machine, marker):
    machine.pci_device()
    machine.write(marker)
    machine.expect_skipped("container_without_gpu", "container", "--gpus all")
    machine.kernel_modules()
    machine.expect_skipped("driver_library_missing", "libcuda.so.1", "NVIDIA_DRIVER_CAPABILITIES")


def test_a_device_node_that_the_user_may_not_open(engine, build_folder):
    # Root opens anything, and another user may reach neither the build nor pytest's folders.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        for part in ("bin", "lib/engine", "share"):
            shutil.copytree(build_folder / part, folder / part)
        engine = type(engine)(folder / "home")
        engine.program = folder / "bin/engine"
        machine = Machine(engine, build_folder, folder / "root")
        machine.healthy(init=100)
        node = machine.root / "dev/nvidiactl"
        node.chmod(0)
        user = {}
        if os.geteuid() == 0:
            os.chown(node, 0, grp.getgrnam("video").gr_gid)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        machine.expect_skipped("device_permission", "/dev/nvidiactl", f"usermod -aG {node.group()}", **user)


@pytest.mark.parametrize(("marker", "remedy"), [(".dockerenv", "Restart the container"), ("plain", "Ask for the GPU")])
def test_a_control_group_that_has_lost_the_card(machine, marker, remedy):
    machine.healthy(init=100)
    machine.write(marker)
    machine.env["LD_PRELOAD"] = machine.fakes / "control_group.so"
    machine.env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    machine.expect_skipped("device_access_revoked", "/dev/nvidiactl", remedy)


def test_wsl(machine):
    machine.write("proc/sys/kernel/osrelease", WSL_KERNEL)
    machine.expect_skipped("no_device", "Windows", "Never install a driver inside WSL")
    machine.driver("usr/lib/wsl/lib")
    machine.nvrtc()
    machine.expect_usable()
    machine.driver(init=100)
    machine.write("etc/ld.so.conf.d/first.conf", f"/{SYSTEM_LIBRARIES}")
    machine.expect_skipped("wsl_driver_shadowed", SYSTEM_LIBRARIES, "/usr/lib/wsl/lib first")


@pytest.mark.parametrize(
    ("value", "code", "message"), [("", 100, "set but empty"), ("7", 100, "is '7'"), ("0,0", 101, "is '0,0'")]
)
def test_every_card_hidden(machine, value, code, message):
    machine.healthy(init=code)
    machine.env["CUDA_VISIBLE_DEVICES"] = value
    cuda = machine.expect_skipped("hidden_device", message, "Unset CUDA_VISIBLE_DEVICES")
    assert [(device["name"], device["pci_address"]) for device in cuda["devices"]] == [
        ("NVIDIA Card 0", "0000:0a:00.0")
    ]


@pytest.mark.parametrize("value", ["", "-1", "1", "1,0"])
def test_cards_stay_hidden_though_the_driver_fails(machine, value):
    machine.healthy(init=803)
    machine.env["CUDA_VISIBLE_DEVICES"] = value
    cuda = machine.expect_skipped("driver_mismatch", "does not match")
    assert [device["reason"] for device in cuda["devices"]] == ["hidden_device"]


@pytest.mark.parametrize(("value", "hidden"), [("1", 2), ("GPU-0a1b", 2), ("0,0", 2), ("1, 0", 0), (None, 0)])
def test_without_the_driver_a_list_that_leaves_out_one_card_may_hide_each(machine, value, hidden):
    machine.healthy(init=803)
    machine.pci_device(1)
    machine.env["CUDA_VISIBLE_DEVICES"] = value
    devices = machine.report()["devices"]
    assert [device["reason"] for device in devices] == ["hidden_device"] * hidden
    assert all("only the driver could tell which" in device["message"] for device in devices)


def test_a_hidden_card_is_listed_after_the_visible_one(machine):
    machine.healthy()
    machine.pci_device(1)
    machine.env["CUDA_VISIBLE_DEVICES"] = "0"
    devices = machine.expect_usable()["devices"]
    assert [(device["reason"], device["pci_address"]) for device in devices] == [
        (None, "0000:0a:00.0"),
        ("hidden_device", "0000:0b:00.0"),
    ]


def test_a_driver_that_lacks_functions(machine):
    machine.healthy(fake="old_driver", version=10010)
    machine.expect_skipped("driver_too_old", "CUDA 10.1; this backend needs CUDA 11.8", "520")
    machine.driver(fake="old_driver")
    machine.expect_skipped("driver_broken", "has no function cuInit")


def test_a_crash_is_put_down_to_its_call(machine):
    machine.healthy(crash=1)
    cuda = machine.report()
    assert cuda["selected"] == "cpu:0"
    assert "cuInit" in cuda["message"]


@pytest.mark.parametrize(
    ("behaviour", "reason", "message", "remedy"),
    [
        ({"context": 46, "mode": 3}, "device_busy", "exclusive mode", "nvidia-smi -c DEFAULT"),
        ({"context": 46}, "device_busy", "busy or unavailable", "virtual GPU"),
        ({"mode": 2}, "device_prohibited", "PROHIBITED", "nvidia-smi -c DEFAULT"),
        ({"context": 2}, "device_full", "too little free memory", "nvidia-smi"),
        ({"free_mebibytes": 40}, "device_full", "only 40 of 24576 MiB free", "nvidia-smi"),
        ({"context": 214}, "driver_error", "CUDA_ERROR_ECC_UNCORRECTABLE", "dmesg"),
    ],
)
def test_a_card_that_cannot_be_had(machine, behaviour, reason, message, remedy):
    machine.healthy(**behaviour)
    machine.expect_skipped(reason, message, remedy)


def test_a_full_card_gives_way_to_the_next(machine):
    machine.healthy(cards=2, context0=2)
    cuda = machine.report()
    assert [device["reason"] for device in cuda["devices"]] == ["device_full", None]
    assert machine.json(*SHORT_RUN)["device"] == "cuda:1"


def test_pascal_is_refused_before_anything_is_compiled(machine):
    machine.healthy(architecture=61)
    message = "cuda:0 NVIDIA Fake 61 is sm_61 (Pascal); this backend needs sm_70 or newer"
    machine.expect_skipped("card_too_old", message, "Use --backend vulkan.")
    assert message in machine(*SHORT_RUN, "--backend", "cuda", status=3).stderr
    assert set(machine.take_calls()) == {f"load libcuda.so.{RELEASE}"}


def test_naming_the_cpu_loads_no_gpu_library(machine):
    machine.healthy()
    machine(*SHORT_RUN, "--backend", "cpu")
    assert machine.take_calls() == []


def test_a_fault_in_a_kernel_ends_the_run_with_its_name(machine):
    machine.healthy(launch=700)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS (700)" in machine(*SHORT_RUN, status=1).stderr


@pytest.mark.parametrize(("tier", "kilobytes"), [(70, 96), (75, 64), (80, 99), (90, 227)])
def test_the_tier_caps_instructions_and_shared_memory_but_not_the_architecture(machine, tier, kilobytes):
    machine.healthy(architecture=90)
    option = ("--option", f"tier={tier}")
    capabilities = machine.expect_usable(*option)["devices"][0]["capabilities"]
    assert capabilities["block_shared_bytes"] == str(kilobytes * 1024)
    machine.take_calls()
    machine(*SHORT_RUN, *option)
    compilations = machine.take_calls("compile")
    assert compilations
    assert all(f"-DTIER={tier} " in line and "-arch=sm_90" in line for line in compilations)


@pytest.mark.parametrize("option", ["tier=86", "tier=", "nvrtc=/no/such/file", "driver=/"])
def test_a_bad_option_is_bad_input(machine, option):
    machine.healthy()
    name, value = option.split("=")
    error = machine(*SHORT_RUN, "--backend", "cuda", "--option", option, status=2).stderr
    assert f"{name} is " in error
    assert f"not '{value}'" in error
