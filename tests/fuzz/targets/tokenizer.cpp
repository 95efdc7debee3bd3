// tokenizer.json and the files beside it, as far as encoding and decoding.

#include "tests/fuzz/model_use.hpp"
#include "tests/fuzz/scratch_folder.hpp"
#include "tests/fuzz/target.hpp"

namespace engine::fuzz {
namespace {

void run(std::string_view input) {
  const ScratchFolder folder(input, "config.json");
  use_tokenizer(ModelFiles::open(folder.path()));
}

const Target target("tokenizer", run);

}  // namespace
}  // namespace engine::fuzz
