"""The report of `engine doctor`, its self-test and its check of a model."""

import os
import pty

from installation import installed_fixture, options  # noqa: F401


def test_the_json_describes_a_plugin_and_its_device(installed):
    path = installed.add("gpu")
    report = installed.doctor()
    plugin = report["plugin"]["gpu"]
    assert (plugin["path"], plugin["version"], plugin["abi_version"]) == (str(path), "9.8.7", report["abi_version"])
    assert plugin["libraries"] == [{"name": "driver", "path": "/lib/libfake.so", "version": "1.2"}]
    expected = {"name": "Fake GPU", "status": "ok", "reason": None, "kind": "discrete_gpu"}
    expected |= {"pci_address": "0000:01:00.0", "uuid": "01000000-0000-0000-0000-000000000000"}
    assert expected.items() <= report["device"]["gpu:0"].items()


def test_the_text_gives_reason_remedy_and_what_was_found_before_the_failure(installed):
    installed.add("gpu")
    text = installed("doctor", *options(gpu="fail=stub")).stdout
    for words in ("gpu  skipped [stub]", "the driver says no", "Mend it.", "/lib/libfake.so (1.2)", "Selected  cpu:0"):
        assert words in text
    assert "\x1b" not in text


def test_a_terminal_gets_colours(installed):
    screen, terminal = pty.openpty()
    installed("doctor", stdout=terminal, env={"TERM": "xterm"})
    assert b"\x1b[32mok" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_the_self_test_passes_and_measures_the_cpu(installed):
    test = installed.doctor("--self-test")["device"]["cpu:0"]["self_test"]
    assert test["passed"] > 0 and test["failed"] == 0
    assert test["bandwidth_gigabytes_per_second"] > 0


def test_the_self_test_catches_wrong_results(installed):
    installed.add("one", "one_op")
    arguments = ["--backend", "one", "--option", "op=linear", "--option", "wrong=1"]
    test = installed.doctor("--self-test", *arguments, status=1)["device"]["one:0"]["self_test"]
    assert test["failed"] > 0 and "linear" in test["failures"][0]["case"]


def test_the_self_test_finds_a_device_that_does_not_open(installed):
    installed.add("gpu")
    report = installed.doctor("--self-test", "--backend", "gpu", *options(gpu="fail_open=busy"), status=3)
    assert report["device"]["gpu:0"]["reason"] == "busy"


def test_a_supported_model_gets_its_placement_and_context(installed):
    installed.add("one", "one_op")
    model = installed.doctor("demo", "--option", "op=linear")["model"]
    assert model["supported"] and model["checks"]["architecture"]["detail"] == "llama"
    assert "f16" in model["checks"]["encodings"]["detail"]
    assert (model["device"], model["largest_context"]) == ("one:0", 1024)
    assert {"op": "embed", "nodes": 1, "device": "cpu:0", "message": "it has only linear"} in model["moves"]


def test_each_unsupported_part_of_a_model_is_named(installed):
    demo = (installed.prefix / "share/engine/demo.gguf").read_bytes()
    path = installed.home / "other.gguf"
    path.write_bytes(demo.replace(b"llama", b"mamba", 1).replace(b"endfor", b"endfoo", 1))
    checks = installed.doctor(path, status=2)["model"]["checks"]
    supported = {name: check["supported"] for name, check in checks.items()}
    assert supported == {"architecture": False, "encodings": True, "tokenizer": True, "template": False}
    assert "mamba" in checks["architecture"]["detail"]
