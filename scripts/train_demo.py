#!/usr/bin/env python3
"""Trains the `demo` model: a toy Llama that has read Jane Austen's six novels and nothing else.

The novels are in the public domain. They come from Julia Silge's janeaustenr package:

    apt-get download r-cran-janeaustenr && dpkg -x r-cran-janeaustenr_*.deb austen
    pip install torch tokenizers gguf
    scripts/train_demo.py austen/usr/lib/R/site-library/janeaustenr/data/Rdata.rdb models
"""

# The linters run without torch, so its Module has no type there.
# mypy: allow-subclassing-any

import argparse
import copy
import json
import random
import re
import struct
import time
import zlib
from pathlib import Path

import gguf
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn import functional

# Every row is a multiple of 256 long, so that K-quants apply. In f16 the whole is just under 3 MB.
VOCABULARY, WIDTH, FEED_FORWARD, LAYERS = 1024, 256, 512, 2
HEADS, KEY_VALUE_HEADS, HEAD_SIZE = 4, 2, 64
CONTEXT, ROPE_BASE, EPSILON = 1024, 10000.0, 1e-5

# The text is small and is seen dozens of times. Random input tokens also teach the model to survive foreign prompts.
DROPOUT, INPUT_NOISE, WEIGHT_DECAY, LEARNING_RATE = 0.1, 0.02, 0.1, 3e-3
HELD_OUT_BYTES, LONGEST_SPEECH = 30_000, 160

START, END = "<|im_start|>", "<|im_end|>"
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def read_paragraphs(database: Path) -> list[str]:
    """An R lazy-load database is a run of zlib streams. Here each is one novel, as a vector of lines."""
    lines = []
    rest = database.read_bytes()
    while rest:
        stream = zlib.decompressobj()
        novel = stream.decompress(rest[4:])
        rest = stream.unused_data
        (version,) = struct.unpack_from(">i", novel, 2)
        at = 14 if version == 2 else 18 + struct.unpack_from(">i", novel, 14)[0]
        _, count = struct.unpack_from(">ii", novel, at)
        at += 8
        for _ in range(count):
            _, length = struct.unpack_from(">ii", novel, at)
            lines.append(novel[at + 8 : at + 8 + length].decode("ascii", "ignore"))
            at += 8 + max(length, 0)
    paragraphs = (" ".join(block.replace("_", "").split()) for block in "\n".join(lines).split("\n\n"))
    return [paragraph for paragraph in paragraphs if paragraph and not paragraph.lower().startswith("chapter")]


def short_speech(paragraph: str) -> str:
    """The first few whole sentences spoken in a paragraph, if any."""
    spoken = " ".join(paragraph.split('"')[1::2])[:LONGEST_SPEECH]
    sentences = re.match(r"[A-Z].{10,}(?<!Mr)(?<!Mrs)(?<!Dr)[.!?]", spoken)
    return sentences[0] if sentences else ""


def turn(role: str, content: str) -> str:
    return f"{START}{role}\n{content}{END}\n"


def conversations(paragraphs: list[str]) -> str:
    """Each speech answers the one before it."""
    speeches = [speech for speech in map(short_speech, paragraphs) if speech]
    pairs = [turn("user", a) + turn("assistant", b) for a, b in zip(speeches, speeches[1:], strict=False)]
    random.shuffle(pairs)
    return "".join(pairs)


def train_tokenizer(texts: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, special_tokens=[START, END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def rope(x: Tensor) -> Tensor:
    """Splits [batch, token, width] into heads and turns neighbouring pairs, which is GGUF's order for Llama."""
    frequencies = ROPE_BASE ** -(torch.arange(0, HEAD_SIZE, 2, device=x.device) / HEAD_SIZE)
    angles = torch.arange(x.shape[1], device=x.device)[:, None, None] * frequencies
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:2], -1, HEAD_SIZE // 2, 2))
    turned = pairs * torch.complex(angles.cos(), angles.sin())
    return torch.view_as_real(turned).flatten(-2).to(x.dtype).transpose(1, 2)


class Layer(nn.Module):
    """Members carry GGUF's names, so that the state dictionary can be written as it is."""

    def __init__(self) -> None:
        super().__init__()
        self.attn_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.attn_q = nn.Linear(WIDTH, HEADS * HEAD_SIZE, bias=False)
        self.attn_k = nn.Linear(WIDTH, KEY_VALUE_HEADS * HEAD_SIZE, bias=False)
        self.attn_v = nn.Linear(WIDTH, KEY_VALUE_HEADS * HEAD_SIZE, bias=False)
        self.attn_output = nn.Linear(HEADS * HEAD_SIZE, WIDTH, bias=False)
        self.ffn_norm = nn.RMSNorm(WIDTH, EPSILON)
        self.ffn_gate = nn.Linear(WIDTH, FEED_FORWARD, bias=False)
        self.ffn_up = nn.Linear(WIDTH, FEED_FORWARD, bias=False)
        self.ffn_down = nn.Linear(FEED_FORWARD, WIDTH, bias=False)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor) -> Tensor:
        h = self.attn_norm(x)
        values = self.attn_v(h).view(*x.shape[:2], -1, HEAD_SIZE).transpose(1, 2)
        h = functional.scaled_dot_product_attention(
            rope(self.attn_q(h)), rope(self.attn_k(h)), values, is_causal=True, enable_gqa=True
        )
        x = x + self.dropout(self.attn_output(h.transpose(1, 2).flatten(2)))
        h = self.ffn_norm(x)
        x = x + self.dropout(self.ffn_down(functional.silu(self.ffn_gate(h)) * self.ffn_up(h)))
        return x


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.token_embd = nn.Embedding(VOCABULARY, WIDTH)
        self.blk = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.output_norm = nn.RMSNorm(WIDTH, EPSILON)
        nn.init.normal_(self.token_embd.weight, std=0.03)

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.linear(self.output_norm(self.blk(self.token_embd(tokens))), self.token_embd.weight)


def loss_of(model: Llama, windows: Tensor) -> Tensor:
    inputs = windows[:, :-1]
    if model.training:
        noisy = torch.rand(inputs.shape, device=inputs.device) < INPUT_NOISE
        inputs = torch.where(noisy, torch.randint_like(inputs, VOCABULARY), inputs)
    with torch.autocast("cuda", torch.bfloat16, enabled=windows.is_cuda):
        return functional.cross_entropy(model(inputs).flatten(0, 1), windows[:, 1:].flatten())


def train(text: Tensor, held_out: Tensor, steps: int, batch: int, seconds: float) -> Llama:
    """Trains until the steps or the seconds run out, and returns the model that did best on the held-out text."""
    model = Llama()
    model.to(text.device)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == 2], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)
    windows = text.unfold(0, CONTEXT + 1, 1)
    best, best_loss, began = model, float("inf"), time.monotonic()
    for step in range(1, steps + 1):
        progress = min(1.0, max(step / steps, (time.monotonic() - began) / seconds))
        for group in optimizer.param_groups:
            group["lr"] = LEARNING_RATE * min(step / 50, 1.0, 1.5 * (1 - progress))
        optimizer.zero_grad()
        loss = loss_of(model.train(), windows[torch.randint(len(windows), (batch,), device=text.device)])
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step % 100 == 0 or progress == 1:
            with torch.no_grad():
                held_out_loss = loss_of(model.eval(), held_out.unfold(0, CONTEXT + 1, CONTEXT)).item()
            print(f"step {step}: loss {loss.item():.3f}, held out {held_out_loss:.3f}", flush=True)
            if held_out_loss < best_loss:
                best, best_loss = copy.deepcopy(model), held_out_loss
        if progress == 1:
            break
    return best


def write_gguf(path: Path, model: Llama, tokenizer: Tokenizer) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("demo (a toy)")
    writer.add_description("A toy for trying backends. It imitates Jane Austen's novels and knows nothing.")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_float32("general.sampling.temp", 0.6)
    writer.add_vocab_size(VOCABULARY)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_VALUE_HEADS)
    writer.add_rope_dimension_count(HEAD_SIZE)
    writer.add_rope_freq_base(ROPE_BASE)
    writer.add_layer_norm_rms_eps(EPSILON)

    tokens = [tokenizer.id_to_token(index) for index in range(VOCABULARY)]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in (START, END) else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_bos_token_id(tokens.index(START))
    writer.add_eos_token_id(tokens.index(END))
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)

    for name, tensor in model.state_dict().items():
        writer.add_tensor(name, (tensor.half() if tensor.dim() == 2 else tensor).cpu().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("novels", type=Path, help="janeaustenr's Rdata.rdb")
    parser.add_argument("output", type=Path, help="the folder for demo.gguf and held_out.txt")
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="shorten the schedule to fit this time")
    options = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)

    paragraphs = read_paragraphs(options.novels)
    held_out = ""
    while len(held_out) < HELD_OUT_BYTES:
        held_out = paragraphs.pop() + "\n" + held_out
    tokenizer = train_tokenizer(paragraphs + ["user", "assistant"] * 1000)

    def encode(text: str) -> Tensor:
        ids = [token for line in tokenizer.encode_batch(text.splitlines(keepends=True)) for token in line.ids]
        return torch.tensor(ids, device="cuda" if torch.cuda.is_available() else "cpu")

    text = encode("\n".join(paragraphs) + "\n" + conversations(paragraphs))
    print(f"{len(text)} tokens", flush=True)
    model = train(text, encode(held_out), options.steps, options.batch, options.seconds)
    write_gguf(options.output / "demo.gguf", model, tokenizer)
    (options.output / "held_out.txt").write_text(held_out)


if __name__ == "__main__":
    main()
