// Every op by itself, but for linear and attention.
#include <cmath>
#include <engine/kit/attributes.hpp>

#include "core/base/format.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::Function;
using kit::ValueId;

const std::vector<uint32_t> token_counts = {1, 5, 70};
constexpr size_t odd_width = 172;

ValueId fixed_input(TestModel& model, std::vector<int64_t> dimensions) {
  return model.program.input({kit::Type::f32, kit::Axis::fixed, std::move(dimensions)});
}

// Adds a node and makes it an output.
void emit(TestModel& model, kit::Op kind, std::vector<ValueId> inputs, const std::vector<int64_t>& dimensions = {}) {
  model.program.output(model.add(std::move(kind), std::move(inputs), dimensions));
}

// The text of an op's first attribute, or `usual` if that is at its default.
std::string variant_of(const kit::Op& kind, const char* usual) {
  const std::vector<EngineAttribute> attributes = kit::attributes_of(kind);
  return attributes.empty() ? usual : attributes[0].text;
}

// Fills an f32 input with numbers from a range.
auto with_range(size_t input, float low, float high) {
  return [=](Generator& generator, kit::Step& step) {
    std::vector<float> numbers(step.inputs[input].size() / sizeof(float));
    for (float& number : numbers) number = generator.between(low, high);
    step.inputs[input] = kit::to_bytes(numbers);
  };
}

// Fills the first input with integers from a range, with both of its ends if there is room.
auto with_integers(int32_t low, int32_t high) {
  return [=](Generator& generator, kit::Step& step) {
    std::vector<int32_t> numbers(step.inputs[0].size() / sizeof(int32_t));
    for (int32_t& number : numbers) number = low + static_cast<int32_t>(generator.below(high - low + 1));
    if (numbers.size() > 4) numbers[0] = low, numbers[1] = high, numbers[2] = low + 1, numbers[3] = high - 1;
    step.inputs[0] = kit::to_bytes(numbers);
  };
}

void add_embed_cases(Cases& cases) {
  constexpr int32_t entries = 37;
  for (const kit::Encoding& encoding : kit::encodings()) {
    const auto build = [&encoding](TestModel& model) {
      const size_t width = encoding.block_size == 1 ? odd_width : 512;
      emit(model, op::Embed{}, {model.matrix(std::string(encoding.name), entries, width, 1), model.integers()});
    };
    cases.push_back(stateless_case(format("embed/{}", encoding.name), token_counts, build, with_integers(-1, entries)));
  }
}

void add_norm_cases(Cases& cases) {
  for (const size_t width : {8, 172, 896, 4096}) {
    for (const bool centred : {false, true}) {
      const auto build = [=](TestModel& model) { model.program.output(model.norm(model.rows(width), centred)); };
      cases.push_back(stateless_case(format("{}_norm/{}", centred ? "layer" : "rms", width), token_counts, build));
    }
  }
  cases.push_back(stateless_case("rms_norm/groups", token_counts, [](TestModel& model) {
    emit(model, op::RmsNorm{1e-6F, 24}, {model.rows(72), model.norm_weight(24)});
  }));
  cases.push_back(stateless_case("rms_norm/exact-without-weight", token_counts, [](TestModel& model) {
    model.exact = true;
    emit(model, op::RmsNorm{0.5F}, {model.rows(odd_width)});
  }));
  const auto bare_layer_norm = [](TestModel& model) {
    model.exact = true;
    emit(model, op::LayerNorm{0.5F}, {model.rows(odd_width)});
  };
  cases.push_back(
      stateless_case("layer_norm/exact-without-weight", token_counts, bare_layer_norm, with_range(0, 0, 4)));
}

void add_function_cases(Cases& cases) {
  for (int index = 0; index <= static_cast<int>(Function::softplus); ++index) {
    const op::Unary unary = {Function{index}};
    const auto build = [=](TestModel& model) { emit(model, unary, {model.rows(odd_width)}); };
    const bool positive = unary.function == Function::log || unary.function == Function::sqrt;
    cases.push_back(stateless_case("unary/" + variant_of(unary, "identity"), token_counts, build,
                                   with_range(0, positive ? 0.01F : -10, 10)));
  }
  const auto saturating = [](TestModel& model) {
    const ValueId x = model.rows(odd_width);
    for (const Function function : {Function::silu, Function::gelu_tanh, Function::tanh, Function::softplus}) {
      emit(model, op::Unary{function}, {x});
    }
  };
  cases.push_back(stateless_case("unary/large-inputs", {5}, saturating, with_range(0, -200, 200)));
  cases.push_back(stateless_case("unary/exact-scaled", token_counts, [](TestModel& model) {
    model.exact = true;
    emit(model, op::Unary{Function::tanh, 0.25F, 3}, {model.rows(odd_width)});
  }));
  for (const Function function : {Function::silu, Function::gelu, Function::gelu_tanh, Function::relu}) {
    cases.push_back(stateless_case("glu/" + variant_of(op::Glu{function}, "silu"), token_counts, [=](TestModel& model) {
      emit(model, op::Glu{function}, {model.rows(odd_width), model.rows(odd_width)});
    }));
  }
}

void add_binary_cases(Cases& cases) {
  for (int index = 0; index <= static_cast<int>(kit::Operator::minimum); ++index) {
    const op::Binary binary = {kit::Operator{index}};
    const auto build = [=](TestModel& model) { emit(model, binary, {model.rows(odd_width), model.rows(odd_width)}); };
    cases.push_back(stateless_case("binary/" + variant_of(binary, "add"), token_counts, build, with_range(1, 0.1F, 2)));
  }
  cases.push_back(stateless_case("binary/row", token_counts, [](TestModel& model) {
    const ValueId x = model.rows(odd_width);
    emit(model, op::Binary{kit::Operator::subtract}, {x, model.bias(odd_width)});
    emit(model, op::Binary{kit::Operator::subtract}, {x, fixed_input(model, {odd_width})});
  }));
  cases.push_back(stateless_case("binary/column", token_counts, [](TestModel& model) {
    emit(model, op::Binary{kit::Operator::multiply}, {model.rows(odd_width), model.rows(1)});
  }));
}

void add_rope_cases(Cases& cases) {
  struct Shape {
    const char* name;
    op::Rope rope;
    size_t width;
    size_t pairs;
    int32_t last_position;
  };
  for (const Shape& shape : {Shape{"halves", {64}, 192, 32, 2000}, Shape{"interleaved", {24, true}, 72, 12, 2000},
                             Shape{"partial-scaled", {80, false, 1.25F}, 160, 10, 2000},
                             Shape{"whole-row", {0, true}, 8, 3, 100}, Shape{"far", {64}, 192, 32, 131072}}) {
    const auto build = [=](TestModel& model) {
      const ValueId positions = model.integers();
      emit(model, shape.rope, {model.rows(shape.width), positions, model.frequencies(shape.pairs)});
    };
    cases.push_back(
        stateless_case(format("rope/{}", shape.name), token_counts, build, with_integers(0, shape.last_position)));
  }
}

void add_matmul_cases(Cases& cases) {
  cases.push_back(stateless_case("matmul/tokens", token_counts, [](TestModel& model) {
    emit(model, op::Matmul{}, {model.rows(odd_width), fixed_input(model, {odd_width, 35})});
  }));
  cases.push_back(stateless_case("matmul/constant-transposed", token_counts, [](TestModel& model) {
    emit(model, op::Matmul{true}, {model.rows(odd_width), model.matrix("f16", 35, odd_width)});
  }));
  cases.push_back(stateless_case("matmul/batched", {0}, [](TestModel& model) {
    emit(model, op::Matmul{}, {fixed_input(model, {2, 3, 7, 24}), fixed_input(model, {2, 3, 24, 9})});
  }));
  cases.push_back(stateless_case("matmul/exact-batched-transposed", {0}, [](TestModel& model) {
    model.exact = true;
    emit(model, op::Matmul{true}, {fixed_input(model, {3, 33, 70}), fixed_input(model, {3, 17, 70})});
  }));
}

void add_row_cases(Cases& cases) {
  const auto select = [](TestModel& model) { emit(model, op::SelectRows{}, {model.rows(odd_width)}); };
  const auto want_some = [](Generator& generator, kit::Step& step) {
    const uint32_t tokens = step.counts().tokens;
    for (uint32_t row = 0; row < tokens && tokens != 2; ++row) {
      if (row + 1 == tokens || generator.below(3) == 0) step.wanted.push_back(row);
    }
  };
  cases.push_back(stateless_case("select_rows/some-or-none", all_token_counts, select, want_some));
  cases.push_back(stateless_case("slice/middle", token_counts,
                                 [](TestModel& model) { emit(model, op::Slice{35}, {model.rows(odd_width)}, {101}); }));
  cases.push_back(stateless_case("concat/uneven", token_counts, [](TestModel& model) {
    emit(model, op::Concat{}, {model.rows(odd_width), model.rows(7)});
  }));
  cases.push_back(stateless_case("reshape/into-heads-and-back", token_counts, [](TestModel& model) {
    const ValueId heads = model.add(op::Reshape{}, {model.rows(odd_width)}, {4, 43});
    emit(model, op::Reshape{}, {model.add(op::Slice{3}, {heads}, {4, 10})}, {40});
  }));
  for (int index = 0; index <= static_cast<int>(kit::Reduction::minimum); ++index) {
    const op::Reduce reduce = {kit::Reduction{index}};
    const auto build = [=](TestModel& model) { emit(model, reduce, {model.rows(odd_width)}); };
    const float low = reduce.reduction == kit::Reduction::minimum ? 1 : -3;  // so that starting from zero is wrong
    cases.push_back(
        stateless_case("reduce/" + variant_of(reduce, "sum"), token_counts, build, with_range(0, low, low + 2)));
  }
  for (const size_t width : {8, 4099}) {
    const auto build = [=](TestModel& model) { emit(model, op::Softmax{}, {model.rows(width)}); };
    cases.push_back(stateless_case(format("softmax/{}", width), token_counts, build, with_range(0, 90, 100)));
  }
}

void add_random_cases(Cases& cases) {
  cases.push_back(
      stateless_case("random/default-seed", {0, 0}, [](TestModel& model) { emit(model, op::Random{}, {}, {7, 43}); }));
  cases.push_back(stateless_case("random/past-the-first-round", {0}, [](TestModel& model) {
    emit(model, op::Random{0xFEDCBA9876543210}, {}, {4 * 65536 + 1001});
  }));
}

}  // namespace

void add_op_cases(Cases& cases) {
  add_embed_cases(cases);
  add_norm_cases(cases);
  add_function_cases(cases);
  add_binary_cases(cases);
  add_rope_cases(cases);
  add_matmul_cases(cases);
  add_row_cases(cases);
  add_random_cases(cases);
}

}  // namespace engine::conformance
