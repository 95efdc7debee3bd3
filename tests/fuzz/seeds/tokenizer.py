"""The fixtures' tokenizers, and one of them with every file that may lie beside it."""

from model_seeds import FIXTURES, compact, load, write_json_dictionary, write_seed


def shortened(tokenizer):
    """Mutations fall evenly, and would otherwise nearly all fall in the vocabulary."""
    model = tokenizer["model"]
    if "merges" in model and not model.get("byte_fallback"):
        del model["merges"][12:]
        pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
        kept = {token for pair in pairs for token in (*pair, "".join(pair))}
        model["vocab"] = {token: id for token, id in model["vocab"].items() if token in kept or id % 32 < 3}
    elif "merges" in model:
        del model["merges"][12:]
    return tokenizer


for path in FIXTURES.glob("tokenizers/*/tokenizer.json"):
    write_seed(path.parent.name, b"{}", {path.name: compact(shortened(load(path)))})

tokenizer = load(FIXTURES / "models/llama/tokenizer.json")
special = tokenizer["added_tokens"][0]
settings = {
    "bos_token": special["content"],
    "add_bos_token": True,
    "added_tokens_decoder": {str(special["id"]): special},
    "chat_template": [{"name": "default", "template": "a"}],
}
companions = {
    "tokenizer.json": compact(tokenizer),
    "tokenizer_config.json": compact(settings),
    "special_tokens_map.json": compact({"eos_token": special, "additional_special_tokens": [special["content"]]}),
    "generation_config.json": compact({"eos_token_id": [1, 2]}),
    "chat_template.json": '{"chat_template": "é"}'.encode("utf-16"),
    "chat_template.jinja": "\ufeff{{ a }}\r\n".encode(),
    "additional_chat_templates/tool_use.jinja": "{{ b }}".encode("utf-16"),
}
write_seed("companions", compact({"eos_token_id": 1, "bos_token_id": 0}), companions)

write_json_dictionary(
    ["text/tokens/*.cpp"], r"▁ Ġ ## <0x0A> (?<= (?= (?! (?: (?R) (*ACCEPT) \\K \\X \\s \\b \\1 .* +)+ {99}"
)
