"""The fixtures' folders without their weights and tokenizers, some in other types, and one in two shards."""

import itertools
import json
import math
import struct

from model_seeds import FIXTURES, WEIGHTS, compact, load, write_json_dictionary, write_seed

COMPANIONS = ("generation_config.json", "modules.json", "1_Pooling/config.json")


def tensor_file(tensors):
    return compact(tensors) + WEIGHTS


def retyped(tensors, types):
    """With the types in turn. A mutation could not change one, since the offsets must change with it."""
    sizes, result, end = {"F32": 4, "F16": 2, "F8_E4M3": 1}, {}, 0
    for name, dtype in zip(sorted(tensors.keys() - {"__metadata__"}), itertools.cycle(types)):
        shape = tensors[name]["shape"]
        begin, end = end, end + sizes[dtype] * math.prod(shape)
        result[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
    return result


for path in FIXTURES.glob("models/*/model.safetensors"):
    folder, data = path.parent, path.read_bytes()
    tensors = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
    config = compact(load(folder / "config.json"))
    others = {name: compact(load(folder / name)) for name in COMPANIONS if (folder / name).exists()}
    write_seed(folder.name, config, others | {path.name: tensor_file(tensors)})
    if folder.name in ("gpt2", "gpt_oss", "qwen35", "qwen3_moe_partly_dense"):
        mixed = retyped(tensors, ["F32", "F8_E4M3", "F16"])
        write_seed(f"{folder.name}-mixed", config, {path.name: tensor_file(mixed)})
    if folder.name == "qwen2":
        places = {name: "ab"[index % 2] + ".safetensors" for index, name in enumerate(tensors) if "." in name}
        shards = {
            file: tensor_file({name: tensors[name] for name in places if places[name] == file})
            for file in sorted(set(places.values()))
        }
        write_seed("sharded", config, {"model.safetensors.index.json": compact({"weight_map": places})} | shards)

write_json_dictionary(["models/**/*.cpp"], "F32 F16 BF16 F8_E4M3 U8 I64 ../ _blocks _scales")
