#include "core/grammar/schema.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/base/error.hpp"
#include "core/grammar/automaton.hpp"
#include "core/grammar/constraints.hpp"
#include "core/grammar/pattern.hpp"
#include "core/grammar/token_trie.hpp"

namespace engine::grammar {
namespace {

using Kind = JsonValue::Kind;

constexpr size_t max_depth = 128;
constexpr size_t max_cases = 20'000;  // alternatives multiply
constexpr size_t max_exclusive_alternatives = 128;

const Notation& inner(const Notation& notation) { return notation.inner ? *notation.inner : notation; }

std::string spell(const JsonValue& value, const Notation& notation) {
  if (value.is(Kind::string) && !notation.string_terminator.empty()) {
    if (value.string().find(notation.string_terminator) != std::string::npos) value.reject("cannot be written");
    return notation.quote + value.string() + notation.quote;
  }
  if (!value.is(Kind::array) && !value.is(Kind::object)) return value.json().text();
  std::vector<std::string> parts;
  for (const JsonValue& child : value.is(Kind::array) ? value.items() : value.members()) {
    const std::string key = Json(child.key()).text();
    const std::string text = spell(child, inner(notation));
    parts.push_back(value.is(Kind::array) ? text
                                          : notation.key_begin + key.substr(1, key.size() - 2) + notation.key_end +
                                                text + notation.member_end);
  }
  if (value.is(Kind::array)) return "[" + join(parts, ",") + "]";
  return notation.object_begin + join(parts, notation.member_separator) + notation.object_end;
}

class Compiler {
 public:
  Compiler(Grammar& grammar, JsonValue root) : grammar_(grammar), root_(std::move(root)), spaces_(spaces(grammar)) {}

  Rule value(const std::vector<JsonValue>& schemas, const Notation& notation, unsigned types = any_type) {
    std::set<const void*> identities;
    for (const JsonValue& schema : schemas) identities.insert(schema.identity());
    const auto [entry, is_new] = rules_.try_emplace({std::move(identities), &notation, types});
    if (!is_new) return entry->second;
    const Rule rule = entry->second = grammar_.declare();
    Constraints constraints(root_);
    constraints.types = types;
    for (const JsonValue& schema : schemas) constraints.add(schema);
    grammar_.define(rule, any_case(std::move(constraints), notation));
    return rule;
  }

 private:
  Rule any_case(Constraints constraints, const Notation& notation) {
    if (++cases_ > max_cases) root_.reject(format("is too complex: it has over {} cases", max_cases));
    if (++depth_ > max_depth) root_.reject("is nested too deeply, or has an alternative that is itself");
    const Rule rule =
        constraints.alternatives.empty() ? one_case(constraints, notation) : split(std::move(constraints), notation);
    --depth_;
    return rule;
  }

  Rule split(Constraints shared, const Notation& notation) {
    const JsonValue keyword = shared.alternatives.back();
    shared.alternatives.pop_back();
    const bool exclusive = keyword.key() == "oneOf";
    std::vector<Constraints> earlier;
    std::vector<Rule> rules;
    for (const JsonValue& alternative : keyword.items()) {
      Constraints constraints = shared;
      constraints.add(alternative);
      if (exclusive) {
        if (earlier.size() == max_exclusive_alternatives ||
            !std::ranges::all_of(earlier, [&](const Constraints& other) { return constraints.excludes(other); })) {
          keyword.reject(
              "cannot be enforced: the alternatives of oneOf must differ in type, or in the constant of a required "
              "property, and be at most 128. Use anyOf.");
        }
        earlier.push_back(constraints);
      }
      rules.push_back(any_case(std::move(constraints), notation));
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
      rules.push_back(grammar_.sequence({quote, characters(constraints, notation), quote}));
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
    Grammar strings;
    Constraints of_strings = constraints;
    of_strings.types &= string_type;
    strings.start_with(Compiler(strings, root_).scalar(of_strings, {}));
    Automaton automaton(strings);

    std::vector<std::string> texts;
    for (const JsonValue& value : *constraints.values) {
      const NumberRange& range = constraints.range;
      if ((type_of(value) & constraints.types) == 0) continue;
      if (value.is(Kind::number) && (value.number() < range.lowest || value.number() > range.highest)) continue;
      const bool is_restricted =
          !constraints.patterns.empty() || constraints.length.least > 0 || constraints.length.most != unbounded;
      if (value.is(Kind::string) && is_restricted &&
          !automaton.accepts(automaton.next(automaton.start(), value.json().text()))) {
        continue;
      }
      texts.push_back(spell(value, notation));
    }
    return grammar_.one_of(std::move(texts));
  }

  Rule characters(const Constraints& constraints, const Notation& notation) {
    const std::string& terminator = notation.string_terminator;
    const auto character = [&](const CharacterSet& set) {
      if (terminator.empty()) return json_character(grammar_, set);
      if (terminator[0] == control_begin) return raw_character(grammar_, set);
      return raw_character(grammar_, without(set, {{terminator[0], terminator[0]}}));
    };
    const auto [least, most] = constraints.length;
    if (constraints.patterns.empty()) {
      if (terminator.empty()) return grammar_.repeat(any_json_character(), least, most);
      if (least == 0 && most == unbounded) return text_without(grammar_, terminator);
      return grammar_.repeat(character({any_character}), least, most);
    }

    const JsonValue& keyword = constraints.patterns.back();
    if (constraints.patterns.size() > 1) keyword.reject("cannot be enforced together with another pattern or format");
    const std::string expression = keyword.key() == "format" ? format_pattern(keyword.string()) : keyword.string();
    if (keyword.key() == "format" && expression.empty()) {
      keyword.reject(format("cannot be enforced: the format {} is not supported", keyword.string()));
    }
    TextRule text;
    try {
      text = pattern(grammar_, expression, character);
    } catch (const Error& error) {
      keyword.reject(format("cannot be enforced: {}", error.what()));
    }
    if (text.shortest < least || text.longest > most) {
      constraints.keyword(text.shortest < least ? "minLength" : "maxLength")
          .reject(format("cannot be enforced together with a {} that allows other lengths", keyword.key()));
    }
    return text.rule;
  }

  // With the escapes that nothing needs, since models do write them.
  Rule any_json_character() {
    if (any_json_character_) return *any_json_character_;
    const auto escapes = pattern(grammar_,
                                 R"(^\\(["\\/bfnrt]|u([0-9A-Ca-cE-Fe-f][0-9A-Fa-f]|[Dd][0-7]|)"
                                 R"([Dd][89ABab][0-9A-Fa-f]{2}\\u[Dd][C-Fc-f])[0-9A-Fa-f]{2})$)",
                                 [&](const CharacterSet& set) { return raw_character(grammar_, set); });
    const Rule plain = raw_character(grammar_, complement({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}));
    return any_json_character_.emplace(grammar_.choice({plain, escapes.rule}));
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
    if (notation.key_begin == "\"") return grammar_.repeat(any_json_character());
    return grammar_.repeat(raw_character(grammar_, {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}), 1);
  }

  // At least one of them, in order.
  Rule declared_members(const Constraints& constraints, Rule separator, const Notation& notation) {
    std::vector<std::string> names = constraints.properties;
    if (notation.sorts_keys) std::ranges::sort(names);
    Rule as_first = grammar_.choice({});
    Rule after_another = grammar_.empty();
    bool must_go_on = false;
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
      const std::string quoted = Json(*name).text();
      const Rule key = grammar_.text(notation.key_begin == "\"" ? quoted.substr(1, quoted.size() - 2) : *name);
      const Rule onwards = grammar_.sequence({member(key, constraints.of_property(*name), notation), after_another});
      const bool is_required = std::ranges::count(constraints.required, *name) > 0;
      as_first = is_required ? onwards : grammar_.choice({onwards, as_first});
      const Rule separated = grammar_.sequence({separator, as_first});
      must_go_on |= is_required;
      after_another = must_go_on ? separated : grammar_.optional(separated);
    }
    return as_first;
  }

  Grammar& grammar_;
  JsonValue root_;
  Rule spaces_;
  std::optional<Rule> any_json_character_;
  std::map<std::tuple<std::set<const void*>, const Notation*, unsigned>, Rule> rules_;
  size_t cases_ = 0;
  size_t depth_ = 0;
};

}  // namespace

Rule schema_rule(Grammar& grammar, const JsonValue& schema, const Notation& notation, bool objects_only) {
  return Compiler(grammar, schema).value({schema}, notation, objects_only ? object_type : any_type);
}

Rule spaces(Grammar& grammar) {
  const Rule indent = grammar.repeat(grammar.one_of({" ", "\t"}), 0, 24);
  return grammar.optional(grammar.choice({grammar.text(" "), grammar.sequence({grammar.text("\n"), indent})}));
}

}  // namespace engine::grammar
