#include "core/base/error.hpp"
#include "core/base/log.hpp"
#include "core/cli/model_argument.hpp"
#include "core/cli/model_loading.hpp"
#include "core/cli/progress_bar.hpp"
#include "core/cli/terminal.hpp"
#include "core/cli/text_input.hpp"
#include "core/runtime/perplexity.hpp"

namespace engine::cli {
namespace {

constexpr uint32_t default_chunk_length = 512;

Json quality_json(const LoadedModel& model, size_t chunks, const Quality& quality) {
  const auto reference = [&](double ReferenceDistance::* figure) {
    return quality.reference ? Json(*quality.reference.*figure) : Json();
  };
  return result_json(model)
      .set("chunks", chunks)
      .set("scored_tokens", quality.scored_tokens)
      .set("perplexity", quality.perplexity)
      .set("standard_error", quality.standard_error)
      .set("logits_hash", format("{:016x}", quality.logits_hash))
      .set("reference_perplexity", reference(&ReferenceDistance::perplexity))
      .set("mean_kl", reference(&ReferenceDistance::mean_kl))
      .set("top1_agreement", reference(&ReferenceDistance::top1_agreement))
      .set("max_relative_error", reference(&ReferenceDistance::max_relative_error));
}

void print_quality(const Quality& quality) {
  print(format("perplexity            {:.4f} +/- {:.4f}\n", quality.perplexity, quality.standard_error));
  if (const auto& reference = quality.reference) {
    print(format("reference perplexity  {:.4f} (the device's is {:+.3f}% from it)\n", reference->perplexity,
                 100 * (quality.perplexity / reference->perplexity - 1)));
    print(format("mean KL               {:.3g}\n", reference->mean_kl));
    print(format("top-1 agreement       {:.2f}%\n", 100 * reference->top1_agreement));
    print(format("max relative error    {:.3g}\n", reference->max_relative_error));
  }
  print(format("logits hash           {:016x}\n", quality.logits_hash));
}

class PerplexityCommand : public Command {
 public:
  void describe(Flags& flags) override {
    flags.add("MODEL", model_, "The model to score").required();
    text_.describe(flags);
    flags.add("--chunks", chunks_, "Score only the first N chunks of --context tokens (512 by default)").range(1);
    flags.add("--step", step_, "Feed N tokens of a chunk at a time; 1 takes the decode path").range(1, 1 << 16);
    flags.add("--batch", batch_, "Chunks to score side by side").range(1, 4096);
    flags.add("--against-reference", against_reference_, "Also run the reference ops, which are slow, and compare");
    backend_.describe(flags);
  }

  void run(const GlobalFlags& global) override {
    const std::string text = text_.read_required();
    OpenModel opened = OpenModel::from(open_model_files(model_, global));
    const uint32_t length = backend_.context.value_or(std::min(default_chunk_length, opened.network.trained_context));
    require_trained_context(opened.network, length);
    const std::vector<Chunk> chunks = cut_into_chunks(opened.tokenizer, text, length, chunks_.value_or(SIZE_MAX));
    if (chunks_ && chunks.size() < *chunks_) log::warning("the text makes only {} chunks", chunks.size());
    if (chunks.size() < batch_) {
      bad_input("--batch {} needs as many chunks, but there are {}. Use more text or a smaller --context.", batch_,
                chunks.size());
    }

    ScoringOptions options{.batch = batch_, .step = step_};
    LoadedModel model = load_model(std::move(opened), backend_, global, workload_for(length, options));
    if (against_reference_) options.reference = &model.network();
    ProgressBar bar("scoring");
    options.progress = [&](size_t done, size_t total) { bar.update(done, total); };
    const Quality quality = measure_quality(model.scheduler(), chunks, options);
    bar.clear();

    if (global.json) {
      print_json(quality_json(model, chunks.size(), quality));
    } else {
      log::info("scored {} tokens in {} chunks of {} with {}", quality.scored_tokens, chunks.size(), length,
                describe_model(model));
      print_quality(quality);
    }
  }

 private:
  std::string model_;
  TextFlags text_;
  std::optional<size_t> chunks_;
  std::optional<uint32_t> step_;
  uint32_t batch_ = 1;
  bool against_reference_ = false;
  BackendFlags backend_;
};

const Registration<PerplexityCommand> registration("perplexity",
                                                   "Measure quality, and distance from the reference ops");

}  // namespace
}  // namespace engine::cli
