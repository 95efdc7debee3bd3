#include "core/text/jinja/evaluator.hpp"

#include <algorithm>

#include "core/base/error.hpp"
#include "core/text/jinja/access.hpp"
#include "core/text/jinja/builtins.hpp"
#include "core/text/jinja/lexer.hpp"
#include "core/text/jinja/printing.hpp"

namespace engine::jinja {
namespace {

using Form = Expression::Form;

/// The variables set in one block. Shared, because a macro keeps the scope that it was defined in.
struct Scope {
  std::shared_ptr<Scope> parent;
  std::vector<Dict::Entry> variables;
  Sandbox::Loan loan;

  Value* find(const Value& name) {
    const std::string_view wanted = name.view();
    Sandbox::spend_bytes(12 + variables.size() * (8 + wanted.size() / 4));
    for (auto& [key, value] : variables) {
      if (key.view() == wanted) return &value;
    }
    return nullptr;
  }

  void set(const Value& name, Value value) {
    if (Value* existing = find(name)) {
      *existing = std::move(value);
    } else {
      loan.grow(2 * sizeof(Dict::Entry));
      variables.emplace_back(name, std::move(value));
    }
  }
};

using ScopePointer = std::shared_ptr<Scope>;

ScopePointer inside(const ScopePointer& parent) {
  Sandbox::spend_steps(2);
  auto scope = std::make_shared<Scope>();
  scope->parent = parent;
  scope->loan.grow(sizeof(Scope));
  return scope;
}

class Evaluator {
 public:
  explicit Evaluator(const Dict& context) : context_(context) {}

  Text run(const Body& body) {
    try {
      Text output;
      execute(body, inside(nullptr), output);
      return output;
    } catch (const Error& error) {
      error_at(line_, error.what());
    }
  }

 private:
  Flow execute(const Body& body, const ScopePointer& scope, Text& output) {
    for (const Statement& statement : body) {
      const int outer_line = std::exchange(line_, statement.line);
      const Sandbox::Level level;
      const Flow flow = std::visit([&](const auto& node) { return perform(node, scope, output); }, statement.node);
      line_ = outer_line;
      if (flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  static Flow perform(Flow flow, const ScopePointer& /*scope*/, Text& /*output*/) { return flow; }

  Flow perform(const Output& node, const ScopePointer& scope, Text& output) {
    print(output, evaluate(node.value, *scope));
    return Flow::onward;
  }

  Flow perform(const If& node, const ScopePointer& scope, Text& output) {
    for (const auto& [condition, body] : node.branches) {
      if (evaluate(condition, *scope).is_true()) return execute(body, scope, output);
    }
    return execute(node.otherwise, scope, output);
  }

  Flow perform(const For& node, const ScopePointer& scope, Text& output) {
    return run_loop(node, evaluate(node.sequence, *scope), 0, scope, output);
  }

  Flow perform(const Set& node, const ScopePointer& scope, Text& /*output*/) {
    assign(node.target, evaluate(node.value, *scope), *scope);
    return Flow::onward;
  }

  Flow perform(const Capture& node, const ScopePointer& scope, Text& output) {
    Text text;
    if (const Flow flow = execute(node.body, inside(scope), text); flow != Flow::onward) return flow;
    // A chain of filters evaluates its subject first, so nothing can replace this before it is read.
    captured_ = Value(std::move(text));
    const Value value = evaluate(node.filters, *scope);
    if (node.target) {
      assign(*node.target, value, *scope);
    } else {
      print(output, value);
    }
    return Flow::onward;
  }

  Flow perform(const With& node, const ScopePointer& scope, Text& output) {
    const ScopePointer inner = inside(scope);
    for (const auto& [target, value] : node.assignments) assign(target, evaluate(value, *scope), *inner);
    return execute(node.body, inner, output);
  }

  Flow perform(const Macro& node, const ScopePointer& scope, Text& /*output*/) {
    scope->set(node.name, closure(node, scope));
    return Flow::onward;
  }

  Flow perform(const CallBlock& node, const ScopePointer& scope, Text& output) {
    Arguments arguments = evaluate_arguments(node.call, *scope);
    arguments.keywords.emplace_back(node.caller.name, closure(node.caller, scope));
    print(output, evaluate(node.call.operands[0], *scope).call(arguments));
    return Flow::onward;
  }

  Flow run_loop(const For& node, const Value& sequence, size_t depth, const ScopePointer& scope, Text& output) {
    auto& loop = Sandbox::make<Loop>();
    loop.depth = depth;
    loop.items = iterate(sequence);
    Sandbox::Loan loan;
    loan.grow(loop.items.size() * sizeof(Value));
    if (node.condition) {
      std::erase_if(loop.items, [&](const Value& item) {
        const ScopePointer inner = inside(scope);
        assign(node.target, item, *inner);
        return !evaluate(*node.condition, *inner).is_true();
      });
    }
    if (node.is_recursive) {
      loop.recurse = Value::function([this, &node, depth, scope](const Arguments& arguments) {
        Text text;
        run_loop(node, arguments.bind("iterable")[0], depth + 1, scope, text);
        return Value(std::move(text));
      });
    }
    const bool is_empty = loop.items.empty();
    for (; loop.index < loop.items.size(); ++loop.index) {
      const ScopePointer inner = inside(scope);
      inner->set(loop_name_, Value(loop));
      assign(node.target, loop.items[loop.index], *inner);
      if (execute(node.body, inner, output) == Flow::leave_loop) break;
    }
    loop.items = Values();  // the object lives as long as the sandbox, and inner loops run many times
    return is_empty ? execute(node.otherwise, inside(scope), output) : Flow::onward;
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    if (target.form == Form::variable) return scope.set(target.value, value);
    if (target.form == Form::attribute) {
      const Value object = evaluate(target.operands[0], scope);
      if (!object.is(Kind::name_space)) object.reject("a namespace to assign to");
      return object.dict().set(target.value, value);
    }
    const Values parts = iterate(value);
    if (parts.size() != target.operands.size()) {
      bad_input("cannot unpack {} values into {} names", parts.size(), target.operands.size());
    }
    for (size_t index = 0; index < parts.size(); ++index) assign(target.operands[index], parts[index], scope);
  }

  Value closure(const Macro& macro, const ScopePointer& scope) {
    return Value::function([this, &macro, scope](const Arguments& arguments) {
      const ScopePointer inner = inside(scope);
      bind_parameters(macro, arguments, *inner);
      Text text;
      execute(macro.body, inner, text);
      return Value(std::move(text));
    });
  }

  void bind_parameters(const Macro& macro, const Arguments& arguments, Scope& scope) {
    const auto& parameters = macro.parameters;
    const Values& given = arguments.positional;
    const size_t bound = std::min(parameters.size(), given.size());
    for (size_t index = 0; index < bound; ++index) scope.set(parameters[index].name, given[index]);
    if (macro.takes_varargs) {
      scope.set(Value("varargs"),
                Value(Values(given.begin() + static_cast<ptrdiff_t>(bound), given.end()), Kind::tuple));
    } else if (given.size() > bound) {
      bad_input("macro '{}' takes at most {} arguments, found {}", macro.name.view(), bound, given.size());
    }

    Dict* const others = macro.takes_kwargs ? &Sandbox::make<Dict>() : nullptr;
    if (others != nullptr) scope.set(Value("kwargs"), Value(*others));
    for (const Dict::Entry& keyword : arguments.keywords) {
      const auto is_named = [&](const Macro::Parameter& parameter) { return equal(parameter.name, keyword.first); };
      if (keyword.first.view() == "caller" ||
          std::any_of(parameters.begin() + static_cast<ptrdiff_t>(bound), parameters.end(), is_named)) {
        scope.set(keyword.first, keyword.second);
      } else if (others != nullptr) {
        others->set(keyword.first, keyword.second);
      } else {
        bad_input("macro '{}' takes no further argument '{}'", macro.name.view(), keyword.first.view());
      }
    }

    for (const auto& [name, fallback] : parameters) {
      if (scope.find(name) == nullptr) scope.set(name, fallback ? evaluate(*fallback, scope) : Value::undefined(name));
    }
  }

  Value look_up(const Value& name, Scope& innermost) {
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->parent.get()) {
      if (const Value* value = scope->find(name)) return *value;
    }
    const Value* value = context_.find(name);
    return value != nullptr ? *value : find_global(name);
  }

  Value evaluate(const Expression& expression, Scope& scope) {
    const int outer_line = std::exchange(line_, expression.line);
    const Sandbox::Level level;
    Value value = compute(expression, scope);
    line_ = outer_line;
    return value;
  }

  Value compute(const Expression& expression, Scope& scope) {
    const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
    switch (expression.form) {
      case Form::literal:
        return expression.value;
      case Form::variable:
        return look_up(expression.value, scope);
      case Form::captured:
        return std::exchange(captured_, Value());
      case Form::list:
      case Form::tuple:
        return Value(evaluate_all(expression, scope), expression.form == Form::list ? Kind::list : Kind::tuple);
      case Form::dict:
        return make_dict(evaluate_all(expression, scope));
      case Form::attribute:
        return get_attribute(operand(0), expression.value);
      case Form::item:
      case Form::binary: {
        const Value left = operand(0);
        const Value right = operand(1);
        return expression.form == Form::item ? get_item(left, right) : operate(expression.operation, left, right);
      }
      case Form::slice: {
        const Values parts = evaluate_all(expression, scope);
        return get_slice(parts[0], parts[1], parts[2], parts[3]);
      }
      case Form::call:
        return call(expression, scope);
      case Form::filter:
      case Form::test: {
        const Value subject = operand(0);
        const auto apply = expression.form == Form::filter ? apply_filter : apply_test;
        return apply(expression.value.view(), subject, evaluate_arguments(expression, scope));
      }
      case Form::keyword:
      case Form::spread:
      case Form::spread_dict:
        return operand(0);
      case Form::comparison:
        return Value::boolean(compare(expression, scope));
      case Form::logical_and:
      case Form::logical_or: {
        Value left = operand(0);
        return left.is_true() == (expression.form == Form::logical_or) ? left : operand(1);
      }
      case Form::logical_not:
        return Value::boolean(!operand(0).is_true());
      case Form::conditional:
        if (operand(0).is_true()) return operand(1);
        return expression.operands.size() > 2 ? operand(2) : Value();
    }
    fail("unknown form of expression");
  }

  Values evaluate_all(const Expression& parent, Scope& scope) {
    Values values;
    values.reserve(parent.operands.size());
    for (const Expression& operand : parent.operands) values.push_back(evaluate(operand, scope));
    return values;
  }

  static Value make_dict(const Values& keys_and_values) {
    auto& dict = Sandbox::make<Dict>();
    for (size_t index = 0; index < keys_and_values.size(); index += 2) {
      dict.set(keys_and_values[index], keys_and_values[index + 1]);
    }
    return Value(dict);
  }

  bool compare(const Expression& chain, Scope& scope) {
    Value left = evaluate(chain.operands[0], scope);
    for (const Expression& link : std::span(chain.operands).subspan(1)) {
      Value right = evaluate(link.operands[0], scope);
      if (!operate(link.operation, left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Arguments evaluate_arguments(const Expression& parent, Scope& scope) {
    Arguments arguments;
    for (const Expression& argument : std::span(parent.operands).subspan(1)) {
      Value value = evaluate(argument, scope);
      if (argument.form == Form::keyword) {
        arguments.keywords.emplace_back(argument.value, std::move(value));
      } else if (argument.form == Form::spread) {
        const Values items = iterate(value);
        Sandbox::keep_memory(items.size() * sizeof(Value));
        arguments.positional.insert(arguments.positional.end(), items.begin(), items.end());
      } else if (argument.form == Form::spread_dict) {
        const auto& entries = value.dict().entries();
        Sandbox::keep_memory(entries.size() * sizeof(Dict::Entry));
        arguments.keywords.insert(arguments.keywords.end(), entries.begin(), entries.end());
      } else {
        arguments.positional.push_back(std::move(value));
      }
    }
    return arguments;
  }

  Value call(const Expression& expression, Scope& scope) {
    const Expression& callee = expression.operands[0];
    const Value object = evaluate(callee.form == Form::attribute ? callee.operands[0] : callee, scope);
    const Arguments arguments = evaluate_arguments(expression, scope);
    if (callee.form != Form::attribute) return object.call(arguments);

    const std::string_view name = callee.value.view();
    if (const Builtin method = find_method(object, name)) return method(object, arguments);
    if (const Builtin method = find_mutating_method(object, name)) return method(object, arguments);
    const Value function = get_attribute(object, callee.value);
    if (!function.is_defined()) bad_input("'{}' object has no method '{}'", object.type_name(), name);
    return function.call(arguments);
  }

  const Dict& context_;
  const Value loop_name_{"loop"};
  Value captured_;
  int line_ = 1;  // left alone by an exception, so that it names the innermost place
};

}  // namespace

Text render(const Template& source, const Dict& variables) { return Evaluator(variables).run(source.body()); }

}  // namespace engine::jinja
