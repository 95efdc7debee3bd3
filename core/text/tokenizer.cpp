#include "core/text/tokenizer.hpp"

#include <algorithm>

#include "core/base/utf8.hpp"
#include "core/formats/model_files.hpp"
#include "core/text/tokens/tokenizer_parts.hpp"

namespace engine {
namespace {

/// GGUF has room for three end tokens and converters often fill in one, so the usual ones are also known by name.
void complete_end_tokens(TokenizerParts& parts) {
  const auto control = [&](std::string_view spelling) {
    const Token token = parts.vocabulary.find(spelling);
    return token != no_token && parts.vocabulary.kind(token) == TokenKind::control ? token : no_token;
  };
  auto& ends = parts.end_tokens;
  ends.push_back(parts.eos);
  for (const char* spelling : {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<eos>",
                               "<end_of_turn>", "<turn|>", "<|return|>", "<|call|>"}) {
    ends.push_back(control(spelling));
  }
  // In the Harmony format <|end|> closes one message of several, and <|return|> the answer.
  if (control("<|return|>") == no_token) ends.push_back(control("<|end|>"));
  // Gemma 4 stops for a tool's result with this token, which GGUF does not count as a control token.
  if (control("<turn|>") != no_token) ends.push_back(parts.vocabulary.find("<|tool_response>"));
  std::erase(ends, no_token);
  std::sort(ends.begin(), ends.end());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
}

std::optional<Token> if_any(Token token) { return token == no_token ? std::nullopt : std::optional(token); }

}  // namespace

Tokenizer Tokenizer::load(const ModelFiles& files) {
  auto parts = std::make_shared<TokenizerParts>();
  (files.format() == ModelFormat::gguf ? read_gguf_tokenizer : read_folder_tokenizer)(files, *parts);
  complete_end_tokens(*parts);
  return Tokenizer(std::move(parts));
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  StreamDecoder decoder(*this, {.starts_text = true});
  std::string text;
  for (const Token token : tokens) text += decoder.push(token);
  return text + decoder.finish();
}

size_t Tokenizer::size() const { return parts_->vocabulary.size(); }

std::string_view Tokenizer::bytes(Token token) const {
  return parts_->vocabulary.contains(token) ? parts_->vocabulary.bytes(token) : std::string_view();
}

bool Tokenizer::is_control(Token token) const {
  return parts_->vocabulary.contains(token) && parts_->vocabulary.kind(token) == TokenKind::control;
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  return if_any(parts_->vocabulary.find(spelling));
}

std::optional<Token> Tokenizer::bos() const { return if_any(parts_->bos); }
std::optional<Token> Tokenizer::eos() const { return if_any(parts_->eos); }
std::string_view Tokenizer::bos_text() const { return bytes(parts_->bos); }
std::string_view Tokenizer::eos_text() const { return bytes(parts_->eos); }
bool Tokenizer::adds_bos() const { return !parts_->prefix.empty() && parts_->prefix.front() == parts_->bos; }

std::span<const Token> Tokenizer::end_tokens() const { return parts_->end_tokens; }

bool Tokenizer::is_end(Token token) const {
  return std::binary_search(parts_->end_tokens.begin(), parts_->end_tokens.end(), token);
}

std::string_view Tokenizer::chat_template(std::string_view name) const {
  const auto found = parts_->chat_templates.find(name);
  return found == parts_->chat_templates.end() ? std::string_view() : found->second;
}

StreamDecoder::StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options)
    : tokenizer_(std::move(tokenizer)),
      show_control_(options.show_control),
      drop_space_(options.starts_text && tokenizer_.parts_->adds_leading_space) {}

std::string StreamDecoder::push(Token token) {
  if (tokenizer_.is_control(token) && !show_control_) return {};
  std::string_view bytes = tokenizer_.bytes(token);
  if (drop_space_ && !tokenizer_.is_control(token) && !bytes.empty()) {
    drop_space_ = false;
    if (bytes.starts_with(' ')) bytes.remove_prefix(1);
  }
  pending_ += bytes;

  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const auto [code, size] = utf8::first(rest);
    if (code == utf8::Character::unfinished) break;
    text += code == utf8::Character::invalid ? utf8::replacement : rest.substr(0, size);
    rest.remove_prefix(size);
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string StreamDecoder::finish() {
  const bool cut_short = !pending_.empty();
  pending_.clear();
  return std::string(cut_short ? utf8::replacement : "");
}

}  // namespace engine
