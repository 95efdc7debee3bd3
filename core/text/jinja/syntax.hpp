#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "core/text/jinja/operators.hpp"
#include "core/text/jinja/value.hpp"

namespace engine::jinja {

struct Expression {
  /// With the operands of each.
  enum class Form {
    literal,      // none; see `value`
    variable,     // none; `value` is the name
    captured,     // none; the output of the block that a chain of filters is applied to
    list,         // the items
    tuple,        // the items
    dict,         // keys and values in turn
    attribute,    // the object; `value` is the name
    item,         // the object and the key
    slice,        // the object, start, stop and step
    call,         // the callee, then the arguments
    filter,       // the subject, then the arguments; `value` is the name
    test,         // likewise
    keyword,      // the argument; `value` is the name
    spread,       // the list after *
    spread_dict,  // the dict after **
    binary,       // left and right; see `operation`
    comparison,   // the first term, then a `binary` for each further one that holds only its right side
    logical_and,  // left and right
    logical_or,   // left and right
    logical_not,  // the operand
    conditional,  // the condition, the value if true, and perhaps the value if false
  };

  Form form = Form::literal;
  Operator operation = Operator::add;
  int line = 0;
  int height = 1;
  Value value;
  std::vector<Expression> operands;
};

struct Statement;
using Body = std::vector<Statement>;

/// Text, or {{ value }}.
struct Output {
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Body body;
  };
  std::vector<Branch> branches;
  Body otherwise;
};

struct For {
  Expression target;
  Expression sequence;
  std::optional<Expression> condition;
  bool is_recursive = false;
  Body body;
  Body otherwise;
};

/// A target is a variable, a tuple of targets, or an attribute of a namespace.
struct Set {
  Expression target;
  Expression value;
};

/// A block whose output goes through filters, and then to a target if there is one: `set` and `filter`.
struct Capture {
  std::optional<Expression> target;
  Expression filters;
  Body body;
};

/// A block with a scope of its own: `with` and `generation`.
struct With {
  std::vector<Set> assignments;
  Body body;
};

struct Macro {
  struct Parameter {
    Value name;
    std::optional<Expression> fallback;
  };
  Value name;
  std::vector<Parameter> parameters;
  bool takes_varargs = false;
  bool takes_kwargs = false;
  Body body;
};

struct CallBlock {
  Expression call;
  Macro caller;
};

/// How a statement ends. As a statement of its own, it is `break` or `continue`.
enum class Flow { onward, leave_loop, next_iteration };

struct Statement {
  int line = 0;
  std::variant<Output, If, For, Set, Capture, With, Macro, CallBlock, Flow> node;
};

}  // namespace engine::jinja
