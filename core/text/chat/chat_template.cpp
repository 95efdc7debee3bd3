#include "core/text/chat/chat_template.hpp"

#include "core/base/error.hpp"
#include "core/text/jinja/evaluator.hpp"
#include "core/text/jinja/json_reader.hpp"

namespace engine {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::Origin;
using jinja::Sandbox;
using jinja::Text;
using jinja::Value;

Dict& read_variables(std::string_view json) {
  const Value value = jinja::read_json(json);
  if (!value.is(Kind::dict)) bad_input("the variables of a chat template must be a JSON object");
  return value.dict();
}

/// A copy in which every string, keys too, is content.
Value as_content(const Value& value) {
  if (value.is(Kind::string)) return Value(Text(value.view(), Origin::content));
  if (value.is(Kind::list)) {
    jinja::Values items;
    for (const Value& item : value.list().items()) items.push_back(as_content(item));
    return Value(std::move(items));
  }
  if (!value.is(Kind::dict)) return value;
  auto& copy = Sandbox::make<Dict>();
  for (const auto& [key, item] : value.dict().entries()) copy.set(as_content(key), as_content(item));
  return Value(copy);
}

void mark_content(Dict& variables) {
  for (const char* name : {"messages", "tools", "documents"}) {
    if (const Value* value = variables.find(Value(name))) variables.set(Value(name), as_content(*value));
  }
  // Templates build special tokens from roles, as in '<|' + role + '|>'.
  const Value* messages = variables.find(Value("messages"));
  if (messages == nullptr || !messages->is(Kind::list)) return;
  const Value role_key("role");
  for (const Value& message : messages->list().items()) {
    const Value* role = message.is(Kind::dict) ? message.dict().find(role_key) : nullptr;
    if (role != nullptr && role->is(Kind::string)) message.dict().set(role_key, Value(role->view()));
  }
}

Prompt render_prompt(const jinja::Template& source, Dict& variables, std::string_view bos, std::string_view eos) {
  const auto set_default = [&](std::string_view name, const Value& value) {
    if (variables.find(Value(name)) == nullptr) variables.set(Value(name), value);
  };
  // What transformers passes when its caller does not. It leaves out a token that the model lacks.
  if (!bos.empty()) set_default("bos_token", Value(bos));
  if (!eos.empty()) set_default("eos_token", Value(eos));
  set_default("tools", Value::none());
  set_default("documents", Value::none());
  set_default("add_generation_prompt", Value::boolean(false));
  mark_content(variables);
  const Text text = jinja::render(source, variables);
  return {std::string(text.view()), text.content_spans()};
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token)
    : template_(std::make_shared<jinja::Template>(source)),
      bos_token_(std::move(bos_token)),
      eos_token_(std::move(eos_token)) {}

Prompt ChatTemplate::render(std::span<const Message> messages, bool add_generation_prompt,
                            std::string_view variables) const {
  const Sandbox sandbox;
  jinja::Values conversation;
  for (const Message& message : messages) {
    auto& fields = Sandbox::make<Dict>();
    fields.set(Value("role"), Value(message.role));
    fields.set(Value("content"), Value(message.content));
    conversation.emplace_back(fields);
  }
  Dict& context = read_variables(variables);
  context.set(Value("messages"), Value(std::move(conversation)));
  context.set(Value("add_generation_prompt"), Value::boolean(add_generation_prompt));
  return render_prompt(*template_, context, bos_token_, eos_token_);
}

Prompt ChatTemplate::render_json(std::string_view context) const {
  const Sandbox sandbox;
  return render_prompt(*template_, read_variables(context), bos_token_, eos_token_);
}

}  // namespace engine
