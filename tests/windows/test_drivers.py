"""What the GPU plugins say of missing and unsuitable drivers. The cards exist only in Wine's registry."""

import shutil

import pytest

CARD_KEY = r"HKLM\System\CurrentControlSet\Enum\PCI\VEN_10DE&DEV_1B06"
LINUX_WORDS = ("sudo", "/dev", "apt", "Debian", "LD_LIBRARY_PATH", "python3", "libvulkan", "boost")


def expect(status, reason, *words):
    text = f"{status['message']} {status['remedy']}"
    assert status["reason"] == reason, text
    assert [word for word in words if word not in text] == [], text
    assert [word for word in LINUX_WORDS if word in text] == [], text


@pytest.fixture
def add_card(wine):
    def add(service):
        values = {
            "ClassGUID": ("REG_SZ", "{4d36e968-e325-11ce-bfc1-08002be10318}"),
            "CompatibleIDs": ("REG_MULTI_SZ", r"PCI\VEN_10DE&CC_030000\0PCI\CC_0300"),
            "Service": ("REG_SZ", service),
            "BusNumber": ("REG_DWORD", "1"),
        }
        for name, (kind, value) in values.items():
            wine.run("reg", "add", CARD_KEY + r"\1", "/f", "/v", name, "/t", kind, "/d", value)

    yield add
    wine.run("reg", "delete", CARD_KEY, "/f")


def put_fake(wine, name, target, **behaviour):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(wine.helpers / f"libfake_{name}.dll", target)
    target.with_name(f".{target.name}").write_text("".join(f"{key}={value}\n" for key, value in behaviour.items()))


@pytest.fixture
def install_driver(wine):
    yield lambda **behaviour: put_fake(wine, "driver", wine.system32 / "nvcuda.dll", **behaviour)
    (wine.system32 / "nvcuda.dll").unlink()


def test_doctor_explains_the_missing_drivers(wine):
    report = wine.json("doctor")
    plugins = {plugin["name"]: plugin for plugin in report["plugins"]}
    assert report["selected"] == "cpu:0" and sorted(plugins) == ["cpu", "cuda", "vulkan"]
    expect(plugins["cuda"], "no_device", "no NVIDIA card", "nvcuda.dll")
    expect(plugins["vulkan"], "no_device", "no GPU", "vulkan-1.dll was not found")
    text = wine("doctor", "-v")
    assert "nvcuda.dll" in text.stdout and "vulkan-1.dll" in text.stdout and "boost" not in text.stderr


def test_a_card_without_its_driver_is_told_where_to_get_one(wine, add_card):
    add_card("BasicDisplay")
    expect(wine.plugin("cuda"), "driver_missing", "NVIDIA card at 0000:", "nvidia.com")
    expect(wine.plugin("vulkan"), "no_loader", "vulkan-1.dll was not found", "GPU's driver")


def test_a_driver_without_its_library_is_to_be_installed_again(wine, add_card):
    add_card("nvlddmkm")
    expect(wine.plugin("cuda"), "driver_library_missing", "nvcuda.dll", "System32")


def test_a_pascal_card_is_refused(wine, install_driver):
    install_driver(architecture=61)
    refusal = "cuda:0 NVIDIA Fake 61 is sm_61 (Pascal); this backend needs sm_70 or newer"
    expect(wine.plugin("cuda"), "card_too_old", refusal, "--backend vulkan")
    arguments = ("run", "demo", "--raw", "-p", "Once", "-n", 1)
    assert refusal in wine(*arguments, "--backend", "cuda", status=3).stderr
    assert refusal in wine(*arguments).stderr


@pytest.mark.parametrize(("code", "reason"), [(803, "driver_mismatch"), (999, "driver_error")])
def test_a_driver_that_does_not_start_gets_advice_for_windows(wine, install_driver, code, reason):
    install_driver(init=code)
    expect(wine.plugin("cuda"), reason, "Windows")


def test_a_driver_in_the_working_directory_is_not_loaded(wine, tmp_path):
    put_fake(wine, "driver", tmp_path / "nvcuda.dll", architecture=61)
    expect(wine.plugin("cuda", env={"WINEPATH": "."}), "no_device")


def test_nvrtc_is_found_where_the_remedy_puts_it(wine, install_driver, tmp_path):
    install_driver()
    data = wine.json("doctor")["folders"][0].removesuffix(r"\plugins")
    target = data + r"\cuda\nvrtc-13"
    expect(wine.plugin("cuda"), "nvrtc_missing", f'python -m pip install --upgrade --no-deps --target "{target}"')

    packages = wine.system32.parents[1] / target.removeprefix("C:\\").replace("\\", "/")
    folder = packages / "nvidia/cu13/bin/x86_64"
    try:
        put_fake(wine, "nvrtc", folder / "nvrtc64_130_0.dll", architectures="75 80 86 90")
        put_fake(wine, "blas", folder / "cublas64_13.dll", version=13000)
        put_fake(wine, "blas_lt", folder / "cublasLt64_13.dll", version=13000)
        plugin = wine.plugin("cuda")
    finally:
        shutil.rmtree(packages)
    assert plugin["status"] == "ok", plugin
    found = {library["name"]: library["path"].rsplit("\\", 1)[1] for library in plugin["libraries"]}
    assert found == {"driver": "nvcuda.dll", "nvrtc": "nvrtc64_130_0.dll", "cublas": "cublas64_13.dll"}
