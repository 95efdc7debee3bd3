#include "core/cli/command.hpp"
#include "core/cli/json.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/text_input.hpp"
#include "core/text/tokenizer.hpp"

namespace engine::cli {
namespace {

class TokenizeCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "The model whose tokenizer is used").required();
    text_.describe(flags);
    flags.add("--no-special", no_special_, "Neither add nor parse special tokens");
  }

  void run(const GlobalFlags& global) override {
    const std::string text = text_.read_required();
    const Tokenizer tokenizer = Tokenizer::load(open_model_files(model_, global));
    print_json(tokenizer.encode(text, {.add_special = !no_special_, .parse_special = !no_special_}));
  }

 private:
  std::string model_;
  TextFlags text_;
  bool no_special_ = false;
};

const Registration<TokenizeCommand> registration("tokenize", "Print the token ids of a text");

}  // namespace
}  // namespace engine::cli
