#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/base/utf8.hpp"
#include "core/cli/answer.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/model_loading.hpp"
#include "core/cli/terminal.hpp"
#include "core/cli/text_input.hpp"
#include "core/os/interrupt.hpp"
#include "core/os/line_reader.hpp"
#include "core/setup/sampling_flags.hpp"

namespace engine::cli {
namespace {

constexpr const char* default_model = "hf:HuggingFaceTB/SmolLM2-135M-Instruct";

// Nothing at the end of the input. Ctrl-C starts the message afresh, and a backslash at a line's end continues it.
std::optional<std::string> read_message(const os::LineReader& reader) {
  using Outcome = os::LineReader::Outcome;
  std::string message;
  for (std::string line;;) {
    const Outcome outcome = reader.read(message.empty() ? "> " : ". ", line);
    if (outcome == Outcome::end_of_input) return std::nullopt;
    if (outcome == Outcome::interrupted) {
      log::info("Ctrl-D or /exit leaves the chat.");
      message.clear();
      continue;
    }
    message += line;
    if (line.ends_with('\\')) {
      message.back() = '\n';
    } else if (!message.empty()) {
      return message;
    }
  }
}

class RunCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "A GGUF file, a Hugging Face folder, hf:owner/repo[:quant], demo, or an alias");
    text_.describe(flags);
    flags.add("--raw", raw_, "Continue the text, with no chat template");
    flags.add("--system", system_, "The system message").excludes("--raw");
    flags.add("-n,--max-tokens", max_tokens_, "The most tokens to generate").range(1);
    flags.add("--stop", stop_strings_, "End the answer before this text; may be repeated");
    flags.add("--json-schema", schema_source_, "Answer with JSON that meets the schema in this file, or this schema")
        .value_name("FILE")
        .excludes("--stop");
    describe_sampling(flags, sampling_);
    backend_.describe(flags);
  }

  void run(const GlobalFlags& global) override {
    check_flags(global);
    const std::optional<std::string> text = text_.read_with_piped_input();
    OpenModel opened = OpenModel::from(open_model_files(model_, global));
    start_conversation(opened);
    if (text) {
      const chat::PreparedRequest request = request_for(*text);
      LoadedModel model = load_model(std::move(opened), backend_, global, {}, request.prompt.size());
      print_answer(model, request, global.json);
    } else {
      LoadedModel model = load_model(std::move(opened), backend_, global);
      converse(model, global);
    }
  }

 private:
  // Before anything is downloaded or loaded.
  void check_flags(const GlobalFlags& global) {
    chat::fill_gaps(sampling_, configured_sampling(global.settings.sampling));
    resolve_sampling(sampling_, {});
    check_stop_strings(stop_strings_);
    if (system_) utf8::require_valid(*system_, "the text of --system");
    if (!schema_source_) return;
    const bool is_inline = chat::trimmed(*schema_source_).starts_with('{');
    schema_ = JsonValue::parse(is_inline ? *schema_source_ : read_text_file(*schema_source_), "the schema");
    if (!schema_) schema_.reject("must be an object");
  }

  void start_conversation(const OpenModel& model) {
    preparer_.emplace(model.tokenizer, model.network);
    if (system_) messages_.push_back({chat::Role::system, *system_});
    if (raw_ || !model.tokenizer.chat_template().empty()) return;
    if (system_) bad_input("this model has no chat template, so it takes no --system message; use --raw");
    log::warning("this model has no chat template, so it continues the text as with --raw");
    raw_ = true;
  }

  chat::PreparedRequest request_for(const std::string& text) const {
    chat::Request request{
        .schema = schema_, .max_tokens = max_tokens_, .sampling = sampling_, .stop_strings = stop_strings_};
    if (raw_) {
      request.text = text;
    } else {
      request.messages = messages_;
      request.messages.push_back({chat::Role::user, text});
    }
    chat::PreparedRequest prepared = preparer_->prepare(request);
    if (raw_ ? prepared.prompt.empty() : text.empty()) bad_input("the prompt is empty; use -p TEXT or -f FILE");
    return prepared;
  }

  void converse(LoadedModel& model, const GlobalFlags& global) {
    log::info("{}, with a context of {} tokens", describe_model(model), model.context());
    log::info("Ctrl-C stops an answer, /clear starts afresh, Ctrl-D or /exit leaves.");
    const os::InterruptCatcher catcher;
    const os::LineReader reader(ENGINE_LINE_EDITING != 0);
    for (auto message = read_message(reader); message && *message != "/exit"; message = read_message(reader)) {
      if (*message != "/clear") {
        take_turn(model, *message, global);
      } else {
        messages_.resize(system_ ? 1 : 0);
      }
    }
  }

  void take_turn(LoadedModel& model, const std::string& message, const GlobalFlags& global) {
    try {
      const Completion answer = print_answer(model, request_for(message), global.json);
      const bool withdrawn = answer.finish_reason == FinishReason::cancelled && answer.text.empty();
      if (raw_ || withdrawn) return;
      messages_.push_back({chat::Role::user, message});
      messages_.push_back({chat::Role::assistant, answer.text});
    } catch (const Error& error) {
      if (error.fault() != Fault::input) throw;
      log::write(log::Level::error, format("{}. This message was left out; /clear starts afresh.", error.what()));
    }
  }

  std::string model_ = default_model;
  TextFlags text_{TextFlags::LineEnds::plain};
  bool raw_ = false;
  std::optional<std::string> system_;
  std::optional<uint32_t> max_tokens_;
  std::vector<std::string> stop_strings_;
  std::optional<std::string> schema_source_;
  SamplingChoices sampling_;
  BackendFlags backend_;

  JsonValue schema_;
  std::optional<chat::Preparer> preparer_;
  std::vector<chat::Message> messages_;
};

const Registration<RunCommand> registration("run", "Answer a prompt, or chat");

}  // namespace
}  // namespace engine::cli
