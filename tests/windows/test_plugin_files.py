"""Finding, loading and probing plugins."""

import shutil

import pytest


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "greffons é").mkdir()
    return tmp_path / "greffons é"


def report_on(wine, folder, name, *arguments, **variables):
    search_path = f"C:\\;;{wine.path(folder)}"
    return wine.plugin(name, *arguments, env={"ENGINE_PLUGIN_PATH": search_path} | variables)


@pytest.mark.parametrize(
    ("fault", "reason", "words"),
    [
        ("none", "invalid_table", "greffons é\\faulty.dll returned no table"),
        ("crash", "probe_crashed", "an access violation (0xC0000005)"),
        ("illegal", "probe_crashed", "older processors"),
        ("abort", "probe_crashed", "a call of abort"),
        ("exit", "probe_exited", 'status 7 in its start-up code, after printing "fatal: no licence"'),
    ],
)
def test_a_faulty_plugin_is_only_skipped(wine, folder, fault, reason, words):
    shutil.copy(wine.helpers / "faulty.dll", folder)
    plugin = report_on(wine, folder, "faulty", FAULT=fault)
    assert plugin["reason"] == reason and words in plugin["message"] + plugin["remedy"], plugin


def test_a_hanging_probe_is_ended_with_what_it_started(wine, folder, tmp_path):
    shutil.copy(wine.helpers / "faulty.dll", folder)
    (tmp_path / "config.toml").write_text("probe_timeout = 4\n")
    descendant = f'"{wine.path(wine.helpers / "system_calls.exe")}" sleep'
    plugin = report_on(wine, folder, "faulty", "--config", "config.toml", FAULT="hang", DESCENDANT=descendant)
    assert plugin["reason"] == "probe_timeout"
    running = wine.start("wmic", "process", "get", "caption").communicate(timeout=600)[0].decode("utf-16")
    assert "wmic.exe" in running and "system_calls.exe" not in running and "engine-probe.exe" not in running


def test_a_plugins_library_is_taken_from_its_own_folder_alone(wine, folder, tmp_path):
    shutil.copy(wine.helpers / "needy.dll", folder)
    shutil.copy(wine.helpers / "libfake_dependency.dll", tmp_path)  # the working directory
    plugin = report_on(wine, folder, "needy")
    assert plugin["reason"] == "missing_dependency" and "needs libfake_dependency.dll" in plugin["message"]
    assert plugin["remedy"] == f"Put libfake_dependency.dll into {wine.path(folder / 'needy')}."

    (folder / "needy").mkdir()
    shutil.copy(wine.helpers / "libfake_dependency.dll", folder / "needy")
    assert report_on(wine, folder, "needy")["reason"] == "invalid_table"


def test_files_that_are_no_plugins_are_named_for_what_they_are(wine, folder):
    library = (wine.helpers / "faulty.dll").read_bytes()
    machine = int.from_bytes(library[60:64], "little") + 4
    files = {
        "text": (b"hello", "not_a_library"),
        "program": ((wine.helpers / "generate.exe").read_bytes(), "not_a_library"),
        "half": (library[:4096], "truncated"),
        "arm": (library[:machine] + b"\x64\xaa" + library[machine + 2 :], "wrong_architecture"),
        "other": ((wine.helpers / "libfake_dependency.dll").read_bytes(), "no_entry_point"),
    }
    for name, (content, _) in files.items():
        (folder / f"{name}.dll").write_bytes(content)
    plugins = wine.json("doctor", env={"ENGINE_PLUGIN_PATH": wine.path(folder)})["plugins"]
    reasons = {plugin["name"]: plugin["reason"] for plugin in plugins if plugin["name"] in files}
    assert reasons == {name: reason for name, (_, reason) in files.items()}


def test_an_option_reaches_the_probe_unchanged(wine):
    value = 'é "quoted\\" end\\'
    assert f"'{value}'" in wine("doctor", "--backend", "cpu", "--option", f"tier={value}", status=2).stderr
