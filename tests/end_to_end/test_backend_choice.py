"""Where plugins are found, which device wins, where options go, and what moves to the CPU."""

import pytest
from installation import GENERATE, installed_fixture, options  # noqa: F401


def devices(**by_plugin):
    """Each device is KIND/CARD/PRIORITY/STATE, with the kinds of the ABI: 1 integrated, 2 discrete, 3 software."""
    return options(**{plugin: f"devices={description}" for plugin, description in by_plugin.items()})


@pytest.fixture
def two_gpus(installed):
    installed.add("a")
    installed.add("b")
    return installed


def test_the_first_of_a_name_wins_in_the_order_of_the_folders(installed):
    folders = [installed.prefix / "variable", installed.prefix / "configured"]
    folders += [installed.home / ".local/share/engine/plugins", installed.plugins]
    paths = [str(installed.add("gpu", folder=folder)) for folder in folders]
    installed.configure(f'plugin_folders = ["{folders[1]}"]')
    report = installed.doctor(env={"ENGINE_PLUGIN_PATH": f"{folders[0]}:{folders[0]}/"})
    found = [plugin for plugin in report["plugins"] if plugin["name"] == "gpu"]
    assert [plugin["path"] for plugin in found] == paths
    assert [plugin["reason"] for plugin in found] == [None] + 3 * ["duplicate_name"]
    assert paths[0] in found[1]["message"]


def test_no_library_is_loaded_from_the_working_directory(engine):
    for name in ("libc.so.6", "libstdc++.so.6"):
        (engine.home / name).write_text("no library")
    plugins = engine.json("doctor", "--backend", "cpu", env={"LD_LIBRARY_PATH": None})["plugins"]
    assert [plugin["reason"] for plugin in plugins if plugin["name"] == "cpu"] == [None]


def test_the_working_directory_is_never_searched(installed):
    installed.add("stray", folder=installed.home)
    assert list(installed.doctor(env={"ENGINE_PLUGIN_PATH": "::"})["plugin"]) == ["cpu"]


@pytest.mark.parametrize(
    ("a", "b", "selected", "reasons"),
    [
        ("1/1/100/ok", "2/2/50/ok", "b:0", {}),
        ("2/1/50/ok", "2/2/100/ok", "b:0", {}),
        ("1/1/0/ok", "2/2/100/busy", "a:0", {"b:0": "busy"}),
        ("2/1/100/busy 2/2/100/ok", "1/3/50/ok", "a:1", {"a:0": "busy"}),
        ("2/1/50/ok", "2/1/100/ok", "b:0", {"a:0": "duplicate_device"}),
        ("2/11/100/ok", "2/11/50/ok 2/12/50/ok", "a:0", {"b:0": "duplicate_device"}),
        ("2/1/100/ok 2/1/100/ok", "2/2/50/ok", "a:0", {}),
        ("2/1/100/old", "2/1/50/ok", "b:0", {"a:0": "old"}),
        ("2/1/100/hidden", "2/1/50/ok", "cpu:0", {"a:0": "hidden", "b:0": "hidden_device"}),
        ("2/11/100/hidden", "2/11/50/ok 1/2/50/ok", "b:1", {"a:0": "hidden", "b:0": "hidden_device"}),
        ("3/1/100/ok", "2/2/50/busy", "cpu:0", {"a:0": "software_device", "b:0": "busy"}),
        ("77/1/100/ok", "77/2/100/ok", "cpu:0", {}),
    ],
)
def test_ranking(two_gpus, a, b, selected, reasons):
    report = two_gpus.doctor(*devices(a=a, b=b))
    assert report["selected"] == selected
    assert {id: device["reason"] for id, device in report["device"].items() if device["status"] != "ok"} == reasons


def test_a_software_device_runs_when_named(two_gpus):
    assert two_gpus.json(*GENERATE, "--backend", "a", *devices(a="3/1/50/ok"))["device"] == "a:0"


def test_a_named_device_beats_a_better_one(two_gpus):
    assert two_gpus.json(*GENERATE, "--device", "b:1", *devices(b="2/1/50/ok 1/2/50/ok"))["device"] == "b:1"


def test_a_plugin_is_opened_by_its_path(installed):
    installed.add("one", "one_op", folder=installed.home)
    installed.add("broken", "crash", folder=installed.home)
    assert installed.json("conformance", "one.so", "--filter", "linear/f16/100x512")["device"] == "one:0"
    assert "[probe_crashed]" in installed("conformance", "broken.so", status=3).stderr
    assert "does not exist" in installed("conformance", "absent.so", status=2).stderr


def test_naming_the_cpu_probes_nothing_else(installed):
    installed.add("gpu")
    trace = installed.home / "probed"
    installed(*GENERATE, "--backend", "cpu", *options(gpu=f"process_ids={trace}"))
    assert not trace.exists()
    installed(*GENERATE, *options(gpu=f"process_ids={trace}"))
    assert trace.exists()


def test_absent_hardware_is_said_calmly_and_a_fault_is_not(two_gpus):
    lines = two_gpus(*GENERATE, *options(a="fail=no_device", b="fail=stub")).stderr.splitlines()
    assert "skipped a: the driver says no" in lines
    assert "warning: skipped b [stub]: the driver says no. Mend it." in lines


def test_a_failure_to_open_falls_to_the_next_view_of_the_card(two_gpus):
    result = two_gpus(*GENERATE, "--json", *options(a="fail_open=busy"))
    assert "a:0 did not open, so b:0 is next [busy]: it will not open" in result.stderr
    assert '"b:0"' in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--backend", "a", "--option", "fail=stub"], 3, ["the backend a cannot start", "[stub]", "Mend it."]),
        (["--backend", "a", "--option", "fail_open=busy"], 3, ["a:0 [busy]"]),
        (["--backend", "tpu"], 3, ["'tpu'", "Plugins found: a, b, cpu", "lib/engine/plugins"]),
        (["--device", "a:4"], 3, ["no device a:4", "a:0 (Fake GPU)"]),
        (["--device", "a:0", *devices(a="2/1/9/busy 2/2/9/ok")], 3, ["a:0 [busy]"]),
        (["--device", "a"], 2, ["NAME:INDEX"]),
        (["--device", "a:0,a:0"], 2, ["a:0 is named twice"]),
        (["--device", "a:0,b:4"], 3, ["no device b:4"]),
        (["--device", "a:0,b:0", "--option", "b.fail_open=busy"], 3, ["b:0 [busy]"]),
        (["--device", "a:0", "--backend", "b"], 2, ["not one of the backend b"]),
        (["--option", "devises=1"], 2, ["'devises'", "nearest is 'devices'"]),
        (["--option", "cpu.teir=1"], 2, ["cpu has no option 'teir'", "nearest is 'tier'"]),
        (["--option", "b.devices=?"], 2, ["b refuses an option: devices is malformed"]),
        (["--option", "tier=portable"], 2, ["a refuses an option: no such tier"]),
        (["--option", "fail_open=invalid_option"], 2, ["a refuses an option"]),
        (["--backend", "cpu", "--option", "devices=1"], 2, ["'devices' is no option of cpu"]),
        (["--backend", "cpu", "--option", "tier=warp"], 2, ["warp"]),
    ],
)
def test_what_cannot_be_done_as_asked_is_an_error(two_gpus, arguments, status, words):
    result = two_gpus(*GENERATE, *arguments, status=status)
    assert all(word in result.stderr for word in words), result.stderr
    assert result.stdout == ""


def test_a_value_for_the_plugin_in_use_does_not_trouble_another(two_gpus):
    report = two_gpus.doctor("--option", "tier=portable", env={"ENGINE_BACKEND_ORDER": "cpu"})
    assert report["selected"] == "cpu:0"
    assert report["device"]["cpu:0"]["capabilities"]["tier"] == "portable"
    assert report["plugin"]["a"]["status"] == "ok"


def test_with_no_usable_backend_one_error_lists_every_reason(installed):
    (installed.plugins / "cpu.so").unlink()
    assert "no plugin was found" in installed(*GENERATE, status=3).stderr
    installed.add("a", "crash")
    installed.add("b", "abi_too_new")
    error = installed(*GENERATE, status=3).stderr.splitlines()
    assert [line.split(":")[0] for line in error] == ["error", "  a [probe_crashed]", "  b [abi_too_new]"]
    assert installed.doctor(status=3)["selected"] is None


def test_a_plugin_is_lent_threads_and_folders(two_gpus):
    log = two_gpus(*GENERATE, "-v").stderr
    assert f"with 1 threads, cache {two_gpus.home}/.cache/engine/a, data {two_gpus.home}/.local/share/engine" in log


@pytest.mark.parametrize(("op", "moved"), [("linear", "attention"), ("attention", "linear"), ("nothing", "embed")])
def test_declined_nodes_move_to_the_cpu_and_give_the_same_text(installed, op, moved):
    expected = installed.json(*GENERATE)["text"]
    installed.add("one", "one_op")
    result = installed(*GENERATE, "--option", f"op={op}")
    assert len(expected) > 24 and result.stdout.rstrip("\n") == expected.rstrip("\n")
    moves = [line for line in result.stderr.splitlines() if f"from one:0 to cpu:0: it has only {op}" in line]
    assert any(f" {moved} node" in line for line in moves)
    assert not any(f" {op} node" in line for line in moves)


@pytest.mark.parametrize(("op", "words"), [("linear", "declines embed"), ("all", "only the slow reference")])
def test_strict_refuses_moves_and_references(installed, op, words):
    installed.add("one", "one_op")
    assert words in installed(*GENERATE, "--strict", "--option", f"op={op}", status=1).stderr


def test_reference_ops_are_reported(installed):
    installed.add("one", "one_op")
    assert "one:0 runs these ops through their slow references: attention" in installed(*GENERATE).stderr


def test_a_move_needs_the_cpu_plugin(two_gpus):
    assert "disabled_plugins" in two_gpus(*GENERATE, status=3, env={"ENGINE_DISABLED_PLUGINS": "cpu"}).stderr
    (two_gpus.plugins / "cpu.so").unlink()
    assert "a:0 declines embed (it has no kernels), and the CPU cannot" in two_gpus(*GENERATE, status=3).stderr
