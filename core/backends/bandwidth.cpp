#include "core/backends/bandwidth.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <engine/kit/builder.hpp>
#include <engine/kit/encodings.hpp>

#include "core/base/format.hpp"

namespace engine::backends {
namespace {

constexpr int64_t width = 8192;  // so that a matrix takes much longer to read than its kernel takes to start
constexpr uint64_t matrix_bytes = width * width * sizeof(uint16_t);
constexpr uint64_t most_matrices = 8;  // 1 GiB, well beyond any processor's caches
constexpr size_t most_repeats = 21;
constexpr double enough_seconds = 1;

/// F16 noise, which no memory system can compress, of a size that keeps the activations near 1.
class NoiseWeights : public kit::Weights {
 public:
  const std::byte* acquire(const kit::RowRange& rows, bool as_f32) override {
    const size_t count = rows.count * width;
    auto* data = new std::byte[count * (as_f32 ? sizeof(float) : sizeof(uint16_t))];
    uint64_t state = (rows.constant * width + rows.first + 1) * 0x9E3779B97F4A7C15;
    for (size_t index = 0; index < count; index += 4) {
      state = state * 6364136223846793005 + 1442695040888963407;
      const uint64_t four = (state & 0x83FF83FF83FF83FF) | 0x2000200020002000;
      if (as_f32) {
        float values[4];
        for (int lane = 0; lane < 4; ++lane) values[lane] = kit::from_f16(static_cast<uint16_t>(four >> (16 * lane)));
        std::memcpy(data + index * sizeof(float), values, sizeof values);
      } else {
        std::memcpy(data + index * sizeof(uint16_t), &four, sizeof four);
      }
    }
    return data;
  }

  void release(const kit::RowRange& /*rows*/, const std::byte* data) noexcept override { delete[] data; }
};

kit::Model chain_of_linears(uint64_t matrices, uint64_t passes) {
  kit::Model model;
  kit::ProgramBuilder builder(model);
  kit::ValueId x = builder.input({.axis = kit::Axis::tokens, .dimensions = {width}});
  std::vector<kit::ValueId> weights(matrices);
  for (uint64_t index = 0; index < matrices; ++index) {
    weights[index] = builder.constant(kit::Constant{format("matrix.{}", index), "f16", {width, width}});
  }
  for (uint64_t index = 0; index < matrices * passes; ++index)
    x = builder.add(kit::op::Linear{}, {x, weights[index % matrices]});
  builder.output(x);
  return model;
}

}  // namespace

double measure_bandwidth(kit::Backend& backend, const kit::Device& device) {
  const uint64_t matrices = std::clamp<uint64_t>(device.free_bytes / 4 / matrix_bytes, 1, most_matrices);
  // A graphics card reads them so quickly that starting a step would count.
  const uint64_t passes = device.kind == kit::DeviceKind::discrete_gpu ? 8 : 1;
  const kit::Model model = chain_of_linears(matrices, passes);
  const kit::Program& program = model.programs.front();
  const kit::Verdict verdict = backend.supports(model, program, program.nodes.front());
  if (verdict.support == kit::Support::no) throw kit::Error(ENGINE_REASON_UNSUPPORTED, verdict.why_not);

  const uint32_t page_size = device.page_sizes == 0 ? 1 : uint32_t{1} << std::countr_zero(device.page_sizes);
  NoiseWeights weights;
  const auto executor = backend.load(model, {.counts = {1, 1, 1}, .context = 1, .page_size = page_size}, weights);
  const kit::Step step{.sequences = {{.tokens = 1}}, .inputs = {kit::to_bytes(std::vector<float>(width, 1))}};
  kit::Bytes result(width * sizeof(float));
  const std::vector<kit::Span<std::byte>> outputs{result};
  const auto timed_step = [&] {
    const auto start = std::chrono::steady_clock::now();
    executor->submit(step);
    executor->wait(outputs);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };

  timed_step();  // it may compile or capture
  std::vector<double> seconds;
  for (double spent = 0; seconds.size() < most_repeats && spent < enough_seconds;) {
    spent += seconds.emplace_back(timed_step());
  }
  std::sort(seconds.begin(), seconds.end());
  return static_cast<double>(passes * matrices * matrix_bytes) / seconds[seconds.size() / 2];
}

}  // namespace engine::backends
