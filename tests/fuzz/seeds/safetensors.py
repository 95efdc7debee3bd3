"""The fixtures' folders without their weights and tokenizers, and one of them in two shards."""

import json
import struct

from model_seeds import FIXTURES, WEIGHTS, compact, load, write_json_dictionary, write_seed

COMPANIONS = ("generation_config.json", "modules.json", "1_Pooling/config.json")


def tensor_file(tensors):
    return compact(tensors) + WEIGHTS


for path in FIXTURES.glob("models/*/model.safetensors"):
    folder, data = path.parent, path.read_bytes()
    tensors = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
    config = compact(load(folder / "config.json"))
    others = {name: compact(load(folder / name)) for name in COMPANIONS if (folder / name).exists()}
    write_seed(folder.name, config, others | {path.name: tensor_file(tensors)})
    if folder.name == "qwen2":
        places = {name: "ab"[index % 2] + ".safetensors" for index, name in enumerate(tensors) if "." in name}
        shards = {
            file: tensor_file({name: tensors[name] for name in places if places[name] == file})
            for file in sorted(set(places.values()))
        }
        write_seed("sharded", config, {"model.safetensors.index.json": compact({"weight_map": places})} | shards)

write_json_dictionary(["models/**/*.cpp"], "F32 F16 BF16 F8_E4M3 U8 I64 ../ _blocks _scales")
