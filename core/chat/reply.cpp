#include "core/chat/reply.hpp"

#include <random>

namespace engine::chat {

void Reply::add(const Update& update) {
  usage = update.usage;
  if (choices.size() <= update.choice) choices.resize(update.choice + 1);
  Output& sum = choices[update.choice];
  for (const Piece& piece : update.output.pieces) {
    if (piece.kind != Piece::Kind::call && !sum.pieces.empty() && sum.pieces.back().kind == piece.kind) {
      sum.pieces.back().text += piece.text;
    } else {
      sum.pieces.push_back(piece);
    }
  }
  sum.logprobs.insert(sum.logprobs.end(), update.output.logprobs.begin(), update.output.logprobs.end());
  sum.finish = update.output.finish;
  sum.stop_string = update.output.stop_string;
}

std::string text_of(const Output& output, Piece::Kind kind) {
  std::string text;
  for (const Piece& piece : output.pieces) {
    if (piece.kind == kind) text += piece.text;
  }
  return text;
}

std::string random_id(size_t length) {
  constexpr std::string_view alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 | std::random_device()());
  std::string id(length, ' ');
  for (char& character : id) character = alphabet[random() % alphabet.size()];
  return id;
}

}  // namespace engine::chat
