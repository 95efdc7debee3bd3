// Characters that no expression tells apart form a class. Over those few classes each expression is made deterministic,
// and all are walked side by side. A least length is part of the state; a greatest, which may be huge, is left to the
// counter of Grammar::state.
#include "core/grammar/intersection.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/grammar/automaton.hpp"

namespace engine::grammar {
namespace {

constexpr size_t max_classes = 256;
constexpr size_t max_states = 20'000;

struct Node {
  std::map<size_t, std::vector<uint8_t>> classes_by_target;
  std::vector<size_t> sources;
  uint32_t distance = unbounded;  // from the nearest end, in characters
};

bool contains(const CharacterSet& set, int32_t code) {
  return std::ranges::any_of(set, [&](CharacterRange range) { return range.lowest <= code && code <= range.highest; });
}

// The first is the start. Only the ends have their distance.
std::vector<Node> explore(const Grammar& expressions, const std::vector<Condition>& conditions, size_t classes,
                          uint32_t least, Budget& budget) {
  Automaton automaton(expressions);
  using Place = std::pair<std::vector<State>, uint32_t>;  // in each condition, and on the way to the least length
  std::map<Place, size_t> numbers;
  std::vector<const Place*> places;
  const auto number_of = [&](Place place) {
    const auto [entry, is_new] = numbers.try_emplace(std::move(place), places.size());
    if (is_new) places.push_back(&entry->first);
    if (places.size() > max_states) bad_input("with the string's other limits it needs over {} states", max_states);
    return entry->second;
  };
  size_t charged = 0;
  const auto checked = [&](State state) {
    budget.spend(1 + automaton.work() - std::exchange(charged, automaton.work()));
    if (!automaton.is_exact()) bad_input("it is too ambiguous");
    return state;
  };

  Place start;
  for (const Condition& condition : conditions) start.first.push_back(checked(automaton.start(condition.rule)));
  number_of(std::move(start));
  std::vector<Node> nodes;
  while (nodes.size() < places.size()) {
    const Place& place = *places[nodes.size()];
    Node& node = nodes.emplace_back();
    bool is_end = place.second == least;
    for (size_t index = 0; index < conditions.size(); ++index) {
      is_end &= automaton.accepts(place.first[index]) == conditions[index].must_match;
    }
    if (is_end) node.distance = 0;
    for (size_t number = 0; number < classes; ++number) {
      Place next{place.first, std::min(place.second + 1, least)};
      bool is_alive = true;
      for (size_t index = 0; index < conditions.size() && is_alive; ++index) {
        next.first[index] = checked(automaton.next(place.first[index], static_cast<uint8_t>(number)));
        is_alive = next.first[index] != Automaton::dead || !conditions[index].must_match;
      }
      if (is_alive) node.classes_by_target[number_of(std::move(next))].push_back(static_cast<uint8_t>(number));
    }
  }
  return nodes;
}

void measure_distances(std::vector<Node>& nodes) {
  std::vector<size_t> queue;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const auto& [target, classes] : nodes[index].classes_by_target) nodes[target].sources.push_back(index);
    if (nodes[index].distance == 0) queue.push_back(index);
  }
  for (size_t head = 0; head < queue.size(); ++head) {
    const Node& node = nodes[queue[head]];
    for (const size_t source : node.sources) {
      if (nodes[source].distance != unbounded) continue;
      nodes[source].distance = node.distance + 1;
      queue.push_back(source);
    }
  }
}

}  // namespace

Rule Intersection::atom(const CharacterSet& set, bool is_required) {
  budget_.spend(4 + set.size());
  return atoms_.emplace_back(Atom{set, expressions_.declare(), is_required}).rule;
}

Pattern Intersection::require(std::string_view expression) {
  budget_.spend(expression.size());
  Pattern parsed = pattern(expressions_, expression, [&](const CharacterSet& set) { return atom(set, true); });
  conditions_.push_back({parsed.text.rule, true});
  conditions_.insert(conditions_.end(), parsed.look_aheads.begin(), parsed.look_aheads.end());
  return parsed;
}

void Intersection::exclude(std::string_view text) {
  const Rule anything = expressions_.repeat(atom({any_character}, false));
  std::vector<Rule> parts{anything};
  for (const char character : text) parts.push_back(atom({{character, character}}, false));
  parts.push_back(anything);
  conditions_.push_back({expressions_.sequence(std::move(parts)), false});
}

bool Intersection::mentions(int32_t code) const {
  return std::ranges::any_of(atoms_, [&](const Atom& atom) { return atom.is_required && contains(atom.set, code); });
}

// Returns the classes.
std::vector<CharacterSet> Intersection::define_atoms() {
  std::set<int32_t> borders{0, surrogates.lowest, surrogates.highest + 1, any_character.highest + 1};
  size_t ranges = 0;
  for (const Atom& atom : atoms_) {
    for (const auto& [lowest, highest] : atom.set) borders.insert({lowest, highest + 1});
    ranges += 1 + atom.set.size();
  }
  budget_.spend(borders.size() * ranges / 8);

  std::map<std::vector<bool>, CharacterSet> by_atoms;
  for (auto border = borders.begin(); *border <= any_character.highest; ++border) {
    if (contains({surrogates}, *border)) continue;
    std::vector<bool> in_atoms(atoms_.size());
    for (size_t index = 0; index < atoms_.size(); ++index) in_atoms[index] = contains(atoms_[index].set, *border);
    by_atoms[std::move(in_atoms)].push_back({*border, *std::next(border) - 1});
  }
  if (by_atoms.size() > max_classes) bad_input("it tells over {} kinds of character apart", max_classes);

  std::vector<CharacterSet> classes;
  std::vector<std::vector<Rule>> members(atoms_.size());
  for (const auto& [in_atoms, characters] : by_atoms) {
    const Rule rule = expressions_.range(classes.size(), classes.size());
    classes.push_back(characters);
    for (size_t index = 0; index < atoms_.size(); ++index) {
      if (in_atoms[index]) members[index].push_back(rule);
    }
  }
  for (size_t index = 0; index < atoms_.size(); ++index) {
    expressions_.define(atoms_[index].rule, expressions_.choice(std::move(members[index])));
  }
  return classes;
}

Rule Intersection::rule(Grammar& grammar, const Spelling& spell, CountRange length) {
  const std::vector<CharacterSet> classes = define_atoms();
  expressions_.start_with(conditions_.front().rule);
  std::vector<Node> nodes = explore(expressions_, conditions_, classes.size(), length.least, budget_);
  measure_distances(nodes);

  std::map<std::vector<uint8_t>, Rule> spelled;
  const auto character = [&](const std::vector<uint8_t>& numbers) {
    if (const auto known = spelled.find(numbers); known != spelled.end()) return known->second;
    CharacterSet set;
    for (const uint8_t number : numbers) set.insert(set.end(), classes[number].begin(), classes[number].end());
    return spelled[numbers] = spell(set);
  };
  const auto can_end = [&](size_t index) { return nodes[index].distance != unbounded; };
  if (!can_end(0) || nodes[0].distance > length.most) return grammar.choice({});
  std::vector<Rule> states(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (can_end(index)) states[index] = grammar.state(nodes[index].distance, length.most);
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const auto& [target, numbers] : nodes[index].classes_by_target) {
      if (can_end(target)) grammar.connect(states[index], character(numbers), states[target]);
    }
  }
  return states[0];
}

}  // namespace engine::grammar
