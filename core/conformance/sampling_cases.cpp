// The sampling extension against kit::sample.
#include <algorithm>
#include <cmath>
#include <engine/kit/random.hpp>
#include <limits>

#include "core/base/format.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::SamplingRow;
using Logits = std::vector<float>;

// What f32 sums, exponentials and logarithms over a vocabulary may lose.
constexpr float slack = 1e-4F;
constexpr float infinity = std::numeric_limits<float>::infinity();

// The number that the draw maximises, up to a constant.
double score_of(const Logits& logits, const SamplingRow& row, uint32_t token) {
  float logit = logits[token];
  for (const kit::Adjustment& change : row.adjustments) {
    if (change.token == token) logit = (logit > 0 ? logit / change.factor : logit * change.factor) + change.offset;
  }
  const uint32_t word = kit::philox(row.seed, token / 4, row.position)[token % 4];
  return double{logit} / row.temperature - std::log(-std::log(((word >> 9U) + 0.5) * 0x1p-23));
}

// Whether the token wins, or draws level, with the thresholds moved by no more than rounding.
bool is_near_tie(const Logits& logits, const SamplingRow& row, uint32_t token) {
  if (row.temperature == 0) return false;
  for (const float shift : {0.0F, -slack, slack}) {
    SamplingRow moved = row;
    if (row.top_p < 1) moved.top_p += shift;
    moved.min_p *= 1 - shift;
    const uint32_t winner = kit::sample(logits, moved).token;
    if (std::fabs(score_of(logits, row, winner) - score_of(logits, row, token)) <= slack) return true;
  }
  return false;
}

void check_sample(const Logits& logits, const SamplingRow& row, const kit::Sample& actual) {
  const kit::Sample expected = kit::sample(logits, row);
  const auto check = [&](bool holds, const char* what, double found, double right) {
    if (holds) return;
    fail_case(
        format("sampling {} logits with temperature {}, top_k {}, top_p {}, min_p {}, {} adjustments and {} mask: "
               "{} is {} and should be {}",
               logits.size(), row.temperature, row.top_k, row.top_p, row.min_p, row.adjustments.size(),
               row.mask.empty() ? "no" : "a", what, found, right));
  };
  const auto check_logprob = [&](float found, float right) {
    check(found == right || std::fabs(found - right) <= slack, "a log probability", found, right);
  };
  check(actual.token < logits.size(), "the token", actual.token, expected.token);
  check(actual.non_finite == expected.non_finite, "non_finite", actual.non_finite, expected.non_finite);
  if (expected.non_finite) return;
  check(actual.token == expected.token || is_near_tie(logits, row, actual.token), "the token", actual.token,
        expected.token);
  if (row.logprobs == 0) return;
  check_logprob(actual.logprob, expected.logprob + (logits[actual.token] - logits[expected.token]));
  check(actual.top.size() == expected.top.size(), "top_count", actual.top.size(), expected.top.size());
  for (size_t i = 0; i < expected.top.size(); ++i) {
    check(actual.top[i].token == expected.top[i].token, "a top token", actual.top[i].token, expected.top[i].token);
    check_logprob(actual.top[i].logprob, expected.top[i].logprob);
  }
}

using Variation = void (*)(Generator& generator, SamplingRow& row, Logits& logits);

void vary_filters(Generator& generator, SamplingRow& row, Logits& /*logits*/) {
  row.temperature = generator.between(0.3F, 2);
  if (generator.below(2) == 0) row.top_k = std::array{1, 2, 40, 1000, 200000}[generator.below(5)];
  if (generator.below(2) == 0) row.top_p = generator.below(8) == 0 ? 0 : generator.between(0.1F, 0.99F);
  if (generator.below(3) == 0) row.min_p = generator.between(0.01F, 0.5F);
}

void vary_ties(Generator& generator, SamplingRow& row, Logits& logits) {
  for (float& logit : logits) logit = std::min(std::round(logit / 2), 3.0F);
  if (generator.below(4) != 0) vary_filters(generator, row, logits);
}

void vary_adjustments(Generator& generator, SamplingRow& row, Logits& logits) {
  if (generator.below(2) == 0) vary_filters(generator, row, logits);
  const uint32_t best = kit::sample(logits, {}).token;
  row.adjustments.push_back(generator.below(2) == 0 ? kit::Adjustment{best, 2, 0}
                                                    : kit::Adjustment{best, 1, -infinity});
  for (uint32_t token = generator.below(9); token < logits.size() && row.adjustments.size() < 100; token += 7) {
    if (token != best) row.adjustments.push_back({token, generator.between(0.5F, 2), 4 * generator.bell()});
  }
}

void vary_masks(Generator& generator, SamplingRow& row, Logits& logits) {
  if (generator.below(2) == 0) vary_filters(generator, row, logits);
  row.mask.resize((logits.size() + 31) / 32);
  for (uint32_t& word : row.mask) word = generator.below(UINT32_MAX) & generator.below(UINT32_MAX);
}

void vary_logprobs(Generator& generator, SamplingRow& row, Logits& logits) {
  if (generator.below(2) == 0) vary_ties(generator, row, logits);
  if (generator.below(2) == 0) vary_adjustments(generator, row, logits);
  row.logprobs = std::array{1, 2, 6, 21}[generator.below(4)];
}

void vary_non_finite(Generator& generator, SamplingRow& row, Logits& logits) {
  if (generator.below(2) == 0) vary_filters(generator, row, logits);
  const uint32_t kind = generator.below(4);
  logits[generator.below(logits.size())] = std::array{std::nanf(""), infinity, -infinity, -infinity}[kind];
  if (kind == 3) std::fill(logits.begin(), logits.end(), -infinity);
}

// The logits are the program's input, so that both samplers see the same bits.
void run_rows(Session& session, size_t vocabulary, Variation vary) {
  TestModel model(session.generator);
  model.program.output(model.add(op::SelectRows{}, {model.rows(vocabulary)}));
  kit::Limits limits = limits_for(session.target.device);
  limits.counts = {32, 32, 16};
  Trial trial(session, model, limits);
  bool offered = false;
  for (const uint32_t most_rows : {1U, 3U, vocabulary < 1000 ? 32U : 8U, vocabulary < 1000 ? 32U : 1U}) {
    kit::Step step = {.inputs = {{}}, .sampling = kit::Sampling{}};
    std::vector<Logits> rows;
    for (uint32_t i = 0; i < most_rows; ++i) {
      SamplingRow row = {.seed = uint64_t{session.generator.below(UINT32_MAX)} * 0x100000003,
                         .position = uint64_t{i} * 0x80000001};
      Logits logits = session.generator.bells(vocabulary, 3);
      if (vary != nullptr) vary(session.generator, row, logits);
      if (!trial.executor().can_sample(row)) continue;
      const kit::Bytes bytes = kit::to_bytes(logits);
      step.inputs[0].insert(step.inputs[0].end(), bytes.begin(), bytes.end());
      step.wanted.push_back(rows.size());
      step.sampling->rows.push_back(std::move(row));
      rows.push_back(std::move(logits));
    }
    if (rows.empty()) continue;
    offered = true;
    step.sequences = {{static_cast<uint32_t>(rows.size())}};
    trial.submit(step);
    const std::vector<kit::Sample> samples = trial.wait().samples;
    for (size_t i = 0; i < rows.size(); ++i) check_sample(rows[i], step.sampling->rows[i], samples.at(i));
  }
  trial.finish();
  if (!offered) throw Stop{Status::not_offered, "the backend leaves such sampling to the host"};
}

// A token's logits are its row of a table, so each sample shows which token was fed.
void run_feeding(Session& session) {
  constexpr uint32_t vocabulary = 259;
  TestModel model(session.generator);
  model.exact = true;
  const kit::ValueId embedded =
      model.add(op::Embed{}, {model.matrix("f32", vocabulary, vocabulary, 3), model.integers()});
  model.program.output(model.add(op::SelectRows{}, {embedded}));
  Trial trial(session, model);
  if (!trial.executor().can_sample({})) throw Stop{Status::not_offered, "the backend leaves sampling to the host"};

  const std::vector<std::vector<int32_t>> steps = {{5, 77, 200}, {-3, -1, 9, -2}, {-4}, {-1}, {-1}, {3, -1}, {-2, -1}};
  std::vector<kit::Sample> earlier;
  const auto check_oldest = [&](const std::vector<int32_t>& ids) {
    const std::vector<kit::Sample> samples = trial.wait().samples;
    for (size_t i = 0; i < ids.size(); ++i) {
      const uint32_t token = ids[i] < 0 ? earlier[-1 - ids[i]].token : ids[i];
      check_sample(model.decoded({0, token, 1}), {}, samples.at(i));
    }
    earlier = samples;
  };
  for (size_t index = 0; index < steps.size(); ++index) {
    const size_t count = steps[index].size();
    kit::Step step = {.sequences = std::vector<kit::Sequence>(count, {1}),
                      .inputs = {kit::to_bytes(steps[index])},
                      .sampling = kit::Sampling{0, std::vector<SamplingRow>(count), 0}};
    for (uint32_t row = 0; row < count; ++row) step.wanted.push_back(row);
    trial.submit(step);
    if (index > 0) check_oldest(steps[index - 1]);
  }
  check_oldest(steps.back());
  trial.submit({.sequences = {{1}}, .inputs = {kit::to_bytes(std::vector{-1})}, .sampling = kit::Sampling{0, {}, 0}});
  trial.wait();
  trial.finish();
}

}  // namespace

void add_sampling_cases(Cases& cases) {
  const std::vector<std::pair<const char*, Variation>> variations = {{"greedy", nullptr},
                                                                     {"filters", vary_filters},
                                                                     {"ties", vary_ties},
                                                                     {"adjustments", vary_adjustments},
                                                                     {"masks", vary_masks},
                                                                     {"logprobs", vary_logprobs},
                                                                     {"non-finite", vary_non_finite}};
  for (const auto& variation : variations) {
    for (const size_t vocabulary : {259, 151936}) {
      cases.push_back({format("sampling/{}/{}", variation.first, vocabulary),
                       [=](Session& session) { run_rows(session, vocabulary, variation.second); }});
    }
  }
  cases.push_back({"sampling/feeding", run_feeding});
}

}  // namespace engine::conformance
