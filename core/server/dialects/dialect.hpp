// A dialect translates a body to the one request type, and that request's updates back.
#pragma once

#include <memory>
#include <string>

#include "core/chat/reply.hpp"
#include "core/server/refusal.hpp"

namespace engine::server {

class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual Json whole(const chat::Reply& reply) = 0;

  /// The server-sent events of an update, which the reply already includes.
  virtual std::string events(const chat::Update& update, const chat::Reply& reply) = 0;
  /// Those that end a stream early.
  virtual std::string failure_events(const Refusal& refusal) = 0;
};

struct Translation {
  chat::Request request;
  std::unique_ptr<ReplyWriter> writer;
};

/// Each throws bad_input if the body is malformed, or asks for what the server cannot do.
using Dialect = Translation (*)(const JsonValue& body, const std::string& model);

Translation openai_chat(const JsonValue& body, const std::string& model);
Translation openai_completion(const JsonValue& body, const std::string& model);
Translation openai_response(const JsonValue& body, const std::string& model);
Translation anthropic_message(const JsonValue& body, const std::string& model);

}  // namespace engine::server
