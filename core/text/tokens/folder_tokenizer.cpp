// A Hugging Face folder spreads its tokenizer over tokenizer.json and several other files.

#include <algorithm>
#include <charconv>

#include "core/base/error.hpp"
#include "core/formats/json.hpp"
#include "core/formats/model_files.hpp"
#include "core/formats/stored_file.hpp"
#include "core/text/tokens/json_stages.hpp"
#include "core/text/tokens/word_piece.hpp"

namespace engine {
namespace {

constexpr size_t max_added_tokens = size_t{1} << 18;  // models of speech add 65,536 or more
constexpr size_t max_added_bytes = size_t{8} << 20;   // a normalizer can make them far larger than their file
constexpr size_t max_templates = 16;

class FolderReader {
 public:
  FolderReader(const ModelFiles& files, TokenizerParts& parts)
      : files_(files),
        parts_(parts),
        tokenizer_(read_json(files.path() / "tokenizer.json", limit::large_json_bytes)),
        settings_(read_optional_json(files.path() / "tokenizer_config.json")),
        roles_(read_optional_json(files.path() / "special_tokens_map.json")) {}

  void read() {
    const bool is_word_piece = check_model() == "WordPiece";
    read_normalizer(tokenizer_["normalizer"], parts_);
    const Spelling spelling = read_pre_tokenizer(tokenizer_["pre_tokenizer"], parts_);
    if (is_word_piece && spelling == Spelling::byte_level) {
      tokenizer_["pre_tokenizer"].refuse("has ByteLevel, which is not supported with WordPiece");
    }
    read_vocabulary(is_word_piece ? Spelling::word_piece : spelling);
    is_word_piece ? read_word_piece() : read_bpe();
    check_decoder(tokenizer_["decoder"]);
    parts_.bos = read_role("bos_token");
    parts_.eos = read_role("eos_token");
    if (!read_post_processor(tokenizer_["post_processor"], parts_)) {
      add_if_asked(settings_["add_bos_token"], parts_.bos, parts_.prefix);
      add_if_asked(settings_["add_eos_token"], parts_.eos, parts_.suffix);
    }
    read_end_tokens(files_.metadata()["eos_token_id"]);
    read_end_tokens(files_.generation_config()["eos_token_id"]);
    read_chat_templates();
  }

 private:
  struct Added {
    AddedToken token;
    bool normalized;
  };

  /// Returns its type.
  std::string_view check_model() const {
    const Metadata model = tokenizer_["model"];
    // The oldest files have no type, but each model has a key of its own.
    const char* implied = model["merges"] ? "BPE" : model["max_input_chars_per_word"] ? "WordPiece" : "unnamed";
    const std::string_view type = model["type"].string_or(implied);
    if (type == "WordPiece") return type;
    if (type != "BPE") model["type"].refuse(format("is \"{}\"; the supported models are BPE and WordPiece", type));
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!model[key].string_or("").empty()) model[key].refuse("is not supported");
    }
    if (model["dropout"].real_or(0) != 0) model["dropout"].refuse("is not supported");
    return type;
  }

  static Token read_id(const Metadata& id) { return static_cast<Token>(id.integer_in(0, Vocabulary::max_size - 1)); }

  void define(Token token, std::string_view spelling, TokenKind kind) {
    if (token >= std::ssize(spellings_)) {
      spellings_.resize(token + 1);
      kinds_.resize(token + 1, TokenKind::unused);
    }
    spellings_[token] = spelling;
    kinds_[token] = kind;
  }

  void define_added(Token token, std::string_view text, const Metadata& flags, bool special) {
    define(token, text, special ? TokenKind::control : TokenKind::added);
    added_[token] = {{std::string(text), token, special, flags["lstrip"].boolean_or(false),
                      flags["rstrip"].boolean_or(false), flags["single_word"].boolean_or(false)},
                     flags["normalized"].boolean_or(!special)};
  }

  void read_added_tokens() {
    const auto read_entry = [this](Token token, const Metadata& entry) {
      define_added(token, entry["content"].string(), entry, entry["special"].boolean_or(false));
    };
    limit::require_at_most(tokenizer_["added_tokens"], max_added_tokens, "tokens");
    for (const Metadata& entry : tokenizer_["added_tokens"].items()) read_entry(read_id(entry["id"]), entry);

    const Metadata by_id = settings_["added_tokens_decoder"];
    limit::require_at_most(by_id, max_added_tokens, "tokens");
    for (size_t index = 0; index < by_id.size(); ++index) {
      const std::string_view key = by_id.key_at(index);
      Token token = no_token;
      const bool is_number = std::from_chars(key.data(), key.data() + key.size(), token).ptr == key.data() + key.size();
      if (!is_number || token < 0 || token >= Vocabulary::max_size) {
        by_id.at(index).refuse(format("is not the id of a token, which is from 0 to {}", Vocabulary::max_size - 1));
      }
      read_entry(token, by_id.at(index));
    }

    // A token with one of these roles is special even where only the model's own vocabulary lists it.
    for (const char* role : {"bos_token", "eos_token", "unk_token", "pad_token"}) {
      const Metadata text = role_text(role);
      if (text.string_or("").empty()) continue;
      const auto token =
          static_cast<Token>(std::find(spellings_.begin(), spellings_.end(), text.string()) - spellings_.begin());
      if (token < std::ssize(spellings_) && !added_.contains(token)) define_added(token, text.string(), {}, true);
    }
  }

  void read_vocabulary(Spelling spelling) {
    const Metadata ids = tokenizer_["model"]["vocab"];
    if (ids.size() == 0) ids.refuse("is missing or empty");
    for (size_t index = 0; index < ids.size(); ++index)
      define(read_id(ids.at(index)), ids.key_at(index), TokenKind::normal);
    read_added_tokens();
    parts_.vocabulary = {spellings_, std::move(kinds_), spelling};

    std::vector<AddedToken> raw;
    std::vector<AddedToken> normalized;
    size_t bytes = 0;
    for (auto& [token, added] : added_) {
      if (added.normalized) added.token.text = parts_.normalizer.apply(added.token.text);
      if (added.token.text.size() > Vocabulary::max_token_bytes) {
        bad_input("once normalized, the tokenizer's token {} is longer than the limit of {} bytes", token,
                  Vocabulary::max_token_bytes);
      }
      bytes += added.token.text.size();
      if (bytes > max_added_bytes) {
        bad_input("the tokenizer's added tokens are together longer than the limit of {}",
                  format_bytes(max_added_bytes));
      }
      (added.normalized ? normalized : raw).push_back(std::move(added.token));
    }
    parts_.raw_tokens = AddedTokens(std::move(raw));
    parts_.normalized_tokens = AddedTokens(std::move(normalized));
  }

  void read_word_piece() {
    const Metadata model = tokenizer_["model"];
    const Metadata mark = model["continuing_subword_prefix"];
    if (mark.string() != continuation_mark) mark.refuse(format("is not supported unless it is {}", continuation_mark));
    const Token unknown = parts_.vocabulary.find(model["unk_token"].string());
    if (unknown == no_token) model["unk_token"].refuse("is not in the vocabulary");
    parts_.adds_leading_space = true;
    parts_.model = std::make_unique<WordPiece>(parts_.vocabulary, unknown,
                                               model["max_input_chars_per_word"].integer_in(0, INT32_MAX));
  }

  void read_bpe() {
    const Metadata model = tokenizer_["model"];
    const BpeOptions options{.unknown = parts_.vocabulary.find(model["unk_token"].string_or("")),
                             .fuse_unknown = model["fuse_unk"].boolean_or(false),
                             .byte_fallback = model["byte_fallback"].boolean_or(false),
                             .ignore_merges = model["ignore_merges"].boolean_or(false)};
    parts_.set_model(std::make_unique<Bpe>(parts_.vocabulary, model["merges"], options));
  }

  /// A role holds a token's text, or an object with that as its content.
  Metadata role_text(std::string_view role) const {
    const Metadata value = settings_[role] ? settings_[role] : roles_[role];
    return value.kind() == Metadata::Kind::object ? value["content"] : value;
  }

  Token read_role(std::string_view role) const {
    if (const Metadata text = role_text(role); !text.string_or("").empty()) {
      const Token token = parts_.vocabulary.find(text.string());
      if (token == no_token) text.refuse(format("is \"{}\", which is not in the vocabulary", text.string()));
      return token;
    }
    Metadata id = files_.metadata()[format("{}_id", role)];
    if (id.kind() == Metadata::Kind::array) id = id.size() > 0 ? id.at(0) : Metadata();
    return id && parts_.vocabulary.contains(id.integer()) ? static_cast<Token>(id.integer()) : no_token;
  }

  static void add_if_asked(const Metadata& flag, Token token, std::vector<Token>& tokens) {
    if (!flag.boolean_or(false)) return;
    if (token == no_token) flag.refuse("is set, but the vocabulary has no such token");
    tokens.push_back(token);
  }

  void read_end_tokens(const Metadata& ids) {
    if (!ids) return;
    for (const int64_t id : ids.kind() == Metadata::Kind::array ? ids.integers() : std::vector{ids.integer()}) {
      if (parts_.vocabulary.contains(id)) parts_.end_tokens.push_back(static_cast<Token>(id));
    }
  }

  /// One template, or a list of named ones.
  void read_listed_templates(const Metadata& value) {
    if (value.kind() != Metadata::Kind::array) {
      if (value) parts_.chat_templates["default"] = value.string();
      return;
    }
    limit::require_at_most(value, max_templates, "templates");
    for (const Metadata& entry : value.items()) {
      parts_.chat_templates[std::string(entry["name"].string())] = entry["template"].string();
    }
  }

  void read_template_file(const std::string& name, const std::filesystem::path& path) {
    parts_.chat_templates[name] = TextFile(path, limit::text_bytes).text();
    if (parts_.chat_templates.size() > max_templates) {
      bad_input("{} has more than the limit of {} templates", files_.path().string(), max_templates);
    }
  }

  /// Later sources win.
  void read_chat_templates() {
    const std::filesystem::path& folder = files_.path();
    read_listed_templates(read_optional_json(folder / "chat_template.json")["chat_template"]);
    read_listed_templates(settings_["chat_template"]);
    if (os::is_present(folder / "chat_template.jinja")) read_template_file("default", folder / "chat_template.jinja");
    std::error_code no_such_folder;
    for (const auto& entry :
         std::filesystem::directory_iterator(folder / "additional_chat_templates", no_such_folder)) {
      if (entry.path().extension() == ".jinja") read_template_file(entry.path().stem().string(), entry.path());
    }
  }

  const ModelFiles& files_;
  TokenizerParts& parts_;
  Metadata tokenizer_;
  Metadata settings_;
  Metadata roles_;
  std::vector<std::string_view> spellings_;
  std::vector<TokenKind> kinds_;
  std::map<Token, Added> added_;
};

}  // namespace

void read_folder_tokenizer(const ModelFiles& files, TokenizerParts& parts) {
  if (!std::filesystem::is_directory(files.path())) {
    bad_input("{} holds only tensors; give the folder of the model", files.path().string());
  }
  if (!os::is_present(files.path() / "tokenizer.json")) {
    bad_input("{} has no tokenizer.json; transformers writes one when it saves the tokenizer", files.path().string());
  }
  FolderReader(files, parts).read();
}

}  // namespace engine
