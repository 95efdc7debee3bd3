// The body of a request, which goes as far as it can without a device. Its `route` and `model` are numbers that pick a
// dialect and a template, and `says` is the answer, unless a grammar leaves that to chance.
#include "core/chat/preparer.hpp"
#include "core/server/dialects/dialect.hpp"
#include "core/server/dialects/vectors.hpp"
#include "tests/fuzz/chat_models.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {
namespace {

using namespace chat;
using namespace server;

constexpr std::array dialects = {openai_chat, openai_completion, openai_response, anthropic_message};
constexpr size_t max_tokens = 96;
constexpr uint32_t context = 8192;

const Preparer& preparer_for(size_t model) {
  static std::array<std::optional<Preparer>, template_names.size()> preparers;
  std::optional<Preparer>& preparer = preparers.at(model);
  if (preparer) return *preparer;
  const Tokenizer tokenizer = make_tokenizer(template_names[model]);
  return preparer.emplace(tokenizer, LanguageModel{.vocabulary_size = static_cast<uint32_t>(tokenizer.size())});
}

void check_json(std::string_view text) {
  // A reply nests what it repeats of the request more deeply.
  try {
    JsonValue::parse(text, "it");
  } catch (const Error& error) {
    check(std::string_view(error.what()).starts_with("it is nested deeper"), "a reply is JSON");
  }
}

void check_events(std::string_view events) {
  for (size_t at = 0; (at = events.find("data: {", at)) != std::string_view::npos; at = events.find('\n', at)) {
    check_json(events.substr(at + 6, events.find('\n', at) - at - 6));
  }
}

void answer(const PreparedRequest& prepared, Translation& translation, std::string_view says, bool streams,
            std::minstd_rand random) {
  const Tokenizer& tokenizer = prepared.shape->format.tokenizer;
  const std::vector<Token> script = tokenizer.encode(says, {.add_special = false});
  const std::shared_ptr<grammar::Matcher> matcher = prepared.make_matcher();
  OutputParser parser(prepared.shape);
  Reply reply;
  Update update{.usage = {.prompt_tokens = prepared.prompt.size()}};
  for (size_t step = 0; !update.last; ++step) {
    Token token = step < script.size() ? script[step] : end_token;
    if (matcher && !allows(matcher->mask(), token)) token = draw(matcher->mask(), tokenizer, random);
    if (matcher) matcher->accept(token);
    if (matcher && tokenizer.is_end(token) && !accepts([&] { matcher->require_complete(); })) return;
    const bool is_cut = step == script.size() + max_tokens;
    update.output =
        is_cut || tokenizer.is_end(token) ? parser.finish(is_cut ? Finish::length : Finish::end) : parser.push(token);
    if (prepared.logprobs && step < 2) update.output.logprobs = {{std::string(tokenizer.bytes(token)), -1, {{"\xC3"}}}};
    update.usage.generated_tokens = step + 1;
    update.last = update.output.finish.has_value();
    reply.add(update);
    if (streams) check_events(translation.writer->events(update, reply));
  }
  check_json(translation.writer->whole(reply).text());
  check_events(translation.writer->failure_events({500, std::string(says)}));
  const bool must_call = translation.request.tool_choice.mode == ToolChoice::Mode::required;
  const std::string text = text_of(reply.choices[0], Piece::Kind::answer);
  const bool may_be_too_deep = std::ranges::count(text, '[') + std::ranges::count(text, '{') > 60;
  check(!must_call || may_be_too_deep || update.output.finish != Finish::end,
        "an output that must be a call is read as one");
}

void serve(std::string_view input) {
  const JsonValue body = JsonValue::parse(input, "the body");
  check(JsonValue::try_parse(body.json().text()).json().text() == body.json().text(), "JSON survives being written");
  const auto route = static_cast<size_t>(body["route"].integer(0, dialects.size() + 1));
  const Preparer& preparer = preparer_for(body["model"].integer(0, template_names.size() - 1));
  if (route >= dialects.size()) {
    static const Tokenizer tokenizer = make_tokenizer(template_names[0]);
    (route == dialects.size() ? read_embedding_request : read_rerank_request)(body, "name", tokenizer, context);
    return;
  }
  const std::string says = body["says"].string_or("");
  const bool streams = body["stream"].boolean_or(false);
  Translation translation = dialects[route](body, "name");
  const PreparedRequest prepared = preparer.prepare(translation.request, context);
  check(accepts([&] { answer(prepared, translation, says, streams, random_for(input)); }),
        "a request that was taken is answered");
}

const Target target("requests", serve);

}  // namespace
}  // namespace engine::fuzz
