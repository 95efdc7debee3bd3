"""Whatever becomes of the Vulkan plugin's pipeline cache costs only time."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from installation import installed_fixture, without_root  # noqa: F401
from lavapipe import lavapipe_fixture, unprivileged_fixture  # noqa: F401


def folder_of(lavapipe):
    return lavapipe.home / ".cache/engine/vulkan"


def compute(lavapipe, **options):
    """Checks an op's results, and returns the log."""
    result = lavapipe("conformance", "--backend", "vulkan", "--strict", "--filter", "reshape", "-v", **options)
    assert "warning" not in result.stderr
    return result.stderr


def bytes_read(lavapipe):
    return int(re.search(r"read (\d+) bytes of pipeline cache", compute(lavapipe))[1])


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + bytes([data[-1] ^ 1])],
    ids=["emptied", "cut", "flipped"],
)
def test_a_damaged_cache_is_not_used_but_replaced(lavapipe, damage):
    assert bytes_read(lavapipe) == 0
    (cache,) = folder_of(lavapipe).iterdir()
    cache.write_bytes(damage(cache.read_bytes()))
    assert bytes_read(lavapipe) == 0
    assert bytes_read(lavapipe) > 0


def test_a_read_only_folder_is_left_alone(unprivileged):
    folder_of(unprivileged).mkdir(parents=True, mode=0o555)
    assert "cannot write" in compute(unprivileged, **without_root())
    assert list(folder_of(unprivileged).iterdir()) == []


def test_a_cache_that_cannot_be_replaced_leaves_no_partial_file(lavapipe):
    compute(lavapipe)
    (cache,) = folder_of(lavapipe).iterdir()
    cache.unlink()
    cache.mkdir()
    assert "cannot write" in compute(lavapipe)
    assert list(folder_of(lavapipe).iterdir()) == [cache]


def test_processes_that_share_the_cache_leave_one_whole_file(lavapipe):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(compute, [lavapipe] * 4))
    assert len(list(folder_of(lavapipe).iterdir())) == 1
    assert bytes_read(lavapipe) > 0
