#include "core/base/error.hpp"
#include "core/cli/command.hpp"
#include "core/cli/json.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/terminal.hpp"
#include "core/cli/text_input.hpp"
#include "core/formats/json.hpp"
#include "core/text/chat/chat_template.hpp"
#include "core/text/tokenizer.hpp"

namespace engine::cli {
namespace {

class TemplateCommand : public Command {
  void describe(Flags& flags) override {
    flags.add("MODEL", source_, "A model, or a template in a file whose name ends in .jinja").required();
    flags.add("-f,--file", context_, "A JSON object with `messages` and any other variables; - is standard input")
        .value_name("CONTEXT.json")
        .required();
  }

  void run(const GlobalFlags& global) override {
    const std::string context = read_text_file(context_);
    const std::string text = load(context, global).render_json(context).text;
    global.json ? print_json(Json::object().set("text", text)) : print_untrusted(text);
  }

  ChatTemplate load(const std::string& context, const GlobalFlags& global) const {
    if (source_.ends_with(".jinja")) return ChatTemplate(read_text_file(source_));
    const Tokenizer tokenizer = Tokenizer::load(open_model_files(source_, global));
    std::string_view source = tokenizer.chat_template("tool_use");
    if (source.empty() || !parse_json(context, "the context")["tools"]) source = tokenizer.chat_template();
    if (source.empty()) bad_input("{} has no chat template; give a FILE.jinja in its place", source_);
    return ChatTemplate(source, std::string(tokenizer.bos_text()), std::string(tokenizer.eos_text()));
  }

  std::string source_;
  std::string context_;
};

const Registration<TemplateCommand> registration("template", "Print the prompt that a chat template renders");

}  // namespace
}  // namespace engine::cli
