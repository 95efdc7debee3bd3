// A Hugging Face folder, with config.json and one safetensors file or shards, as far as its graph and its weights.

#include "tests/fuzz/model_use.hpp"
#include "tests/fuzz/scratch_folder.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {
namespace {

void run(std::string_view input) {
  const ScratchFolder folder(input, "config.json");
  use_model(ModelFiles::open(folder.path()));
}

const Target target("safetensors", run);

}  // namespace
}  // namespace engine::fuzz
