#pragma once

#include "core/server/dialects/dialect.hpp"

namespace engine::server {

/// For dialects that stream one choice as a list of blocks, each of which is opened, filled and closed.
class BlockWriter : public ReplyWriter {
 public:
  std::string events(const chat::Update& update, const chat::Reply& reply) final {
    std::string text = update.usage.generated_tokens == 1 ? begin(reply) : "";
    const std::vector<chat::Piece>& blocks = reply.choices[0].pieces;
    for (const chat::Piece& piece : update.output.pieces) {
      if (opened_ == 0 || piece.kind == chat::Piece::Kind::call || piece.kind != blocks[opened_ - 1].kind) {
        if (opened_ > 0) text += close(opened_ - 1, reply);
        text += open(opened_++, piece);
      }
      text += fill(opened_ - 1, piece, reply);
    }
    if (update.last && opened_ > 0) text += close(opened_ - 1, reply);
    return update.last ? text + end(reply) : text;
  }

 private:
  virtual std::string begin(const chat::Reply& reply) = 0;
  virtual std::string open(size_t index, const chat::Piece& first) = 0;
  virtual std::string fill(size_t index, const chat::Piece& piece, const chat::Reply& reply) = 0;
  virtual std::string close(size_t index, const chat::Reply& reply) = 0;
  virtual std::string end(const chat::Reply& reply) = 0;

  size_t opened_ = 0;
};

}  // namespace engine::server
