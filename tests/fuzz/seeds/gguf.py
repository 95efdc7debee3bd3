"""The fixtures' GGUF files without their weights, and one of them in two shards."""

import struct

from model_seeds import FIXTURES, WEIGHTS, write_dictionary, write_seed

SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
STRING, ARRAY = 8, 9


def after_value(data, place, kind):
    if kind == STRING:
        return place + 8 + struct.unpack_from("<Q", data, place)[0]
    if kind != ARRAY:
        return place + SIZES[kind]
    kind, count = struct.unpack_from("<IQ", data, place)
    place += 12
    for _ in range(count):
        place = after_value(data, place, kind)
    return place


def entries(data):
    """The bytes of each key with its value, and of each row of the table of tensors."""
    tensor_count, key_count = struct.unpack_from("<QQ", data, 8)
    place, found = 24, []
    for index in range(key_count + tensor_count):
        end = after_value(data, place, STRING)
        (number,) = struct.unpack_from("<I", data, end)
        end = after_value(data, end + 4, number) if index < key_count else end + 4 + 8 * number + 12
        found.append(data[place:end])
        place = end
    return found[:key_count], found[key_count:]


def header(keys, tensors):
    return (
        b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)) + b"".join(keys + tensors) + WEIGHTS * bool(tensors)
    )


def shard(number, total):
    values = {b"split.no": number, b"split.count": 2, b"split.tensors.count": total}
    return [struct.pack("<Q", len(key)) + key + struct.pack("<II", 4, value) for key, value in values.items()]


for path in FIXTURES.glob("tokenizers/*.gguf"):
    write_seed(f"tokenizer-{path.stem}", path.read_bytes())
for path in FIXTURES.glob("models/*.gguf"):
    keys, tensors = entries(path.read_bytes())
    write_seed(path.stem, header([key for key in keys if not key[8:].startswith(b"tokenizer.")], tensors))
    if path.stem == "llama":
        second = header(shard(1, len(tensors)), tensors[5:])
        write_seed("split", header(keys + shard(0, len(tensors)), tensors[:5]), {"model-00002-of-00002.gguf": second})

write_dictionary(
    ["models/**/*.cpp", "text/tokens/gguf_tokenizer.cpp"],
    lambda name: [name, struct.pack("<Q", len(name)) + name],
    [struct.pack("<Q", 2**bits + step) for bits in (5, 8, 12, 20, 31, 32, 48, 63) for step in (-1, 0)],
)
