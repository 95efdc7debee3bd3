// bf16 weights times activations rounded to bf16, two columns an instruction. kernels.hpp has the rules for this file.
#include "kernels/float_product.hpp"
#include "kernels/rows.hpp"

namespace engine::cpu {
namespace {

struct Paired {
  static constexpr size_t unit_columns = 2;
  static constexpr size_t unit_bytes = strip_rows * 4;
  static constexpr size_t activation_bytes = 2;

  static void prepare(const float* activations, size_t columns, std::byte* prepared) {
    auto* out = reinterpret_cast<uint16_t*>(prepared);
    map(columns, out, [](Floats values) { return narrow_to_bf16(values); }, activations);
    if (columns % unit_columns != 0) out[columns] = 0;
  }

  template <size_t Tokens>
  ENGINE_INLINE static void add_unit(const std::byte* unit, const std::byte* activations,
                                     Floats (&sums)[Tokens][strip_vectors]) {
    const Ints weights[] = {load<Ints>(unit), load<Ints>(unit + vector_bytes)};
    ENGINE_UNROLL
    for (size_t token = 0; token < Tokens; ++token) {
      const Ints pair = splat(load<int32_t>(activations + token * float_stride * activation_bytes));
      sums[token][0] = dot_bf16(sums[token][0], weights[0], pair);
      sums[token][1] = dot_bf16(sums[token][1], weights[1], pair);
    }
  }
};

}  // namespace

constinit const ProductKernels ENGINE_TABLE = FloatProduct<Paired>::kernels;

}  // namespace engine::cpu
