#include "core/base/error.hpp"
#include "core/cli/command.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/terminal.hpp"
#include "core/cli/text_input.hpp"
#include "core/formats/model_files.hpp"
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

  int run(const GlobalFlags& global) override {
    const ChatTemplate chat_template = load(global);
    print_untrusted(chat_template.render_json(read_text_file(context_)).text);
    return 0;
  }

  ChatTemplate load(const GlobalFlags& global) const {
    if (source_.ends_with(".jinja")) return ChatTemplate(read_text_file(source_));
    const Tokenizer tokenizer = Tokenizer::load(ModelFiles::open(resolve_model(source_, global)));
    if (tokenizer.chat_template().empty()) {
      bad_input("{} has no chat template; give a FILE.jinja in its place", source_);
    }
    return ChatTemplate(tokenizer.chat_template(), std::string(tokenizer.bos_text()),
                        std::string(tokenizer.eos_text()));
  }

  std::string source_;
  std::string context_;
};

const Registration<TemplateCommand> registration("template", "Print the prompt that a chat template renders");

}  // namespace
}  // namespace engine::cli
