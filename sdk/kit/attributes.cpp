#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <engine/kit/attributes.hpp>
#include <limits>

namespace engine::kit {
namespace {

// In the order of the variant and of the enumerations.
constexpr std::array<const char*, std::variant_size_v<Op>> op_names = {
    "",        "embed",  "select_rows", "linear",    "matmul",      "rms_norm",    "layer_norm", "unary",
    "binary",  "glu",    "rope",        "attention", "slice",       "concat",      "reshape",    "reduce",
    "softmax", "random", "moe_route",   "moe_ffn",   "causal_conv", "gated_delta", "pool"};
constexpr std::array function_names = {"identity", "silu", "gelu", "gelu_tanh", "relu",    "sigmoid",
                                       "tanh",     "exp",  "log",  "sqrt",      "softplus"};
constexpr std::array operator_names = {"add", "subtract", "multiply", "divide", "maximum", "minimum"};
constexpr std::array reduction_names = {"sum", "mean", "maximum", "minimum"};
constexpr std::array pooling_names = {"mean", "first", "last"};

Span<const char* const> names_of(Function /*tag*/) { return function_names; }
Span<const char* const> names_of(Operator /*tag*/) { return operator_names; }
Span<const char* const> names_of(Reduction /*tag*/) { return reduction_names; }
Span<const char* const> names_of(Pooling /*tag*/) { return pooling_names; }

struct Field {
  const char* name;
  std::variant<bool*, uint32_t*, uint64_t*, float*, Function*, Operator*, Reduction*, Pooling*> member;
};

std::vector<Field> fields_of(Op& any) {
  if (auto* op = std::get_if<op::Matmul>(&any)) return {{"transpose_b", &op->transpose_b}};
  if (auto* op = std::get_if<op::RmsNorm>(&any)) return {{"epsilon", &op->epsilon}, {"group_size", &op->group_size}};
  if (auto* op = std::get_if<op::LayerNorm>(&any)) return {{"epsilon", &op->epsilon}};
  if (auto* op = std::get_if<op::Unary>(&any)) {
    return {{"function", &op->function}, {"input_scale", &op->input_scale}, {"scale", &op->scale}};
  }
  if (auto* op = std::get_if<op::Binary>(&any)) return {{"operation", &op->operation}};
  if (auto* op = std::get_if<op::Glu>(&any)) return {{"function", &op->function}};
  if (auto* op = std::get_if<op::Rope>(&any)) {
    return {{"head_size", &op->head_size}, {"interleaved", &op->interleaved}, {"scale", &op->scale}};
  }
  if (auto* op = std::get_if<op::Attention>(&any)) {
    return {{"heads", &op->heads},   {"kv_heads", &op->kv_heads}, {"scale", &op->scale},
            {"causal", &op->causal}, {"window", &op->window},     {"soft_cap", &op->soft_cap}};
  }
  if (auto* op = std::get_if<op::Slice>(&any)) return {{"begin", &op->begin}};
  if (auto* op = std::get_if<op::Reduce>(&any)) return {{"reduction", &op->reduction}};
  if (auto* op = std::get_if<op::Random>(&any)) return {{"seed", &op->seed}};
  if (auto* op = std::get_if<op::MoeRoute>(&any)) return {{"top_k", &op->top_k}, {"normalise", &op->normalise}};
  if (auto* op = std::get_if<op::MoeFfn>(&any)) {
    return {{"function", &op->function},
            {"limit", &op->limit},
            {"gate_scale", &op->gate_scale},
            {"up_offset", &op->up_offset}};
  }
  if (auto* op = std::get_if<op::CausalConv>(&any)) return {{"function", &op->function}};
  if (auto* op = std::get_if<op::GatedDelta>(&any)) {
    return {{"heads", &op->heads}, {"key_heads", &op->key_heads}, {"key_size", &op->key_size},
            {"tiled", &op->tiled}, {"scale", &op->scale},         {"epsilon", &op->epsilon}};
  }
  if (auto* op = std::get_if<op::Pool>(&any)) return {{"pooling", &op->pooling}};
  return {};
}

template <size_t index = 0>
Op default_op(size_t wanted) {
  if constexpr (index + 1 < std::variant_size_v<Op>) {
    if (wanted != index) return default_op<index + 1>(wanted);
  }
  return Op(std::in_place_index<index>);
}

template <typename T>
EngineAttribute to_attribute(const char* name, T value) {
  if constexpr (std::is_enum_v<T>) {
    return {sizeof(EngineAttribute), ENGINE_ATTRIBUTE_TEXT, name, 0, 0, names_of(value)[static_cast<size_t>(value)]};
  } else if constexpr (std::is_floating_point_v<T>) {
    return {sizeof(EngineAttribute), ENGINE_ATTRIBUTE_REAL, name, 0, value, nullptr};
  } else {
    return {sizeof(EngineAttribute), ENGINE_ATTRIBUTE_INTEGER, name, static_cast<int64_t>(value), 0, nullptr};
  }
}

// False if the member cannot hold it.
template <typename T>
bool assign(T& member, const EngineAttribute& attribute) {
  if constexpr (std::is_enum_v<T>) {
    if (attribute.kind != ENGINE_ATTRIBUTE_TEXT || attribute.text == nullptr) return false;
    const auto names = names_of(member);
    const auto* found = std::find(names.begin(), names.end(), std::string_view(attribute.text));
    if (found == names.end()) return false;
    member = static_cast<T>(found - names.begin());
  } else if constexpr (std::is_floating_point_v<T>) {
    const bool fits = std::fabs(attribute.real) <= std::numeric_limits<T>::max();
    if (attribute.kind != ENGINE_ATTRIBUTE_REAL || !fits) return false;
    member = static_cast<T>(attribute.real);
  } else {
    const uint64_t largest = std::numeric_limits<T>::max();
    if (attribute.kind != ENGINE_ATTRIBUTE_INTEGER || static_cast<uint64_t>(attribute.integer) > largest) return false;
    member = static_cast<T>(attribute.integer);
  }
  return true;
}

std::string text_of(const EngineAttribute& attribute) {
  if (attribute.kind == ENGINE_ATTRIBUTE_TEXT) return attribute.text != nullptr ? attribute.text : "";
  if (attribute.kind == ENGINE_ATTRIBUTE_INTEGER) return std::to_string(attribute.integer);
  std::array<char, 32> text = {};
  std::to_chars(text.data(), text.data() + text.size() - 1, attribute.real, std::chars_format::general, 6);
  return text.data();
}

void append_item(std::string& list, const std::string& item) { list += list.empty() ? item : ", " + item; }

}  // namespace

std::string name_of(const Op& op) { return abi_name_of(op); }

const char* abi_name_of(const Op& op) {
  const auto* unknown = std::get_if<op::Unknown>(&op);
  return unknown != nullptr ? unknown->name.c_str() : op_names[op.index()];
}

std::vector<EngineAttribute> attributes_of(const Op& op) {
  Op given = op;
  Op usual = default_op(op.index());
  const std::vector<Field> fields = fields_of(given);
  const std::vector<Field> defaults = fields_of(usual);
  std::vector<EngineAttribute> attributes;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto add_if_changed = [&](auto* member) {
      if (*member == *std::get<decltype(member)>(defaults[i].member)) return;
      attributes.push_back(to_attribute(fields[i].name, *member));
    };
    std::visit(add_if_changed, fields[i].member);
  }
  return attributes;
}

Op make_op(std::string_view name, Span<const EngineAttribute> attributes) {
  const auto* known = std::find(op_names.begin() + 1, op_names.end(), name);
  if (known == op_names.end()) return op::Unknown{std::string(name), "unknown op '" + std::string(name) + "'"};
  Op op = default_op(known - op_names.begin());
  const std::vector<Field> fields = fields_of(op);
  for (const EngineAttribute& attribute : attributes) {
    const std::string key = attribute.name != nullptr ? attribute.name : "";
    const auto field = std::find_if(fields.begin(), fields.end(), [&](const Field& f) { return key == f.name; });
    if (field == fields.end()) return op::Unknown{*known, "unknown attribute '" + key + "' of " + *known};
    if (!std::visit([&](auto* member) { return assign(*member, attribute); }, field->member)) {
      return op::Unknown{*known, "unknown value '" + text_of(attribute) + "' for '" + key + "' of " + *known};
    }
  }
  return op;
}

std::string describe(const Value& value) {
  std::string list;
  if (value.axis == Axis::tokens) list = "tokens";
  if (value.axis == Axis::wanted) list = "wanted";
  if (value.axis == Axis::sequences) list = "sequences";
  for (const int64_t dimension : value.dimensions) append_item(list, std::to_string(dimension));
  return (value.type == Type::i32 ? "i32 [" : "[") + list + "]";
}

std::string describe(const Model& model, const Program& program, const Node& node) {
  std::string list;
  for (const ValueId id : node.inputs) {
    if (id == none) {
      append_item(list, "none");
      continue;
    }
    const Value& value = program.values[id];
    const bool stored = value.constant < model.constants.size();
    append_item(list, (stored ? model.constants[value.constant].encoding + " " : "") + describe(value));
  }
  for (const EngineAttribute& attribute : attributes_of(node.op)) {
    append_item(list, std::string(attribute.name) + "=" + text_of(attribute));
  }
  if (node.exact) append_item(list, "exact");
  return name_of(node.op) + "(" + list + ")";
}

}  // namespace engine::kit
