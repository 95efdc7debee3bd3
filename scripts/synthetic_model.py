#!/usr/bin/env python3
"""Write a GGUF file with the sizes and types of a well-known model, and random weights.

Such a file is as fast as the real one, so it serves for benchmarks with no download. What it says is nonsense.
It needs only numpy.
"""

import argparse
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt

DEVIATION = 0.02
SUPPLY_BYTES = 16 << 20


@dataclass(frozen=True)
class Encoding:
    number: int
    block_size: int
    block_bytes: int
    # Where a block has an f16 scale, and the value that gives random quants a deviation of 1.
    scales: tuple[tuple[int, float], ...] = ()


ENCODINGS = {
    "f32": Encoding(0, 1, 4),
    "bf16": Encoding(30, 1, 2),
    "q5_0": Encoding(6, 32, 22, ((0, 1 / 9.2),)),
    "q8_0": Encoding(8, 32, 34, ((0, 1 / 74),)),
    "q4_k": Encoding(12, 256, 144, ((0, 1 / 258), (2, 7.5 / 258))),
    "q6_k": Encoding(14, 256, 210, ((208, 1 / 1370),)),
    "mxfp4": Encoding(39, 32, 17),
}
FOR_ODD_ROWS = {"q4_k": "q5_0", "q6_k": "q8_0"}


@dataclass
class Tensor:
    shape: tuple[int, ...]
    encoding: str
    values: npt.NDArray[np.float64] | None = None  # random ones if there are none

    def size(self) -> int:
        return math.prod(self.shape) // ENCODINGS[self.encoding].block_size * ENCODINGS[self.encoding].block_bytes


@dataclass
class Model:
    architecture: str
    layers: int
    width: int
    vocabulary: int
    settings: dict[str, Any] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def matrix(self, name: str, *shape: int, encoding: str = "q4_k") -> None:
        fits = shape[-1] % ENCODINGS[encoding].block_size == 0
        self.tensors[f"{name}.weight"] = Tensor(shape, encoding if fits else FOR_ODD_ROWS[encoding])

    def vector(self, name: str, values: npt.NDArray[np.float64]) -> None:
        self.tensors[name] = Tensor(values.shape, "f32", values)

    def norms(self, layer: int, *names: str, size: int = 0, value: float = 1) -> None:
        for name in names:
            self.vector(f"blk.{layer}.{name}.weight", np.full(size or self.width, float(value)))

    def finer(self, layer: int) -> str:
        """Q4_K_M keeps values and the way down in 6 bits in about every other layer."""
        return "q6_k" if layer % 2 == 0 else "q4_k"

    def ends(self, tied: bool, encoding: str = "q6_k") -> None:
        self.matrix("token_embd", self.vocabulary, self.width, encoding=encoding if tied else "q4_k")
        if not tied:
            self.matrix("output", self.vocabulary, self.width, encoding=encoding)
        self.vector("output_norm.weight", np.ones(self.width))

    def heads(self, heads: int, kv_heads: int | list[int], size: int) -> None:
        values = {"head_count": heads, "head_count_kv": kv_heads, "key_length": size, "value_length": size}
        self.settings |= {f"attention.{key}": value for key, value in values.items()}

    def attention(self, layer: int, queries: int, keys: int, outputs: int = 0, values: bool = True) -> None:
        self.matrix(f"blk.{layer}.attn_q", queries, self.width)
        if keys:
            self.matrix(f"blk.{layer}.attn_k", keys, self.width)
        if keys and values:
            self.matrix(f"blk.{layer}.attn_v", keys, self.width, encoding=self.finer(layer))
        self.matrix(f"blk.{layer}.attn_output", self.width, outputs or queries)

    def feed_forward(self, layer: int, hidden: int, ending: str = "", *stack: int, encoding: str = "") -> None:
        for name in ("gate", "up"):
            self.matrix(f"blk.{layer}.ffn_{name}{ending}", *stack, hidden, self.width, encoding=encoding or "q4_k")
        self.matrix(f"blk.{layer}.ffn_down{ending}", *stack, self.width, hidden, encoding=encoding or self.finer(layer))

    def experts(self, layer: int, count: int, used: int, hidden: int, encoding: str = "") -> None:
        self.settings |= {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": hidden}
        self.matrix(f"blk.{layer}.ffn_gate_inp", count, self.width, encoding="f32")
        self.feed_forward(layer, hidden, "_exps", count, encoding=encoding)


def plain(model: Model, heads: int, kv_heads: int, size: int, hidden: int, *, tied: bool) -> Model:
    """Llama, Qwen3 or its mixture of experts."""
    model.heads(heads, kv_heads, size)
    model.settings |= {"feed_forward_length": hidden, "rope.freq_base": 5e5}
    model.ends(tied)
    for layer in range(model.layers):
        model.norms(layer, "attn_norm", "ffn_norm")
        model.attention(layer, heads * size, kv_heads * size)
        if model.architecture != "llama":
            model.norms(layer, "attn_q_norm", "attn_k_norm", size=size)
        if model.architecture == "qwen3moe":
            model.experts(layer, 128, 8, hidden)
        else:
            model.feed_forward(layer, hidden)
    return model


def qwen35(layers: int, mixture: bool) -> Model:
    model = Model("qwen35moe" if mixture else "qwen35", layers, 2048 if mixture else 2560, 248320)
    kv_heads = 2 if mixture else 4
    model.heads(16, kv_heads, 256)
    delta = {"conv_kernel": 4, "state_size": 128, "group_count": 16, "time_step_rank": 32, "inner_size": 4096}
    model.settings |= {f"ssm.{key}": value for key, value in delta.items()}
    model.settings |= {"rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0], "rope.freq_base": 1e7}
    model.settings |= {"expert_shared_feed_forward_length": 512} if mixture else {"feed_forward_length": 9216}
    model.ends(tied=not mixture)
    for layer in range(layers):
        model.norms(layer, "attn_norm", "post_attention_norm")
        if layer % 4 == 3:
            model.attention(layer, 2 * 4096, kv_heads * 256, 4096)
            model.norms(layer, "attn_q_norm", "attn_k_norm", size=256)
        else:
            model.matrix(f"blk.{layer}.attn_qkv", 8192, model.width, encoding=model.finer(layer))
            for name, rows in (("attn_gate", 4096), ("ssm_beta", 32), ("ssm_alpha", 32)):
                model.matrix(f"blk.{layer}.{name}", rows, model.width)
            model.vector(f"blk.{layer}.ssm_conv1d.weight", np.tile([0.1, 0.2, 0.3, 0.6], (8192, 1)))
            model.vector(f"blk.{layer}.ssm_a", -np.geomspace(0.01, 4, 32))
            model.vector(f"blk.{layer}.ssm_dt.bias", np.zeros(32))
            model.norms(layer, "ssm_norm", size=128)
            model.matrix(f"blk.{layer}.ssm_out", model.width, 4096)
        model.feed_forward(layer, 512 if mixture else 9216, "_shexp" if mixture else "")
        if mixture:
            model.experts(layer, 256, 8, 512)
            model.matrix(f"blk.{layer}.ffn_gate_inp_shexp", model.width, encoding="f32")
    return model


def gemma3(layers: int) -> Model:
    model = Model("gemma3", layers, 2560, 262144)
    model.heads(8, 4, 256)
    model.settings |= {"feed_forward_length": 10240, "attention.sliding_window": 1024, "rope.freq_base": 1e6}
    model.ends(tied=True)
    for layer in range(layers):
        model.norms(layer, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
        model.norms(layer, "attn_q_norm", "attn_k_norm", size=256)
        model.attention(layer, 2048, 1024)
        model.feed_forward(layer, 10240)
    return model


def gemma4(layers: int, mixture: bool) -> Model:
    model = Model("gemma4", layers, 2816 if mixture else 2560, 262144)
    heads, hidden, per_layer, own_caches = (16, 2112, 0, layers) if mixture else (8, 10240, 256, min(layers, 24))
    sliding = [layer % 6 != 5 for layer in range(layers)]
    kv_heads = [8 if mixture and slides else 2 for slides in sliding]
    model.heads(heads, kv_heads, 512)
    model.settings |= {
        "feed_forward_length": hidden,
        "embedding_length_per_layer_input": per_layer,
        "final_logit_softcapping": 30.0,
        "attention.key_length_swa": 256,
        "attention.value_length_swa": 256,
        "attention.shared_kv_layers": layers - own_caches,
        "attention.sliding_window": 1024 if mixture else 512,
        "attention.sliding_window_pattern": sliding,
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
    }
    model.ends(tied=True)
    if not all(sliding):
        model.vector("rope_freqs.weight", np.repeat([1, 1e30], [64, 192]))
    if per_layer:
        model.matrix("per_layer_token_embd", model.vocabulary, layers * per_layer, encoding="q6_k")
        model.matrix("per_layer_model_proj", layers * per_layer, model.width)
        model.vector("per_layer_proj_norm.weight", np.ones(per_layer))
    for layer, slides in enumerate(sliding):
        size = 256 if slides else 512
        model.norms(layer, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
        model.norms(layer, "attn_q_norm", "attn_k_norm", size=size, value=size**-0.25)  # scores are not scaled
        model.norms(layer, "layer_output_scale", size=1, value=0.9)
        model.attention(
            layer, heads * size, kv_heads[layer] * size * (layer < own_caches), values=slides or not mixture
        )
        model.feed_forward(layer, hidden)
        if per_layer:
            model.matrix(f"blk.{layer}.inp_gate", per_layer, model.width)
            model.matrix(f"blk.{layer}.proj", model.width, per_layer)
            model.norms(layer, "post_norm")
        if mixture:
            model.experts(layer, 128, 8, 704)
            model.norms(layer, "post_ffw_norm_1", "pre_ffw_norm_2", "post_ffw_norm_2")
            model.vector(f"blk.{layer}.ffn_gate_inp.scale", np.full(model.width, math.sqrt(model.width)))
            model.vector(f"blk.{layer}.ffn_down_exps.scale", np.ones(128))
    return model


def gpt_oss(layers: int) -> Model:
    model = Model("gpt-oss", layers, 2880, 201088)
    model.heads(64, 8, 64)
    scaling = {"type": "yarn", "factor": 32.0, "original_context_length": 4096}
    model.settings |= {f"rope.scaling.{key}": value for key, value in scaling.items()}
    model.settings |= {"feed_forward_length": 2880, "attention.sliding_window": 128, "rope.freq_base": 150000.0}
    model.ends(tied=False)
    for layer in range(layers):
        model.norms(layer, "attn_norm", "post_attention_norm")
        model.norms(layer, "attn_sinks", size=64)
        model.attention(layer, 4096, 512)
        model.experts(layer, 32, 4, 2880, "mxfp4")
    for name, tensor in list(model.tensors.items()):
        if name.startswith("blk.") and len(tensor.shape) > 1:
            model.tensors[name.replace(".weight", ".bias")] = Tensor(tensor.shape[:-1], "f32")
    return model


# Each with its number of layers.
MODELS: dict[str, tuple[Callable[[int], Model], int]] = {
    "llama-1b": (lambda layers: plain(Model("llama", layers, 2048, 128256), 32, 8, 64, 8192, tied=True), 16),
    "llama-8b": (lambda layers: plain(Model("llama", layers, 4096, 128256), 32, 8, 128, 14336, tied=False), 32),
    "qwen3-0.6b": (lambda layers: plain(Model("qwen3", layers, 1024, 151936), 16, 8, 128, 3072, tied=True), 28),
    "qwen3-30b-a3b": (lambda layers: plain(Model("qwen3moe", layers, 2048, 151936), 32, 4, 128, 768, tied=False), 48),
    "qwen3.5-4b": (lambda layers: qwen35(layers, False), 32),
    "qwen3.5-35b-a3b": (lambda layers: qwen35(layers, True), 40),
    "gemma3-4b": (gemma3, 34),
    "gemma4-e4b": (lambda layers: gemma4(layers, False), 42),
    "gemma4-26b-a4b": (lambda layers: gemma4(layers, True), 30),
    "gpt-oss-20b": (gpt_oss, 24),
}


def tokenizer(size: int) -> dict[str, Any]:
    """Byte-level BPE with one merge, an end token, and filler."""
    hidden = [*range(33), *range(127, 161), 173]
    tokens = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)] + [
        "th",
        "<|endoftext|>",
    ]
    types = [3 if index == 257 else 1 for index in range(size)]
    tokens += [f"x{index}" for index in range(len(tokens), size)]
    values = {
        "model": "gpt2",
        "pre": "qwen2",
        "tokens": tokens,
        "token_type": types,
        "merges": ["t h"],
        "eos_token_id": 257,
    }
    return {f"tokenizer.ggml.{key}": value for key, value in values.items()}


def encode(value: Any, in_list: bool = False) -> tuple[int, bytes]:
    """GGUF's number for a value's type, and its bytes."""
    if isinstance(value, list):
        items = [encode(item, True) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, len(value.encode()).to_bytes(8, "little") + value.encode()
    number, layout = {bool: (7, "<?"), float: (6, "<f"), int: (5, "<i") if in_list else (4, "<I")}[type(value)]
    return number, struct.pack(layout, value)


def random_supply(name: str, generator: np.random.Generator) -> npt.NDArray[np.uint8]:
    encoding = ENCODINGS[name]
    count = SUPPLY_BYTES // encoding.block_bytes
    if encoding.block_size == 1:  # a bf16 is the top half of an f32
        floats = generator.normal(0, DEVIATION, (count, 1)).astype("<f4").view(np.uint8)
        return np.ascontiguousarray(floats[:, -encoding.block_bytes :])
    blocks = generator.integers(256, size=(count, encoding.block_bytes), dtype=np.uint8)
    for place, scale in encoding.scales:
        blocks[:, place : place + 2] = np.array([scale * DEVIATION], "<f2").view(np.uint8)
    if name == "mxfp4":
        blocks[:, 0] = 120
    return blocks


def centre(blocks: npt.NDArray[np.uint8]) -> None:
    """Gives each group of these q4_k blocks its scale as its minimum, and so a mean of zero, as in a trained model."""
    blocks[:, :4] = (np.array([1, 7.5]) * DEVIATION / 168).astype("<f2").view(np.uint8)
    scales, minima, shared = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    minima[:] = scales
    shared[:] = shared << 4 | shared & 15


def pad(file: BinaryIO) -> None:
    file.write(bytes(-file.tell() % 32))


def write(file: BinaryIO, name: str, model: Model, *, centred: bool) -> None:
    sizes = {"block_count": model.layers, "embedding_length": model.width, "context_length": 131072}
    settings = sizes | {"attention.layer_norm_rms_epsilon": 1e-6} | model.settings
    metadata: dict[str, Any] = {"general.architecture": model.architecture, "general.name": f"synthetic {name}"}
    metadata |= {f"{model.architecture}.{key}": value for key, value in settings.items()} | tokenizer(model.vocabulary)
    file.write(struct.pack("<4sIQQ", b"GGUF", 3, len(model.tensors), len(metadata)))
    for key, value in metadata.items():
        number, data = encode(value)
        file.write(encode(key)[1] + struct.pack("<I", number) + data)
    start = 0
    for key, tensor in model.tensors.items():
        file.write(
            encode(key)[1] + struct.pack("<I", len(tensor.shape)) + np.array(tensor.shape[::-1], "<u8").tobytes()
        )
        file.write(struct.pack("<IQ", ENCODINGS[tensor.encoding].number, start))
        start += (tensor.size() + 31) // 32 * 32

    # Drawing every byte would take minutes, so tensors are pieced together from a supply of blocks.
    generator = np.random.default_rng(0)
    supplies = {name: random_supply(name, generator) for name in ENCODINGS}
    if centred:
        centre(supplies["q4_k"])
    for tensor in model.tensors.values():
        pad(file)
        end = file.tell() + tensor.size()
        if tensor.values is not None:
            file.write(tensor.values.astype("<f4").tobytes())
        supply = supplies[tensor.encoding]
        while file.tell() < end:
            file.write(supply[generator.integers(len(supply)) :].reshape(-1)[: end - file.tell()].data)
    pad(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--type", choices=["q4_k_m", "q8_0", "bf16"], default="q4_k_m")
    parser.add_argument("--centred", action="store_true", help="q4_k groups have a mean of zero, and not a random one")
    parser.add_argument("--layers", type=int, help="fewer than the real model has, for a smaller file")
    parser.add_argument("--vocabulary", type=int, help="likewise: the most tokens")
    options = parser.parse_args()
    build, layers = MODELS[options.model]
    model = build(options.layers or layers)
    for tensor in model.tensors.values():
        if options.type != "q4_k_m" and tensor.encoding != "f32":
            tensor.encoding = options.type
    if options.vocabulary:
        for tensor in model.tensors.values():
            if tensor.shape[0] == model.vocabulary:
                tensor.shape = (options.vocabulary, *tensor.shape[1:])
        model.vocabulary = options.vocabulary
    with options.output.open("wb") as file:
        write(file, options.model, model, centred=options.centred)
    print(f"{options.output}: {options.output.stat().st_size / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
