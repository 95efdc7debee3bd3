#include "core/grammar/schema.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/base/error.hpp"
#include "core/grammar/automaton.hpp"
#include "core/grammar/characters.hpp"
#include "core/grammar/strings.hpp"
#include "core/grammar/token_trie.hpp"

namespace engine::grammar {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t max_depth = 128;
constexpr size_t max_cases = 20'000;  // alternatives multiply
constexpr size_t max_exclusive_alternatives = 128;

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a notation outlives the walk of its schema
const Notation& inner(const Notation& notation) { return notation.inner ? *notation.inner : notation; }

// A little white space, but never so much that a model could get lost in it.
Rule spaces(Grammar& grammar) {
  const Rule indent = grammar.repeat(grammar.one_of({" ", "\t"}), 0, 24);
  return grammar.optional(grammar.choice({grammar.text(" "), grammar.sequence({grammar.text("\n"), indent})}));
}

std::string spell_key(std::string_view key, const Notation& notation) {
  if (notation.key_begin == "\"") {
    const std::string quoted = Json(key).text();
    return quoted.substr(1, quoted.size() - 2);
  }
  // Only JSON has escapes. Elsewhere a reader would take these for the key's end, a marker, or padding.
  const bool is_padded = !key.empty() && (uint8_t(key.front()) <= ' ' || uint8_t(key.back()) <= ' ');
  if (is_padded || key.find_first_of(std::string{notation.key_end[0], '<', '}'}) != std::string_view::npos) {
    bad_input("the property '{:.40}' cannot be written in this model's format for calls", key);
  }
  return std::string(key);
}

std::string spell(const JsonValue& value, const Notation& notation, Budget& budget) {
  std::string text;
  if (value.is(Kind::array) || value.is(Kind::object)) {
    std::vector<std::string> parts;
    for (const JsonValue& child : value.is(Kind::array) ? value.items() : value.members()) {
      parts.push_back(spell(child, inner(notation), budget));
      if (value.is(Kind::array)) continue;
      parts.back() =
          notation.key_begin + spell_key(child.key(), notation) + notation.key_end + parts.back() + notation.member_end;
    }
    text = value.is(Kind::array) ? "[" + join(parts, ",") + "]"
                                 : notation.object_begin + join(parts, notation.member_separator) + notation.object_end;
  } else if (value.is(Kind::string) && !notation.string_terminator.empty()) {
    if (value.string().find(notation.string_terminator) != std::string::npos) value.reject("cannot be written");
    text = notation.quote + value.string() + notation.quote;
  } else {
    text = value.json().text();
  }
  budget.spend(12 + text.size() / 16);
  return text;
}

class Compiler {
 public:
  Compiler(Grammar& grammar, Budget& budget, JsonValue root)
      : grammar_(grammar),
        budget_(budget),
        root_(std::move(root)),
        spaces_(spaces(grammar)),
        strings_(grammar, budget) {}

  Rule value(const std::vector<JsonValue>& schemas, const Notation& notation, unsigned types = any_type) {
    std::set<const void*> identities;
    for (const JsonValue& schema : schemas) identities.insert(schema.identity());
    const auto [entry, is_new] = rules_.try_emplace({std::move(identities), &notation, types});
    if (!is_new) return entry->second;
    const Rule rule = entry->second = grammar_.declare();
    Constraints constraints(root_, budget_);
    constraints.types = types;
    for (const JsonValue& schema : schemas) constraints.add(schema);
    grammar_.define(rule, any_case(constraints, notation));
    return rule;
  }

 private:
  Rule any_case(const Constraints& constraints, const Notation& notation) {
    if (++cases_ > max_cases) root_.reject(format("is too complex: it has over {} cases", max_cases));
    budget_.spend(16);
    if (++depth_ > max_depth) root_.reject("is nested too deeply, or has an alternative that is itself");
    const Rule rule = constraints.alternatives.empty() ? one_case(constraints, notation) : split(constraints, notation);
    --depth_;
    return rule;
  }

  Rule split(const Constraints& shared, const Notation& notation) {
    const JsonValue& keyword = shared.alternatives.back();
    const std::vector<JsonValue> alternatives = keyword.items();
    budget_.spend(alternatives.size());
    const bool exclusive = keyword.key() == "oneOf";
    std::vector<Constraints> earlier;
    std::vector<Rule> rules;
    for (const JsonValue& alternative : alternatives) {
      Constraints constraints = shared.choosing(alternative);
      if (exclusive) {
        if (earlier.size() == max_exclusive_alternatives ||
            !std::ranges::all_of(earlier, [&](const Constraints& other) { return constraints.excludes(other); })) {
          keyword.reject(
              "cannot be enforced: the alternatives of oneOf must differ in type, or in the constant of a required "
              "property, and be at most 128. Use anyOf.");
        }
      }
      rules.push_back(any_case(constraints, notation));
      if (exclusive) earlier.push_back(std::move(constraints));
    }
    return grammar_.choice(std::move(rules));
  }

  Rule one_case(const Constraints& constraints, const Notation& notation) {
    if (constraints.values) return listed(constraints, notation);
    std::vector<Rule> rules{scalar(constraints, notation)};
    if ((constraints.types & array_type) != 0) rules.push_back(array(constraints, notation));
    if ((constraints.types & object_type) != 0) rules.push_back(object(constraints, notation));
    return grammar_.choice(std::move(rules));
  }

  Rule scalar(const Constraints& constraints, const Notation& notation) {
    const auto has = [&](unsigned type) { return (constraints.types & type) != 0; };
    std::vector<Rule> rules;
    if (has(null_type)) rules.push_back(grammar_.text("null"));
    if (has(boolean_type)) rules.push_back(grammar_.one_of({"true", "false"}));
    if (has(integer_type)) rules.push_back(number(grammar_, constraints.range, !has(fraction_type)));
    if (has(string_type)) {
      const Rule quote = grammar_.text(notation.quote);
      rules.push_back(grammar_.sequence({quote, strings_.characters(constraints, notation.string_terminator), quote}));
    }
    return grammar_.choice(std::move(rules));
  }

  // The listed values that meet the other keywords too.
  Rule listed(const Constraints& constraints, const Notation& notation) {
    for (const char* name : {"properties", "required", "additionalProperties", "minProperties", "maxProperties",
                             "items", "prefixItems", "minItems", "maxItems"}) {
      if ((constraints.types & (array_type | object_type)) != 0 && constraints.keyword(name)) {
        constraints.keyword(name).reject("cannot be enforced together with enum or const");
      }
    }
    std::vector<JsonValue> values = *constraints.values;
    budget_.spend(values.size());
    std::erase_if(values, [&, range = constraints.range](const JsonValue& value) {
      return (type_of(value) & constraints.types) == 0 ||
             (value.is(Kind::number) && (value.number() < range.lowest || value.number() > range.highest));
    });
    const bool restricts_strings =
        !constraints.patterns.empty() || constraints.length.least > 0 || constraints.length.most != unbounded;
    if (restricts_strings && (constraints.types & string_type) != 0) drop_other_strings(values, constraints);
    std::vector<std::string> texts;
    texts.reserve(values.size());
    for (const JsonValue& value : values) texts.push_back(spell(value, notation, budget_));
    return grammar_.one_of(std::move(texts));
  }

  void drop_other_strings(std::vector<JsonValue>& values, const Constraints& constraints) {
    Grammar allowed;
    allowed.start_with(StringRules(allowed, budget_).characters(constraints, {control_begin}));
    budget_.spend(2 * allowed.size());
    Automaton automaton(allowed);
    const State start = automaton.start();
    size_t charged = 0;
    std::erase_if(values, [&](const JsonValue& value) {
      if (!value.is(Kind::string)) return false;
      budget_.spend(value.string().size() / 16);
      State state = start;
      for (const char byte : value.string()) {
        state = automaton.next(state, static_cast<uint8_t>(byte));
        budget_.spend(automaton.work() - std::exchange(charged, automaton.work()));
      }
      return !automaton.accepts(state);
    });
  }

  Rule gap(const Notation& notation) { return notation.has_spaces ? spaces_ : grammar_.empty(); }

  Rule enclose(std::string_view begin, Rule filled, bool may_be_empty, std::string_view end, const Notation& notation) {
    const Rule inside = grammar_.sequence({gap(notation), filled, gap(notation)});
    return grammar_.sequence(
        {grammar_.text(begin), may_be_empty ? grammar_.optional(inside) : inside, grammar_.text(end)});
  }

  // From 1 up to the most, with separators.
  Rule list(Rule item, Rule separator, CountRange count) {
    if (count.most == 0) return grammar_.choice({});
    return grammar_.sequence({item, grammar_.repeat(grammar_.sequence({separator, item}), std::max(count.least, 1U) - 1,
                                                    count.most == unbounded ? unbounded : count.most - 1)});
  }

  Rule array(const Constraints& constraints, const Notation& notation) {
    const auto [least, most] = constraints.items;
    if (least > most) return grammar_.choice({});
    const auto prefix = static_cast<uint32_t>(std::min<size_t>(constraints.prefix_items, most));
    const Rule comma = grammar_.sequence({grammar_.text(","), gap(notation)});
    Rule rest = list(value(constraints.of_item(constraints.prefix_items), inner(notation)), comma,
                     {least - std::min(least, prefix), most == unbounded ? most : most - prefix});
    for (uint32_t index = prefix; index-- > 0;) {
      const Rule more = grammar_.sequence({comma, rest});
      rest = grammar_.sequence(
          {value(constraints.of_item(index), inner(notation)), index + 1 < least ? more : grammar_.optional(more)});
    }
    return enclose("[", rest, least == 0, "]", notation);
  }

  Rule member(Rule key, const std::vector<JsonValue>& schemas, const Notation& notation) {
    return grammar_.sequence({grammar_.text(notation.key_begin), key, grammar_.text(notation.key_end),
                              grammar_.optional(grammar_.text(notation.has_spaces ? " " : "")),
                              value(schemas, inner(notation)), grammar_.text(notation.member_end)});
  }

  Rule object(const Constraints& constraints, const Notation& notation) {
    const auto [least, most] = constraints.property_count;
    if (least > std::max<size_t>(constraints.required.size(), 1)) {
      constraints.keyword("minProperties").reject("cannot be enforced above 1, or the number of required properties");
    }
    if (most < constraints.properties.size()) {
      constraints.keyword("maxProperties").reject("cannot be enforced below the number of properties");
    }
    const Rule separator = grammar_.sequence({grammar_.text(notation.member_separator), gap(notation)});
    const bool is_map = constraints.properties.empty() &&
                        (!constraints.keyword("properties") || constraints.keyword("additionalProperties"));
    const Rule members =
        is_map ? list(member(any_key(notation), constraints.of_other_properties(), notation), separator, {1, most})
               : declared_members(constraints, separator, notation);
    return enclose(notation.object_begin, members, least == 0 && constraints.required.empty(), notation.object_end,
                   notation);
  }

  Rule any_key(const Notation& notation) {
    if (notation.key_begin == "\"") return grammar_.repeat(strings_.any_json_character());
    return grammar_.repeat(raw_character(grammar_, {{'-', '.'}, {'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}), 1);
  }

  // At least one of them, in order.
  Rule declared_members(const Constraints& constraints, Rule separator, const Notation& notation) {
    std::vector<std::string_view> names = constraints.properties;
    if (notation.sorts_keys) std::ranges::sort(names);
    Rule as_first = grammar_.choice({});
    Rule after_another = grammar_.empty();
    bool must_go_on = false;
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
      const Rule key = grammar_.text(spell_key(*name, notation));
      const Rule onwards = grammar_.sequence({member(key, constraints.of_property(*name), notation), after_another});
      const bool is_required = constraints.required.contains(*name);
      as_first = is_required ? onwards : grammar_.choice({onwards, as_first});
      const Rule separated = grammar_.sequence({separator, as_first});
      must_go_on |= is_required;
      after_another = must_go_on ? separated : grammar_.optional(separated);
    }
    return as_first;
  }

  Grammar& grammar_;
  Budget& budget_;
  JsonValue root_;
  Rule spaces_;
  StringRules strings_;
  std::map<std::tuple<std::set<const void*>, const Notation*, unsigned>, Rule> rules_;
  size_t cases_ = 0;
  size_t depth_ = 0;
};

}  // namespace

Rule schema_rule(Grammar& grammar, Budget& budget, const JsonValue& schema, const Notation& notation,
                 bool objects_only) {
  return Compiler(grammar, budget, schema).value({schema}, notation, objects_only ? object_type : any_type);
}

}  // namespace engine::grammar
