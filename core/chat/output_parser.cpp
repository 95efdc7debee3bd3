#include "core/chat/output_parser.hpp"

#include <algorithm>
#include <utility>

#include "core/chat/tool_calls.hpp"
#include "core/grammar/token_trie.hpp"

namespace engine::chat {
namespace {

constexpr size_t none = std::string::npos;
constexpr size_t call_id_length = 9;  // the only length that Mistral's templates take
constexpr size_t max_header_bytes = 512;
// A model that repeats a marker for ever has the same text tried again and again, while all other sequences wait.
constexpr size_t max_misread_bytes = 8 << 20;
constexpr size_t bytes_of_an_attempt = 1024;

std::string without_control_tokens(std::string_view marked) {
  std::string text;
  bool inside = false;
  for (const char byte : marked) {
    inside |= byte == grammar::control_begin;
    if (!inside) text += byte;
    inside &= byte != grammar::control_end;
  }
  return text;
}

/// The length of the longest end of the text that begins the marker.
size_t overlap(std::string_view text, std::string_view marker) {
  size_t size = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, size))) --size;
  return size;
}

}  // namespace

OutputParser::OutputParser(std::shared_ptr<const OutputShape> shape)
    : shape_(std::move(shape)),
      format_(shape_->format),
      decoder_(format_.tokenizer, {.starts_text = !shape_->continues_text}),
      stop_strings_(shape_->stop_strings),
      place_(shape_->continues_text                     ? Place::answer
             : shape_->opening == Opening::in_reasoning ? Place::reasoning
             : shape_->opening == Opening::in_answer    ? Place::answer_start
             : format_.is_harmony()                     ? Place::header
                                                        : Place::start),
      skips_space_(shape_->opening == Opening::in_reasoning) {}

Output OutputParser::push(Token token) {
  const Tokenizer& tokenizer = format_.tokenizer;
  if (!format_.turn_end.empty() && grammar::marked_bytes(tokenizer, token) == format_.turn_end) {
    return finish(Finish::end);
  }
  return push_marked(tokenizer.is_control(token) ? decoder_.finish() + grammar::marked_bytes(tokenizer, token)
                                                 : decoder_.push(token));
}

Output OutputParser::push_marked(std::string_view text) {
  pending_ += text;
  parse();
  return std::exchange(output_, {});
}

Output OutputParser::finish(Finish cause) {
  pending_ += decoder_.finish();
  ended_ = true;
  was_cut_ = cause == Finish::length;
  parse();
  if (!output_.finish && !in_reasoning()) emit(Piece::Kind::answer, stop_strings_.push(held_space_));
  emit(Piece::Kind::answer, stop_strings_.finish());
  if (!output_.finish) output_.finish = cause == Finish::end && calls_ > 0 ? Finish::tool_calls : cause;
  return std::exchange(output_, {});
}

void OutputParser::parse() {
  while (!output_.finish && advance()) {
  }
}

// Each of these returns whether it moved to another place, from which there may be more to do.
bool OutputParser::advance() {
  switch (place_) {
    case Place::start:
      return at_start();
    case Place::reasoning:
      return in_thought();
    case Place::draft:
      return in_draft();
    case Place::answer_start:
      return at_answer_start();
    case Place::answer:
      return in_answer();
    case Place::call:
      return in_call();
    case Place::header:
      return in_header();
  }
  return false;
}

bool OutputParser::could_become(std::string_view marker, size_t from) const {
  const std::string_view text = std::string_view(pending_).substr(from);
  return !ended_ && text.size() < marker.size() && marker.starts_with(text);
}

bool OutputParser::at_start() {
  const size_t first = std::min(pending_.find_first_not_of(white_space), pending_.size());
  const std::string& begin = format_.reasoning_begin;
  const std::string labelled = begin + format_.reasoning_label;
  if (could_become(labelled, first)) return false;
  place_ = Place::answer_start;
  if (!begin.empty() && pending_.compare(first, begin.size(), begin) == 0) {
    pending_.erase(0, first + (pending_.compare(first, labelled.size(), labelled) == 0 ? labelled : begin).size());
    place_ = Place::reasoning;
    skips_space_ = true;
  }
  return true;
}

bool OutputParser::at_answer_start() {
  const size_t first = std::min(pending_.find_first_not_of(white_space), pending_.size());
  place_ = Place::answer;
  if (shape_->tools.empty()) return true;
  const std::string& begin = format_.call_begin;
  if (could_become(begin, first)) {
    place_ = Place::answer_start;
    return false;
  }
  const bool is_marked = pending_.compare(first, begin.size(), begin) == 0;
  if (is_marked || (format_.tools == ToolSyntax::llama && pending_[first] == '{')) {
    call_start_ = is_marked ? begin : "";
    pending_.erase(0, first + call_start_.size());
    place_ = Place::call;
  }
  return true;
}

// The other marker is the caller's concern, but what may become it is held back too.
bool OutputParser::in_text(Piece::Kind kind, std::string_view marker, Place next, std::string_view other_marker) {
  const size_t found = marker.empty() ? none : pending_.find(marker);
  const size_t doubtful = ended_ ? 0 : std::max(overlap(pending_, marker), overlap(pending_, other_marker));
  const size_t certain = found != none ? found : pending_.size() - doubtful;
  add_text(kind, std::string_view(pending_).substr(0, certain));
  pending_.erase(0, certain + (found != none ? marker.size() : 0));
  if (found == none) return false;
  place_ = next;
  if (next == Place::call) {
    call_start_ = marker;
  } else {
    held_space_.clear();
    skips_space_ = true;
  }
  return true;
}

bool OutputParser::in_thought() {
  if (format_.is_harmony()) return in_text(Piece::Kind::reasoning, format_.marker("<|end|>"), Place::header);
  const std::string_view call_begin = may_call() ? std::string_view(format_.call_begin) : "";
  const size_t call = call_begin.empty() ? none : pending_.find(call_begin);
  if (call >= pending_.find(format_.reasoning_end)) {
    return in_text(Piece::Kind::reasoning, format_.reasoning_end, Place::answer_start, call_begin);
  }
  add_text(Piece::Kind::reasoning, std::string_view(pending_).substr(0, call));
  pending_.erase(0, call);
  place_ = Place::draft;
  return true;
}

// Models forget to end their reasoning before they call, but they also try calls out in it. What follows tells which.
bool OutputParser::in_draft() {
  const std::string& marker = format_.reasoning_end;
  const size_t end = pending_.find(marker, searched_);
  const bool goes_on = end != none && pending_.find_first_not_of(white_space, end + marker.size()) != none;
  if (!goes_on && !ended_) {
    searched_ = std::min(end, pending_.size() - overlap(pending_, marker));
    return false;
  }
  const std::string draft = pending_.substr(0, end);
  pending_.erase(0, end);
  searched_ = 0;
  place_ = Place::reasoning;

  // No grammar held the arguments to a schema there.
  const auto is_strict = [&](const ToolCall& call) {
    return std::ranges::find(shape_->tools, call.name, &Tool::name)->strict;
  };
  for (size_t at = goes_on || was_cut_ ? none : 0; at != none; at = draft.find(format_.call_begin, at + 1)) {
    std::vector<ToolCall> calls = calls_in(std::string_view(draft).substr(at));
    if (calls.empty() || std::ranges::any_of(calls, is_strict)) continue;
    add_text(Piece::Kind::reasoning, std::string_view(draft).substr(0, at));
    return add_calls(std::move(calls));
  }
  add_text(Piece::Kind::reasoning, spelled_out(draft));
  return true;
}

bool OutputParser::in_answer() {
  if (format_.is_harmony()) return in_text(Piece::Kind::answer, format_.marker("<|end|>"), Place::header);
  return in_text(Piece::Kind::answer, may_call() ? std::string_view(format_.call_begin) : "", Place::call);
}

bool OutputParser::in_call() {
  const auto add_up_to = [&](size_t size) { return add_calls(calls_in(recipient_ + pending_.substr(0, size))); };
  const std::string& end = format_.call_end;
  // The marker can also be part of an argument, so a call that does not parse may only be unfinished.
  size_t found = end.empty() ? none : pending_.find(end, searched_);
  while (found != none && !has_given_up() && !add_up_to(found)) {
    found = pending_.find(end, found + 1);
  }
  if (found != none && !has_given_up()) {
    pending_.erase(0, found + end.size());
    searched_ = 0;
    place_ = Place::answer_start;
    return true;
  }
  searched_ = pending_.size() + 1 - std::min(pending_.size() + 1, end.size());
  if (!ended_) return false;

  size_t size = none;
  if (!add_up_to(size)) {
    // Later calls still count. But in one that was cut short, a marker that is text may well be within an argument.
    const std::string next = format_.is_harmony() ? format_.marker("<|end|>") : format_.call_begin;
    const bool may_resume = !was_cut_ || next.starts_with(grammar::control_begin);
    if (may_resume && !has_given_up()) size = pending_.find(next);
    if (size == none || !add_up_to(size)) {
      add_text(Piece::Kind::answer, spelled_out(call_start_ + pending_.substr(0, size)));
    }
  }
  pending_.erase(0, size);
  searched_ = 0;
  place_ = Place::answer;
  return true;
}

// Harmony: [<|start|>assistant][ to=RECIPIENT]<|channel|>CHANNEL[ to=RECIPIENT][ <|constrain|>json]<|message|>
bool OutputParser::in_header() {
  const std::string end = format_.marker("<|message|>");
  const size_t found = pending_.find(end);
  if (found == none || found + end.size() > max_header_bytes) {
    if (!ended_ && pending_.size() <= max_header_bytes) return false;
    // A header that was merely cut short is no answer.
    const bool is_header =
        pending_.find(format_.marker("<|start|>")) != none || pending_.starts_with(format_.marker("<|channel|>"));
    if (is_header && pending_.size() <= max_header_bytes) pending_.clear();
    place_ = Place::answer;
    return true;
  }
  const std::string header = spelled_out(pending_.substr(0, found));
  pending_.erase(0, found + end.size());
  skips_space_ = false;
  place_ = header.find("<|channel|>analysis") != none ? Place::reasoning : Place::answer;
  if (const size_t to = header.find(" to="); to != none) {
    std::string_view name = std::string_view(header).substr(to + 4);
    name = name.substr(0, name.find_first_of(" <"));
    call_start_ = std::string(name) + " ";
    recipient_ = name.starts_with("functions.") ? call_start_.substr(call_start_.find('.') + 1) : call_start_;
    place_ = Place::call;
  }
  return true;
}

bool OutputParser::has_given_up() const { return misread_bytes_ > max_misread_bytes; }

std::vector<ToolCall> OutputParser::calls_in(std::string_view text) {
  if (has_given_up()) return {};
  std::vector<ToolCall> calls = parse_tool_calls(*shape_, text);
  if (calls.empty()) misread_bytes_ += text.size() + bytes_of_an_attempt;
  return calls;
}

bool OutputParser::add_calls(std::vector<ToolCall> calls) {
  if (calls.empty()) return false;
  emit(Piece::Kind::answer, stop_strings_.finish());
  for (ToolCall& call : calls) {
    if (output_.finish) break;
    call.id = "call_" + random_id(call_id_length);
    output_.pieces.push_back({.kind = Piece::Kind::call, .call = std::move(call)});
    ++calls_;
    if (!shape_->parallel_calls) output_.finish = Finish::tool_calls;
  }
  held_space_.clear();
  skips_space_ = true;
  return true;
}

void OutputParser::add_text(Piece::Kind kind, std::string_view marked) {
  std::string text = without_control_tokens(marked);
  if (skips_space_) text.erase(0, text.find_first_not_of(white_space));
  if (text.empty()) return;
  skips_space_ = false;
  if (kind == Piece::Kind::reasoning || !shape_->tools.empty()) {
    const size_t end = text.find_last_not_of(white_space) + 1;
    if (end == 0) {
      held_space_ += text;
      return;
    }
    text = std::exchange(held_space_, text.substr(end)) + text.substr(0, end);
  }
  emit(kind, kind == Piece::Kind::answer ? stop_strings_.push(text) : std::move(text));
}

void OutputParser::emit(Piece::Kind kind, std::string text) {
  if (!text.empty()) output_.pieces.push_back({kind, std::move(text)});
  if (!stop_strings_.matched()) return;
  output_.finish = Finish::stop_string;
  output_.stop_string = stop_strings_.match();
}

}  // namespace engine::chat
