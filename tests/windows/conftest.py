"""Fixtures for running the Windows build under Wine. scripts/check-windows makes that build and starts these tests."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE_FOLDER = Path(__file__).resolve().parents[2]
WINDOWS_FOLDER = SOURCE_FOLDER / "build" / "windows"
INSTALLED = Path(os.environ.get("ENGINE_WINDOWS_FOLDER", WINDOWS_FOLDER / "checked")).resolve()
WINE = "/usr/lib/wine/wine64"
WINE_SERVER = "/usr/lib/wine/wineserver64"


class Wine:
    """One Windows, with the product in a folder whose name no single code page can spell."""

    helpers = WINDOWS_FOLDER / "check" / "tests" / "windows"
    models = SOURCE_FOLDER / "tests" / "fixtures" / "models"

    def __init__(self, folder):
        self.system32 = folder / "prefix" / "drive_c" / "windows" / "system32"
        self.installed = folder / "Programme für 模型" / "engine"
        self.engine = self.installed / "bin" / "engine.exe"
        self.working_folder = folder
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(folder / "prefix"),
            "WINESERVER": WINE_SERVER,
            "WINEDEBUG": "-all",
            # A new Windows has no Vulkan loader. The others would offer downloads or write menus.
            "WINEDLLOVERRIDES": "vulkan-1,mscoree,mshtml,winemenubuilder.exe=",
        }

    @staticmethod
    def path(path):
        return "Z:" + str(path).replace("/", "\\")

    def start(self, program, *arguments, env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [self.path(word) if isinstance(word, Path) else str(word) for word in arguments]
        options = pipes | {"cwd": self.working_folder} | options
        return subprocess.Popen([WINE, program, *words], env=self.environment | (env or {}), **options)

    def run(self, program, *arguments, status=0, input=b"", **options):
        """A Path among the arguments is given in its Windows form. Checks the exit status unless that is None."""
        with self.start(program, *arguments, **options) as process:
            try:
                output, errors = process.communicate(input, timeout=600)
            finally:
                process.kill()
        assert status is None or process.returncode == status, f"exit status {process.returncode}:\n{errors.decode()}"
        return subprocess.CompletedProcess(arguments, process.returncode, output.decode(), errors.decode())

    def __call__(self, *arguments, **options):
        return self.run(self.engine, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def plugin(self, name, *arguments, **options):
        """What `doctor` says of it."""
        report = self.json("doctor", "--backend", name, *arguments, status=None, **options)
        return next(plugin for plugin in report["plugins"] if plugin["name"] == name)


@pytest.fixture(scope="session")
def windows(tmp_path_factory):
    wine = Wine(tmp_path_factory.mktemp("wine"))
    shutil.copytree(INSTALLED, wine.installed)
    wine.system32.parents[2].mkdir()
    # Wine's own processes stay between tests, and must not hold a test's pipes.
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([WINE_SERVER, "--persistent=600"], env=wine.environment, check=True, **quiet)
    try:
        assert wine.start("wineboot", "--init", **quiet).wait(timeout=900) == 0
        yield wine
    finally:
        subprocess.run([WINE_SERVER, "--kill"], env=wine.environment, check=False)
        subprocess.run([WINE_SERVER, "--wait"], env=wine.environment, check=False)
        shutil.rmtree(wine.environment["WINEPREFIX"])


@pytest.fixture
def wine(windows, tmp_path):
    windows.working_folder = tmp_path
    return windows


@pytest.fixture
def on_linux(tmp_path):
    """Gives the standard output of the same command in the build for Linux."""

    def run(*arguments):
        command = [SOURCE_FOLDER / "build" / "bin" / "engine", *map(str, arguments)]
        return subprocess.run(command, env={"HOME": str(tmp_path)}, input=b"", capture_output=True, check=True).stdout

    return run
