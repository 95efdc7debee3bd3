#include "recurrent.hpp"

#include <cmath>

#include "product.hpp"

namespace engine::cpu {
namespace {

/// The channels in a job of the convolution: a page of each row.
constexpr size_t job_channels = 1024;
/// The tokens whose keys and queries share the L1 cache with a strip of the delta rule's state.
constexpr size_t chunk_tokens = 16;

/// Calls job(sequence, its first row in the step, part, thread) for each of the parts of each sequence.
void for_each_part(const Frame& frame, size_t parts, const auto& job) {
  std::vector<size_t> first_rows = {0};
  for (const kit::Sequence& sequence : frame.step.sequences) first_rows.push_back(first_rows.back() + sequence.tokens);
  const size_t count = frame.step.sequences.size();
  frame.pool.run(parts * count, [&](size_t index, unsigned thread) {
    job(frame.step.sequences[index % count], first_rows[index % count], index / count, thread);
  });
}

/// Its state is [row][channel].
void convolve(const kit::Node& node, const Frame& frame, const Workspace& workspace, const SlotCache& cache) {
  const kit::Function function = std::get<kit::op::CausalConv>(node.op).function;
  const size_t width = frame.width(node.input(0));
  const size_t taps = frame.width(node.input(1));
  const float* weights = frame.floats(node.input(1));
  const float* bias = frame.floats(node.input(2));
  const auto job = [&](const kit::Sequence& sequence, size_t first_row, size_t part, unsigned thread) {
    const size_t first = part * job_channels;
    const size_t count = std::min(job_channels, width - first);
    float* zeros = workspace.floats_of(thread);
    float* by_tap = zeros + count;
    std::fill_n(zeros, count, 0.0F);
    for (size_t tap = 0; tap < taps; ++tap) {
      for (size_t i = 0; i < count; ++i) by_tap[tap * count + i] = weights[(first + i) * taps + tap];
    }

    // The rows of the state, and then those of the step.
    const float* source = cache.state(sequence.source_slot);
    const float* x = frame.floats(node.input(0)) + first_row * width + first;
    const auto row = [&](size_t index) -> const float* {
      if (index >= taps - 1) return x + (index - (taps - 1)) * width;
      return source == nullptr ? zeros : source + index * width + first;
    };
    float* out = frame.floats(node.outputs[0]) + first_row * width + first;
    for (size_t token = 0; token < sequence.tokens; ++token, out += width) {
      std::copy_n(bias == nullptr ? zeros : bias + first, count, out);
      for (size_t tap = 0; tap < taps; ++tap)
        frame.kernels.add_products(row(token + tap), by_tap + tap * count, count, out);
      activate(frame.kernels, function, out, count, out);
    }
    for (size_t index = 0; index < taps - 1; ++index) {
      std::copy_n(row(sequence.tokens + index), count, cache.state(sequence.destination_slot) + index * width + first);
    }
  };
  for_each_part(frame, divide_up(width, job_channels), job);
}

/// A head's state is [strip][row][column of the strip].
class DeltaRun {
 public:
  DeltaRun(const kit::Node& node, const Frame& frame, const SlotCache& cache)
      : op_(std::get<kit::op::GatedDelta>(node.op)),
        kernels_(frame.kernels),
        cache_(cache),
        x_(frame.floats(node.input(0))),
        gates_(frame.floats(node.input(1))),
        rates_(frame.floats(node.input(2))),
        biases_(frame.floats(node.input(3))),
        output_(frame.floats(node.outputs[0])),
        width_(frame.width(node.input(0))),
        value_size_(frame.width(node.outputs[0]) / op_.heads),
        padded_size_(round_up(value_size_, kernels_.strip_rows)) {}

  void run_head(const kit::Sequence& sequence, size_t first_row, size_t head, float* memory) const {
    float* state = cache_.state(sequence.destination_slot, head);
    const float* source = cache_.state(sequence.source_slot, head);
    if (source == nullptr) {
      std::fill_n(state, cache_.head_floats(), 0.0F);
    } else if (source != state) {
      std::copy_n(source, cache_.head_floats(), state);
    }
    const size_t end = first_row + sequence.tokens;
    for (size_t row = first_row; row < end; row += chunk_tokens) {
      run_chunk({row, std::min(row + chunk_tokens, end)}, head, state, memory);
    }
  }

 private:
  /// out = scale * x / sqrt(its sum of squares + epsilon)
  void to_length(const float* x, float scale, float* out) const {
    const auto size = static_cast<float>(op_.key_size);
    kernels_.normalise(x, op_.key_size, {false, op_.epsilon / size, nullptr, nullptr}, out);
    kernels_.identity(out, op_.key_size, {1, scale / std::sqrt(size)}, out);
  }

  void run_chunk(Range rows, size_t head, float* state, float* memory) const {
    const size_t size = op_.key_size;
    const size_t key_head = op_.tiled ? head % op_.key_heads : head / (op_.heads / op_.key_heads);
    const size_t tokens = rows.end - rows.begin;
    float* values = memory;
    float* queries = values + tokens * padded_size_;
    float* keys = queries + tokens * size;
    float decays[chunk_tokens];
    float strengths[chunk_tokens];
    for (size_t token = 0; token < tokens; ++token) {
      const float* x = x_ + (rows.begin + token) * width_;
      to_length(x + key_head * size, op_.scale, queries + token * size);
      to_length(x + (op_.key_heads + key_head) * size, 1, keys + token * size);
      float* value = values + token * padded_size_;
      std::fill(std::copy_n(x + 2 * size * op_.key_heads + head * value_size_, value_size_, value),
                value + padded_size_, 0.0F);

      const float* gates = gates_ + (rows.begin + token) * 2 * op_.heads + head;
      strengths[token] = kit::apply(kit::Function::sigmoid, gates[0]);
      const float exponent = rates_[head] * kit::apply(kit::Function::softplus, gates[op_.heads] + biases_[head]);
      decays[token] = exponent < -40 ? 0 : std::exp(exponent);  // or the state would fill with slow subnormals
    }
    for (size_t column = 0; column < padded_size_; column += kernels_.strip_rows) {
      kernels_.delta_steps(
          {state + column * size, size, tokens, queries, keys, decays, strengths, values + column, padded_size_});
    }
    for (size_t row = rows.begin; row < rows.end; ++row, values += padded_size_) {
      std::copy_n(values, value_size_, output_ + (row * op_.heads + head) * value_size_);
    }
  }

  const kit::op::GatedDelta& op_;
  const Kernels& kernels_;
  const SlotCache& cache_;
  const float *x_, *gates_, *rates_, *biases_;
  float* output_;
  size_t width_;
  size_t value_size_;
  size_t padded_size_;
};

}  // namespace

WorkspaceSize recurrent_workspace(const kit::Node& node, const Outline& outline) {
  const auto* delta = std::get_if<kit::op::GatedDelta>(&node.op);
  if (delta == nullptr) return {0, (1 + outline.width(node.input(1))) * job_channels * sizeof(float)};
  const size_t padded_size = round_up(outline.width(node.outputs[0]) / delta->heads, outline.kernels.strip_rows);
  return {0, chunk_tokens * (padded_size + 2 * size_t{delta->key_size}) * sizeof(float)};
}

void run_recurrent(const kit::Node& node, const Frame& frame, const Workspace& workspace, const SlotCache& cache) {
  const auto* delta = std::get_if<kit::op::GatedDelta>(&node.op);
  if (delta == nullptr) return convolve(node, frame, workspace, cache);
  const DeltaRun run(node, frame, cache);
  for_each_part(frame, delta->heads,
                [&](const kit::Sequence& sequence, size_t first_row, size_t head, unsigned thread) {
                  run.run_head(sequence, first_row, head, workspace.floats_of(thread));
                });
}

}  // namespace engine::cpu
