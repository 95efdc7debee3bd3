"""The configuration file, the environment and their precedence."""

import pytest
from installation import GENERATE, installed_fixture, without_root  # noqa: F401


def test_flags_beat_the_environment_which_beats_the_file(installed):
    def threads(*arguments, **how):
        report = installed.doctor(*arguments, **how)
        return report["device"]["cpu:0"]["capabilities"]["threads"], report["settings"]["threads"]["source"]

    assert threads()[1] == "default"
    path = installed.configure("format = 1\nthreads = 3\n")
    assert threads() == ("3", f"{path}:2")
    assert threads(env={"ENGINE_THREADS": 5}) == ("5", "ENGINE_THREADS")
    assert threads("--threads", 7, env={"ENGINE_THREADS": 5}) == ("7", "--threads")


def test_a_named_file_replaces_the_usual_one_and_must_exist(installed):
    installed.configure("nonsense")
    (installed.home / "other.toml").write_text("threads = 3")
    assert installed.doctor(env={"ENGINE_CONFIG": "other.toml"})["config_file"] == "other.toml"
    assert installed.doctor("--config", "other.toml", env={"ENGINE_CONFIG": "absent"})["config_file"] == "other.toml"
    assert "absent.toml: No such file" in installed("doctor", "--config", "absent.toml", status=2).stderr


def test_order_and_disabling_steer_the_choice_and_naming_beats_both(installed):
    installed.add("gpu")
    installed.configure('backend_order = ["cpu", "gpu"]')
    assert installed.doctor()["selected"] == "cpu:0"
    assert installed.doctor(env={"ENGINE_BACKEND_ORDER": "gpu,cpu"})["selected"] == "gpu:0"
    installed.configure('disabled_plugins = ["gpu"]')
    assert installed.doctor()["plugin"]["gpu"]["reason"] == "disabled"
    assert installed.doctor("--backend", "gpu")["selected"] == "gpu:0"
    installed.configure('backend = "cpu"')
    assert installed.doctor()["selected"] == "cpu:0"
    assert installed.doctor("--backend", "auto")["selected"] == "gpu:0"
    assert installed.doctor("--device", "gpu:0")["selected"] == "gpu:0"


def test_a_misspelt_plugin_is_warned_of(installed):
    installed.configure('disabled_plugins = ["cpv"]')
    assert "'cpv', which was not found. The nearest is 'cpu'" in installed("doctor").stderr


@pytest.mark.parametrize("key", ["tier", "cpu.tier"])
def test_an_option_flag_beats_the_file(installed, key):
    installed.configure('options.cpu.tier = "warp"')
    assert installed.doctor("--option", f"{key}=portable")["device"]["cpu:0"]["capabilities"]["tier"] == "portable"


@pytest.mark.parametrize("target", ["demo", "../../../share/engine/demo.gguf", "~/../share/engine/demo.gguf"])
def test_an_alias_names_a_model_from_any_working_directory(installed, target):
    installed.configure(f'[aliases]\ntoy = "{target}"')
    assert installed.doctor("toy", cwd="/")["model"]["supported"]


def test_sampling_defaults_apply_unless_a_flag_is_given(installed):
    drawn = ("run", "demo", "--raw", "-p", "Once upon a time", "-n", 24, "--seed", 1, "--threads", 1)
    greedy = installed.json(*GENERATE)["text"]
    installed.configure("[sampling]\ntemperature = 5\ntop_k = 1")
    assert installed.json(*drawn)["text"] == greedy
    assert installed.json(*drawn, "--top-k", 50)["text"] != greedy


def test_the_log_level_yields_to_a_flag(installed):
    installed.add("broken", "crash")
    installed.configure('log_level = "error"')
    assert "skipped broken" not in installed(*GENERATE).stderr
    assert "skipped broken" in installed(*GENERATE, "-v").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nbackend_ordr = []", ":2: there is no setting 'backend_ordr'. The nearest is 'backend_order'."),
        ("[sampling]\ntemp = 1", ":2: there is no setting 'sampling.temp'. The nearest is 'sampling.temperature'."),
        ("temperature = 1", "The nearest is 'sampling.temperature'."),
        ("[alias]", "The nearest is 'aliases'."),
        ("[sampling]\nthreads = 2", ":2: threads belongs above"),
        ("[options.cpu]\nteir = 1", ":2: the plugin cpu has no option 'teir'. The nearest is 'tier'"),
        ("[options.cpu]\ntier = [1]", ":2: options.cpu.tier must be a text, a number"),
        ("[options]\ntier = 1", ":2: options.tier must be a table"),
        ('threads = "4"', ':1: threads must be a whole number from 1 to 4096, not "4"'),
        ("threads = 1.5", "must be a whole number"),
        ("probe_timeout = nan", "must be a number"),
        ("sampling.top_p = 90", "from 0 to 1, not 90"),
        ('backend_order = "cpu"', "must be a list"),
        ("disabled_plugins = [1]", "each of disabled_plugins must be a text"),
        ('log_level = "loud"', "one of debug, info, warning, error, off"),
        ("a = 1\nformat = 2", ":2: this file is in format 2, and this engine reads format 1"),
        ("\n\nbackend = cpu", ":3: this is not valid TOML"),
        ("[[", "not valid TOML"),
        pytest.param("a." * 16000 + "a = 1", "no setting 'a'", id="deep"),
        pytest.param("#" * 40000, "larger than 32", id="large"),
        pytest.param("threads = 1".encode("utf-32"), "save it as UTF-8", id="utf-32"),
    ],
)
def test_a_mistake_gives_file_line_and_help(installed, text, message):
    path = installed.configure(text)
    error = installed("doctor", status=2).stderr
    assert str(path) in error and message in error


def test_a_bad_variable_is_named(installed):
    error = installed("doctor", env={"ENGINE_PROBE_TIMEOUT": "5s"}, status=2).stderr
    assert 'ENGINE_PROBE_TIMEOUT: probe_timeout must be a number from 0.1 to 3600, not "5s"' in error


def test_a_forbidden_file_is_not_ignored(installed):
    installed.configure("").chmod(0)
    assert "Permission denied" in installed("doctor", status=2, **without_root()).stderr
