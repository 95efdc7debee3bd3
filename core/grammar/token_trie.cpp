#include "core/grammar/token_trie.hpp"

#include <algorithm>
#include <limits>

#include "core/base/utf8.hpp"

namespace engine::grammar {
namespace {

constexpr uint8_t not_plain = TokenTrie::longest_plain + 1;

uint8_t plain_length(std::string_view bytes) {
  uint8_t length = 0;
  for (; !bytes.empty() && length < not_plain; ++length) {
    const auto [code, size] = utf8::first(bytes);
    if (code < ' ' || code == '"' || code == '\\') return not_plain;
    bytes.remove_prefix(size);
  }
  return length;
}

std::vector<std::pair<std::string, Token>> sorted_tokens(const Tokenizer& tokenizer, uint32_t vocabulary_size) {
  std::vector<std::pair<std::string, Token>> entries;
  for (Token token = 0; token < static_cast<Token>(std::min<size_t>(vocabulary_size, tokenizer.size())); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    const bool could_forge_control = bytes.find(control_begin) != std::string_view::npos;
    if (bytes.empty() || could_forge_control || tokenizer.is_end(token)) continue;
    if (bytes.size() < std::numeric_limits<uint16_t>::max() - 2) {
      entries.emplace_back(marked_bytes(tokenizer, token), token);
    }
  }
  std::ranges::sort(entries);
  return entries;
}

}  // namespace

std::string marked_bytes(const Tokenizer& tokenizer, Token token) {
  const std::string bytes(tokenizer.bytes(token));
  return tokenizer.is_control(token) ? control_begin + bytes + control_end : bytes;
}

TokenTrie::TokenTrie(Tokenizer tokenizer, uint32_t vocabulary_size)
    : tokenizer_(std::move(tokenizer)),
      vocabulary_size_(vocabulary_size),
      plain_masks_(longest_plain + 1, std::vector<uint32_t>((vocabulary_size + 31) / 32)) {
  std::vector<uint32_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].after_subtree = nodes_.size();
  };
  for (const auto& [bytes, token] : sorted_tokens(tokenizer_, vocabulary_size)) {
    size_t shared = 0;
    while (shared < path.size() && nodes_[path[shared]].byte == static_cast<uint8_t>(bytes[shared])) ++shared;
    climb_to(shared);
    for (size_t depth = shared; depth < bytes.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({.first_token = static_cast<uint32_t>(tokens_.size()),
                        .depth = static_cast<uint16_t>(depth),
                        .byte = static_cast<uint8_t>(bytes[depth])});
    }
    tokens_.push_back(token);
    height_ = std::max(height_, bytes.size());

    const uint8_t length = plain_length(bytes);
    for (const uint32_t node : path) nodes_[node].plain_run = std::max(nodes_[node].plain_run, length);
    for (size_t run = length; run <= longest_plain; ++run) plain_masks_[run][token / 32] |= 1U << token % 32;
  }
  climb_to(0);
  nodes_.push_back({.first_token = static_cast<uint32_t>(tokens_.size())});
}

}  // namespace engine::grammar
