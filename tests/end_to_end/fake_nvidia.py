"""A made-up machine for the real CUDA plugin: a system tree, and the libraries of tests/plugins/cuda/fakes in it."""

import os
import shutil
from pathlib import Path

import pytest

SYSTEM_LIBRARIES = "usr/lib/x86_64-linux-gnu"
RELEASE = "580.65.06"
ARCHITECTURES = {
    11020: "50 60 61 70 75 80 86",
    11080: "50 60 61 70 75 80 86 87 89 90",
    12040: "50 60 61 70 75 80 86 87 89 90",
    12080: "50 60 61 70 75 80 86 87 89 90 100 101 120",
    12090: "50 60 61 70 75 80 86 87 89 90 100 101 103 120 121",
}
LATER_ARCHITECTURES = "75 80 86 87 88 89 90 100 103 110 120 121"
SHORT_RUN = ("run", "demo", "--raw", "-p", "Once", "-n", 2)


def loader_path_without_nvidia():
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    stems = ("libcuda", "libnvrtc", "libcublas", "libcurand")
    return ":".join(f for f in folders if f and not any(any(Path(f).glob(f"{stem}.so*")) for stem in stems))


class Machine:
    """It starts empty. `healthy` installs everything, and the other methods add or replace one part each."""

    def __init__(self, engine, build_folder, root):
        self.fakes = build_folder / "tests/plugins/cuda"
        if not (self.fakes / "driver.so").exists():
            pytest.skip("the cuda plugin or its fake libraries are not in this build")
        self.engine = engine
        self.root = root
        self.log = engine.home / "calls.log"
        self.cache = engine.home / ".cache/engine/cuda"
        config = self.write("config.toml", 'disabled_plugins = ["vulkan"]')
        self.arguments = ["--config", config, "--option", f"cuda.system_root={root}"]
        self.env = dict.fromkeys(
            ("CUDA_VISIBLE_DEVICES", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV", "PYTHONPATH")
        )
        self.env.update(LD_LIBRARY_PATH=loader_path_without_nvidia(), FAKE_CUDA_LOG=self.log)

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
        return path

    def remove(self, *patterns):
        for path in [path for pattern in patterns for path in self.root.glob(pattern)]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def library(self, fake, folder, name, **behaviour):
        path = self.root / folder / name
        self.write(path.with_name("." + name), "\n".join(f"{key}={value}" for key, value in behaviour.items()))
        path.unlink(missing_ok=True)
        shutil.copy(self.fakes / f"{fake}.so", path)
        return path

    def pci_device(self, index=0, driver="nvidia", vendor="0x10de", kind="0x030000"):
        address = f"0000:{10 + index:02x}:00.0"
        link = self.write(f"sys/bus/pci/devices/{address}/vendor", vendor).with_name("driver")
        self.write(link.with_name("class"), kind)
        if driver:
            link.symlink_to(f"../../drivers/{driver}")
        if driver == "nvidia":
            self.write(f"proc/driver/nvidia/gpus/{address}/information", f"Model: \t\t NVIDIA Card {index}\nIRQ: 1")

    def kernel_modules(self):
        self.write("sys/module/nvidia/version", RELEASE)
        for name in ("sys/module/nvidia_uvm/refcnt", "dev/nvidiactl", "dev/nvidia-uvm"):
            self.write(name)

    def driver(self, folder=SYSTEM_LIBRARIES, release=RELEASE, fake="driver", **behaviour):
        link = self.library(fake, folder, f"libcuda.so.{release}", **behaviour).with_name("libcuda.so.1")
        link.unlink(missing_ok=True)
        link.symlink_to(f"libcuda.so.{release}")
        return link

    def nvrtc(self, version=13000, folder=SYSTEM_LIBRARIES, **behaviour):
        behaviour = {"architectures": ARCHITECTURES.get(version, LATER_ARCHITECTURES)} | behaviour
        return self.library("nvrtc", folder, f"libnvrtc.so.{version // 1000}", version=version, **behaviour)

    def cublas(self, version=13000, folder=SYSTEM_LIBRARIES, **behaviour):
        return self.library("math", folder, f"libcublas.so.{version // 1000}", version=version, **behaviour)

    def curand(self, version=10400):
        return self.library("math", SYSTEM_LIBRARIES, "libcurand.so.10", version=version)

    def healthy(self, without=(), **driver_behaviour):
        self.pci_device()
        self.kernel_modules()
        self.driver(**driver_behaviour)
        for part in {"nvrtc", "cublas", "curand"} - set(without):
            getattr(self, part)()

    def __call__(self, *arguments, **options):
        return self.engine(*arguments, *self.arguments, env=self.env, **options)

    def json(self, *arguments, **options):
        return self.engine.json(*arguments, *self.arguments, env=self.env, **options)

    def report(self, *arguments, **options):
        """The CUDA plugin's part of `doctor`."""
        report = self.json("doctor", *arguments, **options)
        (cuda,) = (plugin for plugin in report["plugins"] if plugin["name"] == "cuda")
        return cuda | {"selected": report["selected"]}

    def expect_skipped(self, reason, message, remedy="", **options):
        """`doctor` gives the reason, and `run` repeats the message and goes on with the CPU."""
        cuda = self.report(**options)
        assert (cuda["status"], cuda["reason"], cuda["selected"]) == ("skipped", reason, "cpu:0"), cuda
        assert message in cuda["message"]
        assert remedy in (cuda["remedy"] or "")
        run = self(*SHORT_RUN, "--json", **options)
        assert '"cpu:0"' in run.stdout
        assert cuda["message"] in run.stderr
        return cuda

    def expect_usable(self, *arguments):
        cuda = self.report(*arguments)
        assert (cuda["status"], cuda["selected"]) == ("ok", "cuda:0"), cuda
        return cuda

    def take_calls(self, start=""):
        """What the fake libraries have recorded since the last time."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return [line for line in lines if line.startswith(start)]
