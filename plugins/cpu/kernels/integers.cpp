// The table of integer products, compiled once for each kind of dot product. kernels.hpp has the rules.
#include <utility>

#include "kernels/integer_product.hpp"

namespace engine::cpu {
namespace {

template <size_t... Formats>
consteval IntegerKernels table_of(std::index_sequence<Formats...> /*formats*/) {
  return {{IntegerProduct<Formats>::kernels...}};
}

}  // namespace

constinit const IntegerKernels ENGINE_TABLE = table_of(std::make_index_sequence<integer_format_count>());

}  // namespace engine::cpu
