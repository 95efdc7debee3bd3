#include "core/base/error.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/model_loading.hpp"
#include "core/cli/terminal.hpp"
#include "core/cli/text_input.hpp"
#include "core/runtime/embedding.hpp"

namespace engine::cli {
namespace {

class EmbedCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "A model for embeddings").required();
    text_.describe(flags);
    backend_.describe(flags);
  }

  void run(const GlobalFlags& global) override {
    const std::string text = text_.read_required();
    if (text.empty()) bad_input("the text is empty; use -p TEXT or -f FILE");
    OpenModel opened = OpenModel::from(open_model_files(model_, global));
    require_task(opened.network, Task::embed);
    const std::vector<Token> tokens = opened.tokenizer.encode(text, {.parse_special = false});
    const uint32_t most = backend_.context.value_or(opened.network.trained_context);
    if (tokens.size() > most) bad_input("the text has {} tokens, but the context holds {}", tokens.size(), most);

    const Workload workload{.context = std::max<uint32_t>(tokens.size(), 1)};
    LoadedModel model = load_model(std::move(opened), backend_, global, workload, 0, Task::embed);
    const std::vector<float> vector = embed(model, {tokens}).vectors.front();
    print_json(global.json ? result_json(model).set("prompt_tokens", tokens.size()).set("embedding", vector)
                           : Json(vector));
  }

 private:
  std::string model_;
  TextFlags text_{TextFlags::LineEnds::plain};
  BackendFlags backend_;
};

const Registration<EmbedCommand> registration("embed", "Print the embedding of a text");

}  // namespace
}  // namespace engine::cli
