#include "core/runtime/perplexity.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <engine/kit/reference.hpp>

#include "core/base/error.hpp"
#include "core/models/language_model.hpp"

namespace engine {
namespace {

using Logits = std::span<const float>;

// Rows of logits are large, and the matrix product that makes them gains little from more at once.
constexpr uint32_t wanted_rows_per_step = 256;

uint32_t first_scored(size_t chunk_length) { return static_cast<uint32_t>(chunk_length / 2); }
size_t scored_rows(size_t chunk_length) { return chunk_length - 1 - first_scored(chunk_length); }

double log_sum_exp(Logits logits) {
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

/// A scored row: its number among those of the chunks that run together, and the token that it should predict.
using RowListener = std::function<void(size_t row, Logits logits, Token next)>;

void score(Scheduler& scheduler, std::span<const Chunk> chunks, std::optional<uint32_t> step,
           const RowListener& listen) {
  const auto length = static_cast<uint32_t>(chunks.front().size());
  const uint32_t first = first_scored(length);
  std::vector<RequestId> ids;
  for (const Chunk& chunk : chunks) {
    ids.push_back(scheduler.add(
        {.prompt = chunk, .score_from = first, .tokens_per_step = step.value_or(length), .use_prefix_cache = false}));
  }
  while (scheduler.busy()) {
    for (const Event& event : scheduler.advance()) {
      require_finite(event);
      if (event.last) continue;  // nothing follows it in the chunk
      const size_t chunk = std::ranges::find(ids, event.request) - ids.begin();
      listen(chunk * scored_rows(length) + event.index - first, event.logits, chunks[chunk][event.index + 1]);
    }
  }
}

// The reference ops decode every weight for every step, so short chunks share one.
Capacity reference_capacity(const LanguageModel& model, uint32_t chunk_length, uint32_t batch) {
  const uint32_t sequences = std::clamp(wanted_rows_per_step / chunk_length, 1U, batch);
  return capacity_for(model, workload_for(chunk_length, {.batch = sequences}),
                      {.context = chunk_length, .sequences = sequences});
}

/// Runs chunks through the reference ops, and sums up how far a device's logits are from theirs.
class Comparison {
 public:
  Comparison(const LanguageModel& model, uint32_t chunk_length, uint32_t batch)
      : capacity_(reference_capacity(model, chunk_length, batch)),
        executor_(backend_.load(model.graph, capacity_.limits, *model.weights)),
        scheduler_(*executor_, capacity_) {}

  void add(std::span<const Chunk> chunks, Logits device_rows) {
    score(scheduler_, chunks, {}, [&](size_t row, Logits reference, Token next) {
      add_row(device_rows.subspan(row * reference.size(), reference.size()), reference, next);
    });
  }

  ReferenceDistance result() const {
    return {std::exp(loss_ / rows_), divergence_ / rows_, agreements_ / rows_, max_relative_error_};
  }

 private:
  void add_row(Logits device, Logits reference, Token next) {
    const double device_total = log_sum_exp(device);
    const double reference_total = log_sum_exp(reference);
    double error_squares = 0;
    double reference_squares = 0;
    for (size_t token = 0; token < reference.size(); ++token) {
      const double expected = reference[token];
      if (std::isinf(expected)) continue;
      const double error = expected - device[token];
      divergence_ += std::exp(expected - reference_total) * (error - reference_total + device_total);
      error_squares += error * error;
      reference_squares += expected * expected;
    }
    const auto best = [](Logits logits) { return std::ranges::max_element(logits) - logits.begin(); };
    if (best(device) == best(reference)) ++agreements_;
    max_relative_error_ = std::max(max_relative_error_, std::sqrt(error_squares / reference_squares));
    loss_ += reference_total - reference[next];
    ++rows_;
  }

  kit::ReferenceBackend backend_;
  Capacity capacity_;
  std::unique_ptr<kit::Executor> executor_;
  Scheduler scheduler_;

  double rows_ = 0;
  double loss_ = 0;
  double divergence_ = 0;
  double agreements_ = 0;
  double max_relative_error_ = 0;
};

Quality summarise(std::span<const double> losses, std::span<const uint64_t> hashes) {
  const auto count = static_cast<double>(losses.size());
  double mean = 0;
  for (const double loss : losses) mean += loss / count;
  double variance = 0;
  for (const double loss : losses) variance += (loss - mean) * (loss - mean) / count;
  return {.scored_tokens = losses.size(),
          .perplexity = std::exp(mean),
          .standard_error = std::exp(mean) * std::sqrt(variance / std::max(count - 1, 1.0)),
          .logits_hash = XXH3_64bits(hashes.data(), hashes.size_bytes())};
}

}  // namespace

std::vector<Chunk> cut_into_chunks(const Tokenizer& tokenizer, std::string_view text, uint32_t length, size_t most) {
  if (length < 3) bad_input("a chunk of {} tokens has none to score; it takes at least 3", length);
  const std::vector<Token> tokens = tokenizer.encode(text, {.parse_special = false});
  if (tokens.size() < length) {
    bad_input("the text has {} tokens, fewer than one chunk of {}. Use a longer text or a smaller --context.",
              tokens.size(), length);
  }
  std::vector<Chunk> chunks;
  for (size_t start = 0; start + length <= tokens.size() && chunks.size() < most; start += length) {
    Chunk& chunk = chunks.emplace_back(tokens.data() + start, tokens.data() + start + length);
    if (tokenizer.adds_bos()) chunk.front() = *tokenizer.bos();
  }
  return chunks;
}

Workload workload_for(uint32_t chunk_length, const ScoringOptions& options) {
  const uint32_t step_tokens = std::min(options.step.value_or(0), chunk_length) * options.batch;
  return {.context = chunk_length,
          .sequences = options.batch,
          .step_tokens = step_tokens,
          .wanted_rows = options.step ? step_tokens : wanted_rows_per_step,
          .revisits_prefixes = false};
}

Quality measure_quality(Scheduler& scheduler, std::span<const Chunk> chunks, const ScoringOptions& options) {
  const auto length = static_cast<uint32_t>(chunks.front().size());
  const size_t rows = scored_rows(length);
  const size_t width = scheduler.capacity().vocabulary_size;
  std::optional<Comparison> comparison;
  if (options.reference != nullptr) comparison.emplace(*options.reference, length, options.batch);

  // Kept by row, so that the results do not depend on the order in which a batch delivers them.
  std::vector<double> losses(chunks.size() * rows);
  std::vector<uint64_t> hashes(losses.size());
  std::vector<float> device_rows(comparison ? std::min<size_t>(options.batch, chunks.size()) * rows * width : 0);
  for (size_t done = 0; done < chunks.size(); done += options.batch) {
    if (options.progress) options.progress(done, chunks.size());
    const auto batch = chunks.subspan(done, std::min<size_t>(options.batch, chunks.size() - done));
    score(scheduler, batch, options.step, [&](size_t row, Logits logits, Token next) {
      losses[done * rows + row] = log_sum_exp(logits) - logits[next];
      hashes[done * rows + row] = XXH3_64bits(logits.data(), logits.size_bytes());
      if (comparison) std::ranges::copy(logits, &device_rows[row * width]);
    });
    if (comparison) comparison->add(batch, device_rows);
  }

  Quality quality = summarise(losses, hashes);
  if (!std::isfinite(quality.perplexity)) {
    fail("the perplexity is not finite: the model rules out tokens of the text. The file may be damaged.");
  }
  if (comparison) quality.reference = comparison->result();
  return quality;
}

}  // namespace engine
