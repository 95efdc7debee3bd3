#include "core/grammar/pattern.hpp"

#include <algorithm>
#include <charconv>

#include "core/base/ascii.hpp"
#include "core/base/error.hpp"
#include "core/base/utf8.hpp"

namespace engine::grammar {
namespace {

constexpr size_t max_expression_bytes = 8192;
constexpr size_t max_group_depth = 32;
constexpr uint32_t max_count = 10'000;

class PatternParser {
 public:
  PatternParser(Grammar& grammar, std::string_view expression, const Spelling& spell)
      : grammar_(grammar), rest_(expression), spell_(spell) {}

  Pattern parse() {
    Pattern result;
    if (rest_.starts_with("^(?=") || rest_.starts_with("^(?!")) is_past_start_ = take("^");
    while (is_past_start_ && (rest_.starts_with("(?=") || rest_.starts_with("(?!"))) {
      is_excluded_ = rest_[2] == '!';
      rest_.remove_prefix(3);
      result.look_aheads.push_back({alternatives(0).rule, !is_excluded_});
      if (!take(")")) bad_input("it has a ( that is never closed");
    }
    is_excluded_ = false;
    result.text = is_past_start_ ? sequence(0) : alternatives(0);
    if (rest_.starts_with('|')) bad_input("it has look-around in one of its alternatives");
    if (!rest_.empty()) bad_input("it has a ) that closes nothing");
    return result;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  int32_t take_character() {
    if (rest_.empty()) bad_input("it ends too early");
    const auto [code, size] = utf8::first(rest_);
    rest_.remove_prefix(size);
    return code;
  }

  uint32_t take_number(int base, size_t most_digits) {
    uint32_t value = 0;
    const std::string digits(rest_.substr(0, most_digits));
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    const auto size = static_cast<size_t>(end - digits.data());
    if (error != std::errc() || (base == 16 && size != most_digits)) bad_input("it lacks a number");
    rest_.remove_prefix(size);
    return value;
  }

  TextRule alternatives(size_t depth) {
    if (depth > max_group_depth) bad_input("its groups are nested over {} deep", max_group_depth);
    std::vector<Rule> rules;
    TextRule result{.shortest = unbounded};
    do {
      const TextRule next = sequence(depth);
      rules.push_back(next.rule);
      result.shortest = std::min(result.shortest, next.shortest);
      result.longest = std::max(result.longest, next.longest);
    } while (take("|"));
    result.rule = grammar_.choice(std::move(rules));
    return result;
  }

  TextRule sequence(size_t depth) {
    std::vector<Rule> rules;
    TextRule result;
    const auto append = [&](const TextRule& part) {
      rules.push_back(part.rule);
      result.shortest = std::min<uint64_t>(result.shortest + part.shortest, unbounded);
      result.longest = std::min<uint64_t>(result.longest + part.longest, unbounded);
    };
    const auto anything = [&] { return TextRule{grammar_.repeat(spell_({any_character})), 0, unbounded}; };
    const auto at_end = [&] { return rest_.empty() || rest_[0] == '|' || rest_[0] == ')'; };

    if (depth == 0 && !take("^") && !is_past_start_) append(anything());
    bool anchored = depth > 0;
    while (!at_end()) {
      if (depth == 0 && (rest_ == "$" || rest_.starts_with("$|") || rest_.starts_with("$)"))) {
        anchored = take("$");
      } else {
        append(quantified(atom(depth)));
      }
    }
    if (!anchored) append(anything());
    result.rule = grammar_.sequence(std::move(rules));
    return result;
  }

  TextRule quantified(const TextRule& body) {
    uint32_t least = 0;
    uint32_t most = unbounded;
    if (take("+")) {
      least = 1;
    } else if (take("?")) {
      most = 1;
    } else if (take("{")) {
      most = least = take_number(10, 9);
      if (take(",")) most = rest_.starts_with('}') ? unbounded : take_number(10, 9);
      if (!take("}") || least > most) bad_input("it has a malformed count");
      if ((most == unbounded ? least : most) > max_count) bad_input("it has a count over {}", max_count);
    } else if (!take("*")) {
      return body;
    }
    take("?");  // being lazy does not change what matches
    // Empty rounds would make the automaton count them all at once.
    return {grammar_.repeat(body.rule, body.shortest == 0 ? 0 : least, most),
            std::min<uint64_t>(body.shortest * least, unbounded), std::min<uint64_t>(body.longest * most, unbounded)};
  }

  TextRule atom(size_t depth) {
    if (take("(")) {
      if (rest_.size() > 2 && rest_.starts_with("?<") && rest_[2] != '=' && rest_[2] != '!') {
        while (take_character() != '>') {
        }
      } else if (!take("?:") && rest_.starts_with('?')) {
        bad_input("it has look-around or a flag");
      }
      const TextRule group = alternatives(depth + 1);
      if (!take(")")) bad_input("it has a ( that is never closed");
      return group;
    }
    if (rest_[0] == '^' || rest_[0] == '$') bad_input("it has an anchor that is not at an end");
    if (rest_[0] == '*' || rest_[0] == '+' || rest_[0] == '?') bad_input("its {} repeats nothing", rest_[0]);
    if (take(".")) return {spell_(complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})), 1, 1};
    return {spell_(take("[") ? bracket() : member(is_excluded_)), 1, 1};
  }

  CharacterSet bracket() {
    const bool negated = take("^");
    const auto is_single = [](const CharacterSet& set) { return set.size() == 1 && set[0].lowest == set[0].highest; };
    CharacterSet set;
    while (!take("]")) {
      CharacterSet next = member(negated != is_excluded_);
      if (is_single(next) && !rest_.starts_with("-]") && take("-")) {
        const CharacterSet last = member();
        if (!is_single(last) || last[0].lowest < next[0].lowest) bad_input("it has a malformed range");
        next[0].highest = last[0].lowest;
      }
      set.insert(set.end(), next.begin(), next.end());
    }
    return negated ? complement(set) : set;
  }

  CharacterSet member(bool negated = false) {
    const auto single = [](uint32_t code) { return CharacterSet{{int32_t(code), int32_t(code)}}; };
    if (!take("\\")) return single(take_character());
    const int32_t code = take_character();
    if (!ascii::is_alphanumeric(code)) return single(code);
    if (code == 'x' || code == 'u') return single(take_number(16, code == 'x' ? 2 : 4));
    if (const size_t name = std::string_view("tnvfr").find(char(code)); name != std::string_view::npos) {
      return single('\t' + name);
    }
    CharacterSet set;
    if (ascii::to_lower(code) == 'd') set = {{'0', '9'}};
    if (ascii::to_lower(code) == 'w') set = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    if (ascii::to_lower(code) == 's') {
      set = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
             {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
      // Validators disagree about these, so they are written neither as white space nor as its opposite.
      if (negated != (code == 'S')) set.insert(set.end(), {{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}});
    }
    if (set.empty()) bad_input("it has \\{}", char(code));
    return ascii::is_upper(code) ? complement(set) : set;
  }

  Grammar& grammar_;
  std::string_view rest_;
  const Spelling& spell_;
  bool is_past_start_ = false;  // the ^ before look-aheads has been read
  bool is_excluded_ = false;    // within a negative one
};

}  // namespace

Pattern pattern(Grammar& grammar, std::string_view expression, const Spelling& spell) {
  if (expression.size() > max_expression_bytes) bad_input("it is longer than {} bytes", max_expression_bytes);
  return PatternParser(grammar, expression, spell).parse();
}

std::string format_pattern(std::string_view name) {
  const std::string leap_year = R"([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)";
  const std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|()" +
      leap_year + ")-02-29)";
  const std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[A-Za-z0-9](-?[A-Za-z0-9]){0,20}";
  const std::string host = label + R"((\.)" + label + "){0,4}";
  const std::string url_part = R"(([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*)";

  std::string body;
  if (name == "date") body = date;
  if (name == "time") body = time;
  if (name == "date-time") body = date + "T" + time;
  if (name == "duration") body = R"(P(\d{1,9}[YMWD]|(\d{1,9}D)?T(\d{1,9}H(\d{1,9}M)?|\d{1,9}M(\d{1,9}S)?|\d{1,9}S)))";
  if (name == "uuid") body = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
  if (name == "ipv4") body = octet + R"((\.)" + octet + "){3}";
  if (name == "ipv6") body = "[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}";
  if (name == "hostname") body = host;
  if (name == "email") body = R"([\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@)" + host;
  if (name == "uri") {
    body = "[a-z][a-z0-9+.-]{0,15}://" + host + R"((:\d{1,4})?([/?])" + url_part + ")?(#" + url_part + ")?";
  }
  return body.empty() ? body : "^" + body + "$";
}

}  // namespace engine::grammar
