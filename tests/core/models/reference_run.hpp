#pragma once

#include <engine/kit/reference.hpp>
#include <filesystem>
#include <span>
#include <vector>

#include "core/models/language_model.hpp"

namespace engine::testing {

std::filesystem::path model_fixture(const std::string& name);

/// A few sequences on the kit's reference backend.
class ReferenceRun {
 public:
  enum class Rows { all, last };

  struct Run {
    uint32_t sequence = 0;
    std::span<const int32_t> tokens;
  };

  static constexpr uint32_t sequence_count = 3;

  ReferenceRun(const ModelFiles& files, uint32_t context);

  /// Appends the tokens in one step and returns their logits.
  std::vector<float> feed(std::span<const int32_t> tokens, Rows rows = Rows::all) { return feed({{0, tokens}}, rows); }
  /// The same for several sequences. For an encoder, the second half of a run has the second token type.
  std::vector<float> feed(const std::vector<Run>& runs, Rows rows);

 private:
  LanguageModel model_;
  kit::Limits limits_;
  kit::StateSize state_;
  kit::ReferenceBackend backend_;
  std::unique_ptr<kit::Executor> executor_;
  std::vector<kit::Sequence> sequences_;
};

}  // namespace engine::testing
