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
#include "core/runtime/conversation.hpp"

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
    flags.add("--temperature", sampling_.temperature, "0 always takes the likeliest token");
    flags.add("--top-k", sampling_.top_k, "Draw from the N likeliest tokens; 0 for all");
    flags.add("--top-p", sampling_.top_p, "Draw from the likeliest tokens that make up this probability");
    flags.add("--min-p", sampling_.min_p, "Leave out tokens below this share of the best one's probability");
    flags.add("--repetition-penalty", sampling_.repetition_penalty, "Scales down tokens seen before; 1 for none");
    flags.add("--frequency-penalty", sampling_.frequency_penalty, "Taken off a logit for each use in the answer");
    flags.add("--presence-penalty", sampling_.presence_penalty, "Taken off the logit of a token used in the answer");
    flags.add("--seed", sampling_.seed, "Makes the draws repeatable; random by default");
    backend_.describe(flags);
  }

  int run(const GlobalFlags& global) override {
    check_flags(global);
    const std::optional<std::string> text = text_.read_with_piped_input();
    OpenModel opened = OpenModel::open(resolve_model(model_, global));
    start_conversation(opened.tokenizer);
    if (text) {
      const GenerationRequest request = request_for(*text, opened.network, opened.tokenizer);
      LoadedModel model = load_model(std::move(opened), backend_, global, {}, request.prompt.size());
      print_answer(model, request, global.json);
    } else {
      LoadedModel model = load_model(std::move(opened), backend_, global);
      chat(model, global);
    }
    return 0;
  }

 private:
  // Before anything is downloaded or loaded.
  void check_flags(const GlobalFlags& global) {
    const config::Sampling& configured = global.settings.sampling;
    const auto fill = [](auto& flag, const auto& setting) { flag = flag ? flag : setting; };
    fill(sampling_.temperature, configured.temperature);
    fill(sampling_.top_k, configured.top_k);
    fill(sampling_.top_p, configured.top_p);
    fill(sampling_.min_p, configured.min_p);
    fill(sampling_.repetition_penalty, configured.repetition_penalty);
    fill(sampling_.frequency_penalty, configured.frequency_penalty);
    fill(sampling_.presence_penalty, configured.presence_penalty);
    resolve_sampling(sampling_, {});
    check_stop_strings(stop_strings_);
    if (system_) utf8::require_valid(*system_, "the text of --system");
  }

  void start_conversation(const Tokenizer& tokenizer) {
    if (raw_) return;
    if (!tokenizer.chat_template().empty()) {
      conversation_.emplace(tokenizer, system_);
    } else if (system_) {
      bad_input("this model has no chat template, so it takes no --system message; use --raw");
    } else {
      log::warning("this model has no chat template, so it continues the text as with --raw");
    }
  }

  GenerationRequest request_for(const std::string& text, const LanguageModel& network,
                                const Tokenizer& tokenizer) const {
    std::vector<Token> prompt = conversation_ ? conversation_->prompt_for(text) : tokenizer.encode(text);
    if (conversation_ ? text.empty() : prompt.empty()) bad_input("the prompt is empty; use -p TEXT or -f FILE");
    return {.prompt = std::move(prompt),
            .max_tokens = max_tokens_,
            .sampling = resolve_sampling(sampling_, network.sampling),
            .stop_strings = stop_strings_,
            .starts_text = conversation_ || text.empty()};
  }

  void chat(LoadedModel& model, const GlobalFlags& global) {
    log::info("{}, with a context of {} tokens", describe_model(model), model.context());
    log::info("Ctrl-C stops an answer, /clear starts afresh, Ctrl-D or /exit leaves.");
    const os::InterruptCatcher catcher;
    const os::LineReader reader(ENGINE_LINE_EDITING != 0);
    for (auto message = read_message(reader); message && *message != "/exit"; message = read_message(reader)) {
      if (*message != "/clear") {
        take_turn(model, *message, global);
      } else if (conversation_) {
        conversation_->clear();
      }
    }
  }

  void take_turn(LoadedModel& model, const std::string& message, const GlobalFlags& global) {
    try {
      const Completion answer =
          print_answer(model, request_for(message, model.network(), model.tokenizer()), global.json);
      const bool withdrawn = answer.finish_reason == FinishReason::cancelled && answer.text.empty();
      if (conversation_ && !withdrawn) conversation_->add_turn(message, answer.text);
    } catch (const Error& error) {
      if (error.fault() != Fault::input) throw;
      log::write(log::Level::error, format("{}. This message was left out; /clear starts afresh.", error.what()));
    }
  }

  std::string model_ = default_model;
  TextFlags text_;
  bool raw_ = false;
  std::optional<std::string> system_;
  std::optional<uint32_t> max_tokens_;
  std::vector<std::string> stop_strings_;
  SamplingChoices sampling_;
  BackendFlags backend_;

  std::optional<Conversation> conversation_;  // none when text is continued
};

const Registration<RunCommand> registration("run", "Answer a prompt, or chat");

}  // namespace
}  // namespace engine::cli
