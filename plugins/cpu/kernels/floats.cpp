// The table of floating-point kernels, compiled once for each width of vector. kernels.hpp has the rules.
#include "kernels/delta_rule.hpp"
#include "kernels/float_product.hpp"
#include "kernels/rows.hpp"
#include "kernels/softmax.hpp"

namespace engine::cpu {

static_assert(band_rows % strip_rows == 0);

constinit const FloatKernels ENGINE_TABLE = {
    .strip_rows = strip_rows,
    .floats = {FloatProduct<Widened<FloatFormat::f32>>::kernels, FloatProduct<Widened<FloatFormat::f16>>::kernels,
               FloatProduct<Widened<FloatFormat::bf16>>::kernels, FloatProduct<Widened<FloatFormat::i8>>::kernels},
    .normalise = normalise,
    .add = add,
    .multiply = multiply,
    .add_scaled = add_scaled,
    .add_products = add_products,
    .clamp = clamp,
    .identity = curve<identity>,
    .silu = curve<silu>,
    .gelu = curve<gelu>,
    .gelu_tanh = curve<gelu_tanh>,
    .sigmoid = curve<sigmoid>,
    .tanh = curve<hyperbolic_tangent>,
    .rotate = rotate,
    .to_f16 = to_f16,
    .to_i8 = to_i8,
    .softmax_steps = softmax_steps,
    .delta_steps = delta_steps,
};

}  // namespace engine::cpu
