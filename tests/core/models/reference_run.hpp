#pragma once

#include <engine/kit/reference.hpp>
#include <filesystem>
#include <span>
#include <vector>

#include "core/models/language_model.hpp"

namespace engine::testing {

std::filesystem::path model_fixture(const std::string& name);

/// One sequence on the kit's reference backend.
class ReferenceRun {
 public:
  enum class Rows { all, last };

  ReferenceRun(const ModelFiles& files, uint32_t context);

  /// Appends the tokens in one step and returns their logits.
  std::vector<float> feed(std::span<const int32_t> tokens, Rows rows = Rows::all);

 private:
  LanguageModel model_;
  kit::Limits limits_;
  kit::StateSize state_;
  kit::ReferenceBackend backend_;
  std::unique_ptr<kit::Executor> executor_;
  kit::Sequence sequence_;
};

}  // namespace engine::testing
