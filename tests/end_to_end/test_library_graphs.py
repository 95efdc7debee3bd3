"""Graphs of one's own, through the Python package, against NumPy on each backend."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD_FOLDER
from library import engine_llm, isolated_fixture, np  # noqa: F401

Graph, BadInputError = engine_llm.Graph, engine_llm.BadInputError
CPU = {"backend": "cpu", "threads": 1}


@pytest.fixture(scope="module", params=["cpu", "cuda", "vulkan"])
def backend(request, isolated):
    """Unlike a model, these graphs are small enough for a software GPU."""
    if not (BUILD_FOLDER / "lib" / "engine" / "plugins" / f"{request.param}.so").exists():
        pytest.skip(f"the {request.param} plugin is not in this build")
    survey = engine_llm.survey(backend=request.param)
    if not survey.selected and request.param != "cpu":
        pytest.skip(survey.backends[0].problem.message)
    return request.param


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def assert_close(found, expected):
    assert found.shape == expected.shape and found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def philox_uniform(seed, count):
    """From the definition in docs/ops.md."""
    block = np.arange((count + 3) // 4, dtype=np.uint64)
    low, shift = np.uint64(0xFFFFFFFF), np.uint64(32)
    words = [block // np.uint64(65536), 0 * block, block % np.uint64(65536), 0 * block]
    for turn in range(10):
        keys = [
            np.uint64((half + turn * step) % 2**32) for half, step in ((seed, 0x9E3779B9), (seed >> 32, 0xBB67AE85))
        ]
        first, second = words[0] * np.uint64(0xD2511F53), words[2] * np.uint64(0xCD9E8D57)
        words = [second >> shift ^ words[1] ^ keys[0], second & low, first >> shift ^ words[3] ^ keys[1], first & low]
    return np.stack(words, 1).ravel()[:count].astype(np.float32) * np.float32(2**-32) + np.float32(2**-33)


@pytest.mark.parametrize(("left", "right"), [((37, 70), (70, 45)), ((3, 5, 8), (3, 8, 2))])
def test_a_product_a_softmax_and_a_reduction_match_numpy(backend, left, right):
    graph = Graph()
    shares = graph.op("softmax", graph.input(left) @ graph.input(right))
    run = graph.compile(shares, graph.op("reduce", shares, reduction="maximum"), backend=backend, strict=True)
    assert run.device.startswith(f"{backend}:")
    for scale in (1, -0.25):
        a, b = noise(*left), scale * noise(*right)
        expected = softmax(a.astype(np.float64) @ b)
        for found, wanted in zip(run(a, b), (expected, expected.max(-1, keepdims=True)), strict=True):
            assert_close(found, wanted)


def test_random_gives_the_same_bits_on_every_backend(backend):
    graph = Graph()
    outputs = graph.op("random", shape=(1001, 301), seed=2**63 + 5), graph.op("random", shape=(7,))
    run = graph.compile(*outputs, backend=backend, strict=True)
    for _ in range(2):
        many, few = run()
        assert np.array_equal(many.ravel(), philox_uniform(2**63 + 5, 1001 * 301))
        assert np.array_equal(few, philox_uniform(299792458, 7))


def test_constants_stay_and_the_number_of_tokens_varies(backend):
    table, weight, scale = noise(50, 64), noise(32, 64).astype(np.float16), noise(32)
    graph = Graph()
    rows = graph.op("embed", graph.constant(table), graph.input(("tokens",), np.int32))
    y = graph.op("linear", rows, graph.constant(weight)) * graph.constant(scale)
    pooled, chosen = graph.op("pool", y), graph.op("select_rows", graph.op("unary", y, scale=2))
    assert (y.shape, pooled.shape, chosen.shape) == (("tokens", 32), ("sequences", 32), ("wanted", 32))
    run = graph.compile(pooled, chosen, backend=backend)
    del graph, rows, y, pooled, chosen

    for ids, sequences, wanted in (([4, 9, 49, 0, 7], [2, 3], [1, 4]), ([8], None, [])):
        expected = table[ids].astype(np.float64) @ weight.T * scale
        means, doubled = run(ids, sequences=sequences, wanted=wanted)
        assert_close(means, np.stack([part.mean(0) for part in np.split(expected, (sequences or [])[:-1])]))
        assert_close(doubled, 2 * expected[wanted])


def test_a_recurrent_op_starts_each_sequence_of_each_run_from_zeros():
    graph = Graph()
    with pytest.raises(BadInputError, match="causal_conv"):
        graph.op("causal_conv", x := graph.input(("tokens", 1)))
    run = graph.compile(graph.op("causal_conv", x, graph.constant([[10, 1]])), **CPU)
    for _ in range(2):
        assert run([[1], [2], [3], [4]], sequences=[3, 1])[0].ravel().tolist() == [1, 12, 23, 4]


def test_encoded_constants_and_ops_with_two_outputs():
    blocks = np.frombuffer(b"".join(np.float16(0.5).tobytes() + bytes([row] * 32) for row in (1, 3, 2)), np.uint8)
    graph = Graph()
    logits = graph.op("linear", graph.input((1, 32)), graph.constant(blocks, encoding="q8_0", shape=(3, 32)))
    ids, _ = graph.op_outputs("moe_route", logits, top_k=2)
    found = graph.compile(logits, ids, **CPU)(np.ones((1, 32)))
    assert (found[0].tolist(), found[1].tolist(), found[1].dtype) == ([[16, 48, 32]], [[1, 2]], np.int32)


def test_a_declined_node_moves_to_the_cpu_with_a_warning(monkeypatch, tmp_path, caplog):
    (tmp_path / "one.so").symlink_to(BUILD_FOLDER / "tests" / "fake_plugins" / "one_op.so")
    monkeypatch.setenv("ENGINE_PLUGIN_PATH", str(tmp_path))
    graph = Graph()
    x = graph.input((2, 5))
    y = graph.op("softmax", x + x)
    settings = {"backend": "one", "option": {"op": "softmax"}}
    assert_close(graph.compile(y, **settings)(noise(2, 5))[0], softmax(2 * noise(2, 5)))
    assert "moving 1 binary node from one:0 to cpu:0" in caplog.text
    with pytest.raises(engine_llm.EngineError, match="declines binary"):
        graph.compile(y, strict=True, **settings)


def test_a_graph_is_freed_at_once_and_its_runner_goes_on():
    graph = Graph()
    run = graph.compile(graph.input((2,)) * graph.constant([10, 100]), **CPU)
    left = weakref.ref(graph)
    del graph
    assert left() is None and run([1, 2])[0].tolist() == [10, 200]


def test_threads_share_a_runner():
    graph = Graph()
    x = graph.input((64, 64))
    run = graph.compile(x + x, **CPU)
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda number: run(np.full((64, 64), number))[0].mean(), range(200))
    assert list(sums) == list(range(0, 400, 2))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda graph, x: graph.op("fourier", x), "unknown op 'fourier'"),
        (lambda graph, x: graph.op("unary", x, function="erf"), "unknown value 'erf'"),
        (lambda graph, x: graph.op("softmax", x, axis=0), "unknown attribute 'axis'"),
        (lambda graph, x: graph.op("softmax", x, shape=(3,)), "only slice, reshape and random"),
        (lambda graph, x: x @ graph.constant(noise(4, 2)), r"matmul\(.*width is 3"),
        (lambda graph, x: graph.op("causal_conv", x, graph.constant(noise(3, 1))), "two taps"),
        (lambda graph, x: graph.op("gated_delta", x, key_size=0), "key_size must be positive"),
        (lambda graph, x: x + Graph().input((3,)), "no value of this graph"),
        (lambda graph, x: graph.constant(noise(3), encoding="q8_0", shape=(32,)), "size in bytes is 12"),
        (lambda graph, x: graph.constant(noise(3), encoding="q9"), "unknown encoding"),
        (lambda graph, x: graph.input((1, 1, 1, 1, 1)), "at most 4"),
        (lambda graph, x: graph.compile(x, **CPU), "an input cannot be an output"),
        (lambda graph, x: graph.compile(x + x, **CPU)(noise(3, 2)), r"shape \(3, 3\), not \(3, 2\)"),
        (lambda graph, x: graph.compile(x + x, **CPU)(noise(2, 3) * 1j), "real numbers"),
        (lambda graph, x: graph.compile(x + x, max_tokens=4, **CPU)(noise(5, 3)), "larger max_tokens"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_graph_usable(mistake, words):
    graph = Graph()
    x = graph.input(("tokens", 3))
    with pytest.raises(BadInputError, match=words):
        mistake(graph, x)
    assert graph.compile(x * x, **CPU)([[1, 2, 3]])[0].tolist() == [[1, 4, 9]]
