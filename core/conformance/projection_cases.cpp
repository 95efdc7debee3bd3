// Linears alone, and in the groups that backends fuse.
#include "core/base/format.hpp"
#include "core/conformance/trial.hpp"

namespace engine::conformance {
namespace {

namespace op = kit::op;
using kit::Function;
using kit::ValueId;

struct Shape {
  std::string encoding;
  size_t rows;
  size_t width;
  bool biased = false;
  bool exact = false;

  std::string name() const {
    return format("{}/{}x{}{}{}", encoding, rows, width, biased ? "-bias" : "", exact ? "-exact" : "");
  }
  const std::vector<uint32_t>& token_counts() const { return width < 4096 ? all_token_counts : few_token_counts; }
};

void add_linear_cases(Cases& cases) {
  std::vector<Shape> shapes;
  for (const kit::Encoding& encoding : kit::encodings()) shapes.push_back({std::string(encoding.name), 100, 512});
  shapes.insert(shapes.end(), {{"f32", 5, 8, true},
                               {"f32", 64, 172},
                               {"f16", 172, 64, true},
                               {"bf16", 35, 173},
                               {"q4_1", 1, 32},
                               {"q8_0", 72, 576, true},
                               {"q4_0", 33, 576},
                               {"q5_0", 130, 896},
                               {"q6_k", 1027, 256},
                               {"iq4_nl", 33, 576},
                               {"mxfp4", 40, 2880, true},
                               {"q2_k", 35, 4352},
                               {"q3_k", 35, 4352},
                               {"iq4_xs", 35, 4352},
                               {"iq3_s", 35, 4352},
                               {"q4_k", 528, 4096},
                               {"q6_k", 136, 14336},
                               {"q4_k", 24, 28672},
                               {"bf16", 144, 4096},
                               {"f32", 64, 172, true, true},
                               {"f16", 100, 512, false, true},
                               {"q4_k", 100, 512, false, true}});
  for (const Shape& shape : shapes) {
    cases.push_back(stateless_case("linear/" + shape.name(), shape.token_counts(), [=](TestModel& model) {
      model.exact = shape.exact;
      model.program.output(model.linear(model.rows(shape.width), shape.encoding, shape.rows, shape.biased));
    }));
  }
  // Some Vulkan devices bind no more than 128 MiB at once, and give wrong results beyond.
  cases.push_back(stateless_case("linear/above-128-MiB", {1}, [](TestModel& model) {
    model.program.output(model.linear(model.rows(4096), "f32", 8448));
  }));
  cases.push_back(stateless_case("linear/fixed-rows", {0}, [](TestModel& model) {
    model.program.output(
        model.linear(model.program.input({kit::Type::f32, kit::Axis::fixed, {3, 7, 512}}), "f16", 100));
  }));
}

// The first product has the shape; the other two are narrower, and the last has an encoding of its own.
void add_store_case(Cases& cases, const Shape& shape, const std::string& last_encoding, bool centred) {
  const std::string name = format("projection/{}-three/{}+{}", centred ? "layer" : "rms", shape.name(), last_encoding);
  cases.push_back(stateless_case(name, shape.token_counts(), [=](TestModel& model) {
    const ValueId x = model.norm(model.rows(shape.width), centred);
    model.program.output(model.linear(x, shape.encoding, shape.rows, shape.biased));
    model.program.output(model.linear(x, shape.encoding, shape.rows / 3, shape.biased));
    model.program.output(model.linear(x, last_encoding, shape.rows / 3, shape.biased));
  }));
}

void add_gate_case(Cases& cases, const Shape& shape, const std::string& up_encoding, Function function) {
  const std::string name = format("projection/gate/{}+{}", shape.name(), up_encoding);
  cases.push_back(stateless_case(name, shape.token_counts(), [=](TestModel& model) {
    model.exact = shape.exact;
    const ValueId x = model.norm(model.rows(shape.width), false);
    model.program.output(model.add(op::Glu{function}, {model.linear(x, shape.encoding, shape.rows, shape.biased),
                                                       model.linear(x, up_encoding, shape.rows, shape.biased)}));
  }));
}

void add_activate_case(Cases& cases, const Shape& shape, Function function) {
  cases.push_back(stateless_case("projection/activate/" + shape.name(), shape.token_counts(), [=](TestModel& model) {
    model.exact = shape.exact;
    const ValueId x = model.norm(model.rows(shape.width), true);
    model.program.output(model.add(op::Unary{function}, {model.linear(x, shape.encoding, shape.rows, shape.biased)}));
  }));
}

void add_residual_case(Cases& cases, const Shape& shape) {
  cases.push_back(stateless_case("projection/add/" + shape.name(), shape.token_counts(), [=](TestModel& model) {
    const ValueId product = model.linear(model.rows(shape.width), shape.encoding, shape.rows, shape.biased);
    model.program.output(model.add(op::Binary{}, {model.rows(shape.rows), product}));
  }));
}

}  // namespace

void add_projection_cases(Cases& cases) {
  add_linear_cases(cases);
  add_store_case(cases, {"q4_k", 192, 512}, "q6_k", false);
  add_store_case(cases, {"q5_0", 72, 896, true}, "q8_0", false);
  add_store_case(cases, {"q8_0", 72, 576, true}, "f16", true);
  add_store_case(cases, {"q4_k", 384, 4096}, "q6_k", false);
  add_gate_case(cases, {"q4_k", 256, 4096}, "q4_k", Function::silu);
  add_gate_case(cases, {"q5_k", 100, 512, true}, "q4_0", Function::gelu_tanh);
  add_gate_case(cases, {"f32", 172, 64, false, true}, "f32", Function::silu);
  add_activate_case(cases, {"q5_1", 100, 576, true}, Function::gelu_tanh);
  add_activate_case(cases, {"f16", 35, 172, true, true}, Function::gelu);
  add_residual_case(cases, {"q4_k", 128, 14336});
  add_residual_case(cases, {"q8_0", 72, 576, true});
  add_residual_case(cases, {"f16", 64, 172});
}

}  // namespace engine::conformance
