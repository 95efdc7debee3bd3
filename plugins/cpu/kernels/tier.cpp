// Compiled once for each tier, with that tier's instructions switched on.
//
// The linker keeps one copy of an inline function or template, and a copy from here could then run on a processor that
// lacks those instructions. So all that this file includes is in an anonymous namespace and calls nothing from the
// standard library, and the table needs no code to initialise it. A test checks the object files for both.
#include "kernels/float_product.hpp"
#include "kernels/integer_product.hpp"
#include "kernels/kernels.hpp"
#include "kernels/rows.hpp"

namespace engine::cpu {

static_assert(band_rows % strip_rows == 0);
static_assert(integer_format_count == 8);

constinit const Kernels ENGINE_TIER_KERNELS = {
    .strip_rows = strip_rows,
    .floats = {float_kernels<FloatFormat::f32>, float_kernels<FloatFormat::f16>, float_kernels<FloatFormat::bf16>},
    .integers = {IntegerProduct<0>::kernels, IntegerProduct<1>::kernels, IntegerProduct<2>::kernels,
                 IntegerProduct<3>::kernels, IntegerProduct<4>::kernels, IntegerProduct<5>::kernels,
                 IntegerProduct<6>::kernels, IntegerProduct<7>::kernels},
    .normalise = normalise,
    .add = add,
    .multiply = multiply,
    .add_scaled = add_scaled,
    .silu = silu,
    .gelu_tanh = gelu_tanh,
    .to_f16 = to_f16,
    .softmax_step = softmax_step,
};

}  // namespace engine::cpu
