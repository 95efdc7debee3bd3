"""Mesa's software GPU under the validation layers, alone or disguised by tests/plugins/vulkan/disguise.c."""

import json
import re
import shutil
from pathlib import Path

import pytest
from conftest import BUILD_FOLDER

TOOLS = BUILD_FOLDER / "vulkan-tools"
SYSTEM = Path("/usr")
FAKES = BUILD_FOLDER / "tests/plugins/vulkan"
VALIDATION = "VK_LAYER_KHRONOS_validation"
SETTINGS = """\
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG
khronos_validation.report_flags = error,warn
"""


def find(pattern, package, prefixes=(TOOLS, SYSTEM)):
    """In the build's own tools, which are newer, or else in the system."""
    for prefix in prefixes:
        for path in prefix.glob(f"share/vulkan/{pattern}"):
            return path
    return pytest.skip(f"{package} is not installed")


class Lavapipe:
    """Runs the engine on a machine of its own, and fails if the validation layers have anything to say."""

    def __init__(self, engine, root):
        if not (FAKES / "disguise.so").exists():
            pytest.skip("the vulkan plugin is not in this build")
        self.engine = engine
        self.home = engine.home
        self.root = root
        self.driver = find("icd.d/lvp_icd*.json", "mesa-vulkan-drivers")
        self.calls = root / "calls.log"
        self.arguments = ["--option", f"vulkan.system_root={root}"]

        manifest = find("explicit_layer.d/VkLayer_khronos_validation.json", "vulkan-validationlayers")
        validation = json.loads(manifest.read_text())
        if manifest.is_relative_to(TOOLS):
            validation["layer"]["library_path"] = str(TOOLS / "lib" / validation["layer"]["library_path"])
        # Layers are stacked in the order of their folders, and validation has to see the disguise.
        layers = [
            self.write("upper/validation.json", validation),
            self.write("lower/disguise.json", self.disguise_manifest()),
        ]
        self.env = {name: None for name in engine.environment if name.startswith("VK_")} | {
            "VK_DRIVER_FILES": self.driver,
            "VK_LAYER_PATH": ":".join(str(layer.parent) for layer in layers),
            "VK_INSTANCE_LAYERS": VALIDATION,
            "VK_LAYER_SETTINGS_PATH": self.write("vk_layer_settings.txt", SETTINGS),
            "DISGUISE_LOG": self.calls,
            "NODEVICE_SELECT": 1,  # Mesa's implicit layer
        }
        if manifest.is_relative_to(TOOLS):
            self.env["LD_PRELOAD"] = TOOLS / "lib/libstdc++.so.6"  # which may be newer than the system's

    @staticmethod
    def disguise_manifest():
        layer = {"name": "VK_LAYER_ENGINE_disguise", "type": "GLOBAL", "library_path": str(FAKES / "disguise.so")}
        layer |= {"api_version": "1.3.0", "implementation_version": "1", "description": "A GTX 1080 Ti"}
        return {"file_format_version": "1.0.0", "layer": layer}

    def write(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def disguise(self, fault=None):
        self.env.update(VK_INSTANCE_LAYERS=f"{VALIDATION}:VK_LAYER_ENGINE_disguise", DISGUISE_FAULT=fault)

    def set_subgroup_size(self, lanes):
        self.env["LP_NATIVE_VECTOR_WIDTH"] = 32 * lanes
        if lanes == 16:  # at which the compiler of Mesa 26.2 overruns its stack, in lp_build_pack
            self.env["VK_DRIVER_FILES"] = find("icd.d/lvp_icd*.json", "mesa-vulkan-drivers", [SYSTEM])

    def driver_manifest(self, name, library):
        return self.write(
            name, {"file_format_version": "1.0.0", "ICD": {"library_path": str(library), "api_version": "1.3.0"}}
        )

    def __call__(self, *arguments, **options):
        result = self.engine(*arguments, *self.arguments, env=self.env, **options)
        output = result.stdout + result.stderr  # they print to standard output, which a probe passes on
        assert not re.search("Validation|VUID-", output), output
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def report(self, *arguments, **options):
        """The Vulkan plugin's part of `doctor`."""
        report = self.json("doctor", *arguments, **options)
        (vulkan,) = (plugin for plugin in report["plugins"] if plugin["name"] == "vulkan")
        return vulkan | {"selected": report["selected"]}

    def conform(self, cases, *arguments, **options):
        report = self.json(
            "conformance", "--backend", "vulkan", "--strict", "--filter", cases, *arguments, status=None, **options
        )
        assert report["failures"] == []
        assert report["passed"] > 0
        return report


@pytest.fixture(name="lavapipe")
def lavapipe_fixture(engine, tmp_path):
    return Lavapipe(engine, tmp_path / "machine")


@pytest.fixture(name="unprivileged")
def unprivileged_fixture(installed, build_folder):
    """For runs `without_root`, which cannot read the build folder."""
    lavapipe = Lavapipe(installed, installed.prefix / "machine")
    shutil.copy(build_folder / "lib/engine/plugins/vulkan.so", installed.plugins)
    lavapipe.env.update(VK_INSTANCE_LAYERS=None, LD_PRELOAD=None, MESA_SHADER_CACHE_DISABLE="true")
    return lavapipe
