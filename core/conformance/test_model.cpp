#include "core/conformance/test_model.hpp"

#include <algorithm>
#include <cmath>
#include <engine/kit/error.hpp>

#include "core/base/format.hpp"

namespace engine::conformance {

using kit::ValueId;

ValueId TestModel::rows(size_t width) {
  return program.input({kit::Type::f32, kit::Axis::tokens, {static_cast<int64_t>(width)}});
}

ValueId TestModel::integers() { return program.input({kit::Type::i32, kit::Axis::tokens}); }

ValueId TestModel::matrix(const std::string& encoding, size_t rows, size_t width, float deviation) {
  if (deviation == 0) deviation = 1 / std::sqrt(static_cast<float>(width));
  data_.push_back(generator_.weights(*kit::find_encoding(encoding), rows * width, deviation));
  return program.constant(
      {format("matrix.{}", data_.size()), encoding, {static_cast<int64_t>(rows), static_cast<int64_t>(width)}});
}

ValueId TestModel::stack(const std::string& encoding, size_t experts, size_t rows, size_t width) {
  if (width == 0) return matrix(encoding, experts, rows, 0.5F);
  data_.push_back(generator_.weights(*kit::find_encoding(encoding), experts * rows * width,
                                     1 / std::sqrt(static_cast<float>(width))));
  return program.constant({format("stack.{}", data_.size()),
                           encoding,
                           {static_cast<int64_t>(experts), static_cast<int64_t>(rows), static_cast<int64_t>(width)}});
}

ValueId TestModel::vector(const std::vector<float>& elements) {
  data_.push_back(kit::to_bytes(elements));
  return program.constant({format("vector.{}", data_.size()), "f32", {static_cast<int64_t>(elements.size())}});
}

ValueId TestModel::frequencies(size_t pairs) {
  std::vector<float> turns(pairs);
  for (size_t i = 0; i < pairs; ++i) turns[i] = std::pow(1e4F, -static_cast<float>(i) / static_cast<float>(pairs));
  return vector(turns);
}

ValueId TestModel::add(kit::Op op, std::vector<ValueId> inputs, const std::vector<int64_t>& dimensions) {
  return program.add(kit::Node{std::move(op), std::move(inputs), {}, kit::none, exact}, dimensions);
}

ValueId TestModel::linear(ValueId x, const std::string& encoding, size_t rows, bool biased) {
  return add(kit::op::Linear{}, {x, matrix(encoding, rows, program.value(x).width()), biased ? bias(rows) : kit::none});
}

ValueId TestModel::norm(ValueId x, bool centred) {
  const size_t width = program.value(x).width();
  if (centred) return add(kit::op::LayerNorm{}, {x, norm_weight(width), bias(width)});
  return add(kit::op::RmsNorm{}, {x, norm_weight(width)});
}

uint32_t TestModel::cache(const kit::Cache& cache) {
  model.caches.push_back(cache);
  if (cache.kind == kit::CacheKind::paged) model.pool_count = std::max(model.pool_count, cache.pool + 1);
  return static_cast<uint32_t>(model.caches.size() - 1);
}

ValueId TestModel::attention(const kit::op::Attention& op, std::vector<ValueId> inputs, uint32_t cache) {
  return program.add(kit::Node{op, std::move(inputs), {}, cache, exact});
}

ValueId TestModel::experts(ValueId x, const std::vector<ValueId>& routes, const Experts& experts) {
  const size_t width = program.value(x).width();
  std::vector<ValueId> inputs = {x, routes[0], routes[1]};
  for (int i = 0; i < 2; ++i) inputs.push_back(stack(experts.encoding, experts.count, experts.hidden, width));
  inputs.push_back(stack(experts.down_encoding, experts.count, width, experts.hidden));
  if (experts.biased) {
    for (const size_t rows : {size_t{experts.hidden}, size_t{experts.hidden}, width}) {
      inputs.push_back(stack("f32", experts.count, rows, 0));
    }
  }
  return add(experts.op, std::move(inputs));
}

ValueId TestModel::convolution(ValueId x, uint32_t taps, kit::Function function, bool biased) {
  const auto channels = static_cast<uint32_t>(program.value(x).width());
  return program.add(kit::Node{kit::op::CausalConv{function},
                               {x, matrix("f32", channels, taps), biased ? bias(channels) : kit::none},
                               {},
                               cache({kit::CacheKind::slot, "f32", 0, 1, taps - 1, channels}),
                               exact});
}

ValueId TestModel::delta(const kit::op::GatedDelta& op, ValueId x, ValueId gates) {
  const auto value_size = static_cast<uint32_t>((program.value(x).width() - 2 * op.key_heads * op.key_size) / op.heads);
  std::vector<float> rates(op.heads);
  for (size_t head = 0; head < rates.size(); ++head)
    rates[head] = -0.004F * std::pow(12.0F, static_cast<float>(head % 4));
  return program.add(kit::Node{op,
                               {x, gates, vector(rates), bias(op.heads)},
                               {},
                               cache({kit::CacheKind::slot, "f32", 0, op.heads, op.key_size, value_size}),
                               exact});
}

std::vector<float> TestModel::decoded(const kit::RowRange& rows) const {
  const kit::Constant& constant = model.constants[rows.constant];
  const kit::Encoding& encoding = *kit::find_encoding(constant.encoding);
  std::vector<float> floats(rows.count * constant.width());
  encoding.decode(data_[rows.constant].data() + rows.first * encoding.row_bytes(constant.width()),
                  floats.size() / encoding.block_size, floats.data());
  return floats;
}

const std::byte* TestModel::acquire(const kit::RowRange& rows, bool as_f32) {
  const size_t row_count = rows.constant < data_.size() ? model.constants[rows.constant].rows() : 0;
  if (rows.count == 0 || rows.first >= row_count || rows.count > row_count - rows.first) {
    throw kit::Error(ENGINE_REASON_INVALID_ARGUMENT,
                     format("constant {} has no {} rows from row {}", rows.constant, rows.count, rows.first));
  }
  const size_t row_bytes = data_[rows.constant].size() / row_count;
  const size_t misalignment = as_f32 ? 0 : rows.constant % 2;
  kit::Bytes loan = as_f32 ? kit::to_bytes(decoded(rows)) : kit::Bytes(misalignment + rows.count * row_bytes);
  if (!as_f32) std::copy_n(&data_[rows.constant][rows.first * row_bytes], rows.count * row_bytes, &loan[misalignment]);
  const std::byte* data = &loan[misalignment];
  const std::lock_guard lock(mutex_);
  loans_.emplace(data, std::move(loan));
  return data;
}

void TestModel::release(const kit::RowRange& /*rows*/, const std::byte* data) noexcept {
  const std::lock_guard lock(mutex_);
  const auto loan = loans_.find(data);
  if (loan == loans_.end()) {
    stray_release_ = true;
    return;
  }
  std::fill(loan->second.begin(), loan->second.end(), std::byte{0xFF});
  loans_.erase(loan);
}

}  // namespace engine::conformance
