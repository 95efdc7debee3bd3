"""Writes NAME.bin for each encoding: 512 weights of random bits, then the same as the `gguf` package decodes them.

The newest encodings need the package from llama.cpp's source, gguf-py, on PYTHONPATH.
"""

from pathlib import Path

import gguf
import numpy as np

NAMES = ["f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"]
NAMES += [
    "q2_k",
    "q3_k",
    "iq4_nl",
    "iq4_xs",
    "iq3_s",
    "mxfp4",
    "iq3_xxs",
    "iq2_s",
    "iq2_xs",
    "iq2_xxs",
    "iq1_m",
    "iq1_s",
]
NAMES += ["tq2_0", "tq1_0", "q2_0", "q1_0", "nvfp4", "f8_e4m3"]
WEIGHTS = 512


def main() -> None:
    random = np.random.default_rng(0)
    for name in NAMES:
        kind = gguf.GGMLQuantizationType[name.upper()]
        block_size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        blocks = []
        while len(blocks) < WEIGHTS // block_size:
            block = random.integers(0, 256, block_bytes, dtype=np.uint8)
            with np.errstate(all="ignore"):
                if np.isfinite(gguf.dequantize(block, kind)).all():
                    blocks.append(block)
        stored = np.concatenate(blocks)
        decoded = gguf.dequantize(stored, kind).astype("<f4")
        (Path(__file__).parent / f"{name}.bin").write_bytes(stored.tobytes() + decoded.tobytes())


if __name__ == "__main__":
    main()
