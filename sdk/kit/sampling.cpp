// Every filter is a threshold on the logit, so each is found by selection and the vocabulary is never sorted.
#include <algorithm>
#include <cmath>
#include <engine/kit/random.hpp>
#include <engine/kit/sampling.hpp>
#include <limits>
#include <numeric>

namespace engine::kit {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

struct Candidate {
  uint32_t token;
  float logit;
  float weight;
};

constexpr auto likelier = [](const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

struct Peak {
  uint32_t token = 0;
  float logit = -infinity;
  bool usable = false;  // no NaN or +infinity, and something finite
};

Peak peak_of(Span<const float> logits) {
  Peak peak;
  for (uint32_t token = 0; token < logits.size(); ++token) {
    if (logits[token] <= peak.logit) continue;
    if (!(logits[token] < infinity)) return {};
    peak = {token, logits[token], true};
  }
  return peak;
}

std::vector<float> adjust(Span<const float> logits, const SamplingRow& row) {
  std::vector<float> adjusted(logits.begin(), logits.end());
  for (const Adjustment& adjustment : row.adjustments) {
    float& logit = adjusted.at(adjustment.token);
    logit = (logit > 0 ? logit / adjustment.factor : logit * adjustment.factor) + adjustment.offset;
  }
  for (size_t token = 0; !row.mask.empty() && token < adjusted.size(); ++token) {
    if (((row.mask.at(token / 32) >> (token % 32)) & 1U) == 0) adjusted[token] = -infinity;
  }
  return adjusted;
}

// The `count` likeliest tokens, as a heap with the least likely of them in front. Few tokens ever enter it.
std::vector<Candidate> likeliest(Span<const float> logits, size_t count) {
  std::vector<Candidate> heap;
  heap.reserve(count);
  for (uint32_t token = 0; token < count; ++token) heap.push_back({token, logits[token], 0});
  std::make_heap(heap.begin(), heap.end(), likelier);
  for (auto token = static_cast<uint32_t>(count); token < logits.size(); ++token) {
    if (logits[token] <= heap.front().logit) continue;
    std::pop_heap(heap.begin(), heap.end(), likelier);
    heap.back() = {token, logits[token], 0};
    std::push_heap(heap.begin(), heap.end(), likelier);
  }
  return heap;
}

// The least logit that top_p keeps, among those from `least` up.
float top_p_threshold(Span<const float> logits, float least, float largest, const SamplingRow& row) {
  // A histogram of the weights finds the bin in which the cut lies, so that only its tokens need ordering.
  constexpr size_t bins = 1024;
  const auto depth_of = [&](float logit) { return (largest - logit) / row.temperature; };
  const auto bin_of = [&](float logit) { return static_cast<uint32_t>(std::min(32 * depth_of(logit), bins - 1.0F)); };
  std::array<double, bins> weights = {};
  for (const float logit : logits) {
    if (logit >= least) weights[bin_of(logit)] += std::exp(-depth_of(logit));
  }
  const double kept = row.top_p * std::accumulate(weights.begin(), weights.end(), 0.0);
  uint32_t bin = 0;
  double above = 0;
  for (; above + weights[bin] < kept; ++bin) above += weights[bin];
  std::vector<Candidate> candidates;
  for (uint32_t token = 0; token < logits.size(); ++token) {
    const float logit = logits[token];
    if (logit >= least && bin_of(logit) == bin) candidates.push_back({token, logit, std::exp(-depth_of(logit))});
  }
  // The last token kept is in [first, last), and those before `first` weigh `above`.
  auto first = candidates.begin();
  auto last = candidates.end();
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, likelier);
    double above_middle = above;
    for (auto candidate = first; candidate != middle; ++candidate) above_middle += candidate->weight;
    if (above_middle < kept) {
      first = middle;
      above = above_middle;
    } else {
      last = middle;
    }
  }
  return first->logit;
}

double gumbel_noise(uint32_t word) { return -std::log(-std::log(((word >> 9U) + 0.5) * 0x1p-23)); }

uint32_t draw(Span<const float> logits, const Peak& peak, const SamplingRow& row) {
  float least = std::numeric_limits<float>::lowest();
  if (row.top_k != 0 && row.top_k < logits.size()) least = std::max(least, likeliest(logits, row.top_k).front().logit);
  if (row.top_p < 1) least = top_p_threshold(logits, least, peak.logit, row);
  const double least_log_weight = std::log(double{row.min_p});

  // Bounds on the noise spare most tokens the generator, and nearly all the logarithms.
  constexpr uint32_t rare_words = 0xFFC00000;
  const double most_noise = gumbel_noise(UINT32_MAX);
  const double most_usual_noise = gumbel_noise(rare_words);
  uint32_t block = peak.token / 4;
  std::array<uint32_t, 4> words = philox(row.seed, block, row.position);
  uint32_t winner = peak.token;
  double best = gumbel_noise(words[winner % 4]);
  for (uint32_t token = 0; token < logits.size(); ++token) {
    if (logits[token] < least) continue;
    const double log_weight = (double{logits[token]} - peak.logit) / row.temperature;
    if (log_weight < least_log_weight || log_weight + most_noise < best) continue;
    if (block != token / 4) {
      block = token / 4;
      words = philox(row.seed, block, row.position);
    }
    if (words[token % 4] < rare_words && log_weight + most_usual_noise < best) continue;
    const double score = log_weight + gumbel_noise(words[token % 4]);
    if (score > best || (score == best && token < winner)) {
      best = score;
      winner = token;
    }
  }
  return winner;
}

void add_logprobs(Sample& sample, Span<const float> logits, float largest, size_t top_count) {
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  const auto logprob_of = [&](float logit) { return static_cast<float>(double{logit} - largest - std::log(total)); };
  sample.logprob = logprob_of(logits[sample.token]);
  if (top_count == 0) return;
  std::vector<Candidate> top = likeliest(logits, std::min(top_count, logits.size()));
  std::sort_heap(top.begin(), top.end(), likelier);
  for (const Candidate& candidate : top) sample.top.push_back({candidate.token, logprob_of(candidate.logit)});
}

}  // namespace

Sample sample(Span<const float> logits, const SamplingRow& row) {
  const Peak given_peak = peak_of(logits);
  const bool adjusts = !row.adjustments.empty() || !row.mask.empty();
  const std::vector<float> adjusted = adjusts ? adjust(logits, row) : std::vector<float>();
  const Span<const float> allowed = adjusts ? Span<const float>(adjusted) : logits;
  const Peak peak = adjusts ? peak_of(allowed) : given_peak;
  Sample result;
  result.non_finite = !given_peak.usable || !peak.usable;
  if (result.non_finite) return result;
  result.token = row.temperature == 0 ? peak.token : draw(allowed, peak, row);
  if (row.logprobs != 0) add_logprobs(result, logits, given_peak.logit, row.logprobs - 1);
  return result;
}

}  // namespace engine::kit
