"""The Vulkan plugin's reasons, tiers and limits. scripts/check-vulkan runs the slower checks of its results."""

import itertools
import json
import re
import shutil

import pytest
from fake_nvidia import Machine
from installation import installed_fixture, without_root  # noqa: F401
from lavapipe import FAKES, TOOLS, lavapipe_fixture, unprivileged_fixture  # noqa: F401

GENERATE = ("run", "demo", "--raw", "-p", "It is a truth", "-n", 6, "--temperature", 0)
NAMED = ("--backend", "vulkan", "--strict")
BASE = ("--option", "vulkan.tier=base")
CARD = "NVIDIA GeForce GTX 1080 Ti"
NO_DEVICE, DRIVER_MISMATCH = 100, 803  # answers of cuInit


def add_card(lavapipe, vendor="0x1002", address="0000:03:00.0", node="renderD128"):
    lavapipe.write(f"sys/bus/pci/devices/{address}/vendor", vendor)
    lavapipe.write(f"sys/bus/pci/devices/{address}/class", "0x030000")
    lavapipe.write(f"sys/bus/pci/devices/{address}/drm/{node}/dev")


def expect_skipped(lavapipe, reason, message, remedy="", arguments=(), **options):
    """`doctor` gives the reason, and `run` repeats the message and goes on with the CPU."""
    vulkan = lavapipe.report(*arguments, **options)
    assert (vulkan["status"], vulkan["reason"], vulkan["selected"]) == ("skipped", reason, "cpu:0"), vulkan
    assert message in vulkan["message"]
    assert remedy in (vulkan["remedy"] or "")
    run = lavapipe(*GENERATE, *arguments, "--json", **options)
    assert json.loads(run.stdout)["device"] == "cpu:0"
    assert vulkan["message"] in run.stderr
    return vulkan


@pytest.fixture
def known_text(engine):
    return engine.json(*GENERATE, "--backend", "cpu")["text"]


@pytest.fixture
def pascal(lavapipe, engine, build_folder):
    """One GTX 1080 Ti, which both plugins see."""
    machine = Machine(engine, build_folder, lavapipe.root)
    machine.healthy(architecture=61)
    lavapipe.env |= machine.env
    lavapipe.arguments += ["--option", f"cuda.system_root={lavapipe.root}"]
    lavapipe.disguise()
    return lavapipe


@pytest.mark.parametrize("tier", ["base", "integer_dot"])
def test_a_card_that_cuda_refuses_runs_here(pascal, known_text, tier):
    result = pascal(*GENERATE, "--json", *(BASE if tier == "base" else ()), "-v")
    assert "is sm_61 (Pascal); this backend needs sm_70 or newer" in result.stderr
    assert f"vulkan: tier: {tier}\n" in result.stderr
    answer = json.loads(result.stdout)
    assert (answer["device"], answer["text"]) == ("vulkan:0", known_text)


@pytest.mark.parametrize(
    ("fault", "message"), [("no_addresses", "bufferDeviceAddress"), ("no_device", "INITIALIZATION")]
)
def test_with_both_failing_both_reasons_are_given_and_the_cpu_runs(pascal, fault, message):
    pascal.disguise(fault)
    result = pascal(*GENERATE, "--json")
    assert "sm_61 (Pascal)" in result.stderr
    assert message in result.stderr
    assert json.loads(result.stdout)["device"] == "cpu:0"


@pytest.mark.parametrize(("visible", "failure"), [("", NO_DEVICE), ("1", DRIVER_MISMATCH)])
def test_a_card_hidden_from_cuda_does_not_come_back(pascal, engine, build_folder, visible, failure):
    Machine(engine, build_folder, pascal.root).driver(init=failure)
    pascal.env["CUDA_VISIBLE_DEVICES"] = visible
    expect_skipped(pascal, "hidden_device", f"{CARD} was hidden from cuda", "--device vulkan:0")


@pytest.mark.parametrize(("visible", "warned"), [("", True), ("1", True), ("0", False), (None, False)])
def test_a_card_that_may_be_hidden_is_announced_when_vulkan_is_named(pascal, visible, warned):
    pascal.env["CUDA_VISIBLE_DEVICES"] = visible
    messages = pascal(*GENERATE, *NAMED, *BASE).stderr
    assert (f"which Vulkan does not follow; running on {CARD}" in messages) == warned


def test_a_card_shown_to_a_failing_cuda_is_chosen(pascal, engine, build_folder):
    Machine(engine, build_folder, pascal.root).driver(init=DRIVER_MISMATCH)
    pascal.env["CUDA_VISIBLE_DEVICES"] = "0"
    assert pascal.report()["selected"] == "vulkan:0"


def test_a_card_that_cuda_runs_counts_once(pascal, engine, build_folder):
    Machine(engine, build_folder, pascal.root).driver()
    vulkan = pascal.report()
    assert (vulkan["selected"], vulkan["devices"][0]["reason"]) == ("cuda:0", "duplicate_device")


@pytest.mark.parametrize(("fault", "reasons"), [("two_drivers", [None, "duplicate_device"]), (None, [None, None])])
def test_two_devices_are_one_card_only_if_their_drivers_differ(lavapipe, fault, reasons):
    library = json.loads(lavapipe.driver.read_text())["ICD"]["library_path"]
    lavapipe.env["VK_DRIVER_FILES"] = f"{lavapipe.driver}:{lavapipe.driver_manifest('second.json', library)}"
    lavapipe.disguise(fault)
    assert [device["reason"] for device in lavapipe.report()["devices"]] == reasons


def test_doctor_names_the_tier_and_what_held_it_back(lavapipe):
    def capabilities(*arguments):
        return lavapipe.report(*arguments)["devices"][0]["capabilities"]

    lavapipe.disguise()
    assert capabilities()["tier"] == "integer_dot"
    assert "missing shaderFloat16, missing VK_KHR_cooperative_matrix" in capabilities()["no_cooperative_matrix"]
    assert capabilities(*BASE)["no_integer_dot"] == "capped by the option tier"
    lavapipe.disguise("slow_dot")
    assert capabilities()["tier"] == "base"
    assert capabilities()["no_integer_dot"] == "missing integerDotProduct4x8BitPackedSignedAccelerated"


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ("amdvlk", "AMD's own"),
        ("amd_proprietary", "AMD's own"),
        ("intel_xe", "before Xe2"),
        ("radv", None),
        ("intel_xe2", None),
    ],
)
def test_doubtful_matrices_are_used_only_when_asked_for(lavapipe, card, cause):
    if not TOOLS.exists():
        pytest.skip(f"cooperative matrices need the lavapipe in {TOOLS}, which scripts/check-vulkan installs")
    lavapipe.set_subgroup_size(8)
    lavapipe.disguise(card)
    capabilities = lavapipe.report()["devices"][0]["capabilities"]
    if cause:
        assert capabilities["tier"] == "integer_dot"
        assert cause in capabilities["no_cooperative_matrix"]
        capabilities = lavapipe.report("--option", "vulkan.tier=cooperative_matrix")["devices"][0]["capabilities"]
    assert capabilities["tier"] == "cooperative_matrix"


@pytest.mark.parametrize(("card", "lanes"), [("radv", 32), ("radv_gcn", 64), ("intel_xe", 16), ("intel_xe2", 16)])
def test_the_subgroup_size_is_chosen_among_those_offered(lavapipe, card, lanes):
    lavapipe.disguise(card)
    assert lavapipe.report()["devices"][0]["capabilities"]["subgroup_size"] == str(lanes)


@pytest.mark.parametrize(("fault", "absent"), [(None, ["0000:03:00.0"]), ("no_bus_info", [])])
def test_an_absent_card_is_told_from_a_working_one_of_its_vendor_by_address(lavapipe, fault, absent):
    add_card(lavapipe, "0x10de")
    add_card(lavapipe, "0x10de", "0000:0a:00.0", "renderD129")
    lavapipe.disguise(fault)
    working, *others = lavapipe.report()["devices"]
    assert (working["name"], working["reason"]) == (CARD, None)
    assert [(device["pci_address"], device["reason"]) for device in others] == [(each, "no_driver") for each in absent]


def test_a_software_device_is_not_chosen(lavapipe):
    vulkan = expect_skipped(lavapipe, "software_device", "llvmpipe", "--device vulkan:0")
    assert "libvulkan.so" in vulkan["libraries"][0]["path"]


def test_a_software_device_does_not_stand_in_for_a_broken_card(lavapipe):
    add_card(lavapipe)
    assert "no Vulkan driver was found for the AMD GPU" in lavapipe(*GENERATE, *NAMED, status=3).stderr
    assert lavapipe.report("--device", "vulkan:0")["selected"] == "vulkan:0"


def test_no_loader_matters_only_with_a_gpu(lavapipe):
    absent = ("--option", "vulkan.loader=/nowhere/libvulkan.so.1")
    expect_skipped(lavapipe, "no_device", "this machine has no GPU", arguments=absent)
    add_card(lavapipe)
    expect_skipped(lavapipe, "no_loader", "/nowhere/libvulkan.so.1 was not found", "libvulkan1", absent)


@pytest.mark.parametrize("software_installed", [False, True])
def test_no_driver(lavapipe, software_installed):
    if not software_installed:
        lavapipe.env["VK_DRIVER_FILES"] = lavapipe.root / "absent.json"
        expect_skipped(lavapipe, "no_device", "this machine has no GPU")
    add_card(lavapipe)
    expect_skipped(lavapipe, "no_driver", "the AMD GPU at 0000:03:00.0", "mesa-vulkan-drivers")


def test_a_driver_that_cannot_start(lavapipe):
    add_card(lavapipe, "0x10de")
    lavapipe.env["VK_DRIVER_FILES"] = lavapipe.driver_manifest("nvidia_icd.json", "libGLX_absent.so.0")
    vulkan = expect_skipped(lavapipe, "driver_failed", "nvidia_icd.json did not start", "NVIDIA_DRIVER_CAPABILITIES")
    assert "libGLX_absent.so.0" in vulkan["message"]


def test_a_crashing_driver_is_named(lavapipe):
    lavapipe.env["VK_DRIVER_FILES"] = f"{lavapipe.driver}:{lavapipe.driver_manifest('bad.json', FAKES / 'disguise.so')}"
    assert "SIGSEGV" in expect_skipped(lavapipe, "probe_crashed", "bad.json")["message"]


def test_a_crashing_layer_is_named(lavapipe):
    lavapipe.disguise("crash")
    assert "SIGSEGV" in expect_skipped(lavapipe, "probe_crashed", "disguise.so")["message"]


def test_no_permission_on_the_render_node(unprivileged):
    add_card(unprivileged)
    unprivileged.write("dev/dri/renderD128").chmod(0)
    expect_skipped(unprivileged, "permission_denied", "may not open /dev/dri/renderD128", "group", **without_root())


@pytest.mark.parametrize(("node", "address"), [("dri/renderD128", "0000:03:00.0"), ("nvidiactl", "0000:04:00.0")])
def test_a_denied_node_is_blamed_for_its_own_card_alone(unprivileged, node, address):
    add_card(unprivileged)
    add_card(unprivileged, "0x10de", "0000:04:00.0", "renderD129")
    unprivileged.write(f"dev/{node}").chmod(0)
    devices = unprivileged.report(**without_root())["devices"]
    cards = {device["pci_address"]: device for device in devices if device["kind"] != "software"}
    denied = cards.pop(address)
    assert denied["reason"] == "permission_denied"
    assert f"may not open /dev/{node}" in denied["message"]
    assert [card["reason"] for card in cards.values()] == ["no_driver"]


@pytest.mark.parametrize(
    ("fault", "reason", "message"),
    [
        ("old_version", "version_too_old", f"{CARD} offers Vulkan 1.1.0, and 1.2 is needed"),
        ("no_addresses", "missing_feature", f"{CARD} is missing bufferDeviceAddress"),
    ],
)
def test_a_card_that_lacks_something(lavapipe, fault, reason, message):
    lavapipe.disguise(fault)
    expect_skipped(lavapipe, reason, message, "driver")
    assert message in lavapipe(*GENERATE, *NAMED, status=3).stderr


def test_a_build_without_the_tools_says_so(installed):
    if not (FAKES / "not_built.so").exists():
        pytest.skip("the vulkan plugin is switched off in this build")
    shutil.copy(FAKES / "not_built.so", installed.plugins / "vulkan.so")
    vulkan = installed.doctor()["plugin"]["vulkan"]
    assert (vulkan["reason"], vulkan["message"]) == ("not_built", "this plugin was not built, for want of glslc")


@pytest.mark.parametrize("option", ["tier=fastest", "submission_work=0", "submission_work=1x"])
def test_a_bad_option_is_refused(lavapipe, option):
    assert f"not '{option.split('=')[1]}'" in lavapipe(*GENERATE, *NAMED, "--option", option, status=2).stderr


def test_a_lost_device_is_an_error(lavapipe):
    lavapipe.disguise("lost")
    assert "the GPU was lost while running a step" in lavapipe(*GENERATE, *NAMED, *BASE, status=1).stderr


def test_each_allocation_that_fails_is_an_error_that_names_its_purpose(lavapipe):
    lavapipe.disguise()
    purposes = set()
    for granted in itertools.count():
        lavapipe.env["DISGUISE_ALLOCATIONS"] = granted
        result = lavapipe(*GENERATE, *NAMED, *BASE, status=None)
        if result.returncode == 0:
            break
        assert result.returncode == 1
        assert "smaller --context or model" in result.stderr
        purposes |= set(re.findall(r"memory ran out while allocating \d+ MiB for (.*) \(VK_ERROR_OUT", result.stderr))
    assert purposes == {
        "the weights",
        "uploading weights",
        "scratch space",
        "the KV cache",
        "a step's inputs and outputs",
    }


def test_small_limits_on_workgroups_and_allocations_are_kept(lavapipe, known_text):
    lavapipe.disguise("small_limits")
    assert lavapipe.json(*GENERATE, *NAMED, *BASE, "--context", 32)["text"] == known_text
    assert "in one piece" in lavapipe(*GENERATE, *NAMED, *BASE, "--context", 512, status=None).stderr


def test_a_weight_beyond_the_largest_buffer_is_declined(lavapipe):
    lavapipe.disguise("tiny_buffers")
    assert "is larger than the driver's largest buffer" in lavapipe(*GENERATE, *NAMED, status=1).stderr


def test_decode_reuses_its_commands_and_long_work_is_cut(lavapipe, known_text):
    def count_calls(*arguments):
        lavapipe.calls.unlink(missing_ok=True)
        assert lavapipe.json(*GENERATE[:-3], 14, *GENERATE[-2:], *NAMED, *BASE, *arguments)["text"].startswith(
            known_text
        )
        calls = lavapipe.calls.read_text().split()
        return calls.count("record"), calls.count("submit")

    lavapipe.disguise()
    recordings, submissions = count_calls()
    assert recordings <= 4
    assert submissions in (14, 15)
    assert count_calls("--option", "submission_work=2")[1] > 5 * submissions


def test_the_validation_layers_are_listening(lavapipe):
    lavapipe.disguise("few_push_constants")
    with pytest.raises(AssertionError, match="VUID-VkPushConstantRange"):
        lavapipe.conform("reshape")


def test_a_product_conforms_on_the_highest_tier(lavapipe):
    lavapipe.conform("linear/q6_k/100")
