#include "core/grammar/numbers.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/format.hpp"

namespace engine::grammar {
namespace {

constexpr double largest_exact = 0x1p53 - 1;
constexpr size_t usual_decimals = 9;
constexpr size_t most_decimals = 22;  // the last power of ten that a double holds exactly

/// The strings of digits from `lowest` to `highest`, which have one length, with a point before the last `decimals`.
Rule digits_between(Grammar& grammar, std::string_view lowest, std::string_view highest, size_t decimals) {
  if (lowest.empty()) return grammar.empty();
  const Rule point = grammar.text(lowest.size() == decimals ? "." : "");
  const std::string zeros(lowest.size() - 1, '0');
  const std::string nines(lowest.size() - 1, '9');
  const auto starting = [&](char first, char last, std::string_view from, std::string_view to) {
    return grammar.sequence({point, grammar.range(first, last), digits_between(grammar, from, to, decimals)});
  };
  char first = lowest[0];
  char last = highest[0];
  if (first == last) return starting(first, last, lowest.substr(1), highest.substr(1));
  std::vector<Rule> alternatives;
  if (lowest.substr(1) != zeros) alternatives.push_back(starting(lowest[0], first++, lowest.substr(1), nines));
  if (highest.substr(1) != nines) alternatives.push_back(starting(highest[0], last--, zeros, highest.substr(1)));
  if (first <= last) alternatives.push_back(starting(first, last, zeros, nines));
  return grammar.choice(std::move(alternatives));
}

/// The numbers n / 10^decimals, for n from `lowest` to `highest`.
Rule scaled_between(Grammar& grammar, int64_t lowest, int64_t highest, size_t decimals) {
  std::vector<Rule> alternatives;
  if (lowest > highest) return grammar.choice({});
  const std::string from = format("{:0{}}", lowest, decimals + 1);
  const std::string to = format("{:0{}}", highest, decimals + 1);
  alternatives.push_back(
      digits_between(grammar, from, from.size() == to.size() ? to : std::string(from.size(), '9'), decimals));
  if (to.size() > from.size() + 1) {
    const Rule digit = grammar.range('0', '9');
    alternatives.push_back(grammar.sequence(
        {grammar.range('1', '9'), grammar.repeat(digit, from.size() - decimals, to.size() - decimals - 2),
         grammar.text(decimals > 0 ? "." : ""), grammar.repeat(digit, decimals, decimals)}));
  }
  if (to.size() > from.size()) {
    alternatives.push_back(digits_between(grammar, "1" + std::string(to.size() - 1, '0'), to, decimals));
  }
  return grammar.choice(std::move(alternatives));
}

/// The least n for which n / scale, as a reader will round it, is not below the bound.
int64_t first_at_least(double bound, double scale) {
  double count = std::clamp(std::floor(bound * scale) - 2, -largest_exact, largest_exact + 1);
  while (count <= largest_exact && count / scale < bound) ++count;
  return static_cast<int64_t>(count);
}

Rule any_number(Grammar& grammar, bool integers_only) {
  const Rule digit = grammar.range('0', '9');
  // The counts keep a model from writing digits for ever.
  const Rule whole = grammar.sequence(
      {grammar.optional(grammar.text("-")),
       grammar.choice({grammar.text("0"), grammar.sequence({grammar.range('1', '9'), grammar.repeat(digit, 0, 19)})})});
  if (integers_only) return whole;
  const Rule fraction = grammar.sequence({grammar.text("."), grammar.repeat(digit, 1, 20)});
  const Rule exponent =
      grammar.sequence({grammar.one_of({"e", "e+", "e-", "E", "E+", "E-"}), grammar.repeat(digit, 1, 2)});
  return grammar.sequence({whole, grammar.optional(fraction), grammar.optional(exponent)});
}

}  // namespace

Rule number(Grammar& grammar, const NumberRange& range, bool integers_only) {
  if (std::isinf(range.lowest) && std::isinf(range.highest)) return any_number(grammar, integers_only);
  std::vector<Rule> alternatives;
  double scale = 1;
  for (size_t decimals = 0; decimals <= (integers_only ? 0 : most_decimals); ++decimals, scale *= 10) {
    // A tiny range gets a few decimals beyond the first that reaches into it.
    if (decimals > usual_decimals && alternatives.size() >= 8) break;
    const int64_t lowest = first_at_least(range.lowest, scale);
    const int64_t highest = -first_at_least(-range.highest, scale);
    if (lowest > highest) continue;
    alternatives.push_back(scaled_between(grammar, std::max<int64_t>(lowest, 0), highest, decimals));
    alternatives.push_back(grammar.sequence(
        {grammar.text("-"), scaled_between(grammar, std::max<int64_t>(-highest, 1), -lowest, decimals)}));
  }
  return grammar.choice(std::move(alternatives));
}

}  // namespace engine::grammar
