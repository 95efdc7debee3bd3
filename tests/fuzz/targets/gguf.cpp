// A GGUF file, which may have a second shard, as far as its graph, its weights and its tokenizer.

#include "tests/fuzz/model_use.hpp"
#include "tests/fuzz/scratch_folder.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {
namespace {

void run(std::string_view input) {
  constexpr std::string_view name = "model-00001-of-00002.gguf";
  const ScratchFolder folder(input, name);
  const ModelFiles files = ModelFiles::open(folder.path() / name);
  accepts([&] { use_model(files); });
  use_tokenizer(files);
}

const Target target("gguf", run);

}  // namespace
}  // namespace engine::fuzz
