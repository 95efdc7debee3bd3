#include "core/runtime/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/error.hpp"

namespace engine {
namespace {

constexpr size_t steps_in_flight = 2;
constexpr uint32_t token_input = 0;

// Negative infinity is a model's way to rule a token out.
bool are_usable(std::span<const float> logits) {
  const auto is_broken = [](float logit) { return std::isnan(logit) || (std::isinf(logit) && logit > 0); };
  return std::ranges::none_of(logits, is_broken) &&
         std::ranges::any_of(logits, [](float logit) { return std::isfinite(logit); });
}

}  // namespace

Scheduler::Scheduler(kit::Executor& executor, const Capacity& capacity)
    : executor_(executor), capacity_(capacity), pool_(capacity.pages), prefix_cache_(capacity.limits.counts.sequences) {
  if (capacity.pages < pages_for(capacity.limits.context, capacity.limits.page_size)) {
    fail("{} cache pages cannot hold a context of {} tokens", capacity.pages, capacity.limits.context);
  }
  executor_.reserve_state({.pages = std::vector<uint32_t>(capacity.pools, capacity.pages)});
  step_.inputs.resize(2);
}

void Scheduler::check(const Request& request) const {
  const size_t length = request.prompt.size();
  if (length == 0) bad_input("the prompt is empty");
  if (request.tokens_per_step == 0 || (request.score_from ? *request.score_from >= length : request.max_tokens == 0)) {
    bad_input("the request asks for nothing");
  }
  // The last token that is generated is never fed back.
  const size_t needed = request.score_from ? length : length + request.max_tokens - 1;
  if (needed > capacity_.limits.context) {
    bad_input("the request needs {} tokens, but the context holds {}", needed, capacity_.limits.context);
  }
  for (const Token token : request.prompt) {
    if (static_cast<uint32_t>(token) >= capacity_.vocabulary_size) {
      bad_input("the prompt has token {}, but the model has only {} tokens", token, capacity_.vocabulary_size);
    }
  }
}

RequestId Scheduler::add(Request request) {
  check(request);
  const auto length = static_cast<uint32_t>(request.prompt.size());
  const uint32_t first_wanted = request.score_from.value_or(length - 1);
  const uint32_t end_wanted = request.score_from ? length : first_wanted + request.max_tokens;
  Sampler sampler(request.sampling, request.prompt);
  Job job{std::move(request), std::move(sampler), PageTable(pool_), first_wanted, end_wanted};
  // Penalties depend on the token that a fed step has not seen yet.
  job.can_be_fed =
      !job.scores() && !job.request.sampling.has_penalties() && executor_.can_sample(job.sampler.row(length));
  jobs_.emplace(next_id_, std::move(job));
  return next_id_++;
}

void Scheduler::cancel(RequestId id) {
  if (const auto job = jobs_.find(id); job != jobs_.end()) retire(job);
}

std::span<const Event> Scheduler::advance() {
  events_.clear();
  while (flights_.size() < steps_in_flight && submit_step()) {
  }
  if (!flights_.empty()) collect_step();
  return events_;
}

void Scheduler::clear_prefix_cache() {
  while (prefix_cache_.evict()) {
  }
}

bool Scheduler::submit_step() {
  const kit::Counts& most = capacity_.limits.counts;
  const auto end = std::next(jobs_.begin(), std::min<ptrdiff_t>(std::ssize(jobs_), most.sequences));
  if (must_wait_for_tokens(end)) return false;
  // Before any of them takes pages, which could evict the prefix of another.
  for (auto entry = jobs_.begin(); entry != end; ++entry) reuse_prefix(entry->second);

  step_.sequences.clear();
  step_.copies.clear();
  step_.wanted.clear();
  step_tokens_.clear();
  step_positions_.clear();
  Flight flight;
  for (auto entry = jobs_.begin(); entry != end; ++entry) {
    Job& job = entry->second;
    if (!job.has_work()) continue;
    if (step_tokens_.size() == most.tokens || step_.wanted.size() == most.wanted || !secure_pages(job)) break;
    append_to_step(entry->first, job, flight);
  }
  if (step_.sequences.empty()) return false;

  step_.inputs[token_input] = kit::to_bytes(step_tokens_);
  step_.inputs[token_input + 1] = kit::to_bytes(step_positions_);
  request_device_sampling(flight, std::ranges::min(step_tokens_) < 0);
  flight.sampled_on_device = step_.sampling.has_value();
  executor_.submit(step_);
  flights_.push_back(std::move(flight));
  return true;
}

// Going ahead with only some of the requests would split the batch in two, and read the weights twice as often.
bool Scheduler::must_wait_for_tokens(Jobs::iterator end) {
  if (std::none_of(jobs_.begin(), end, [](const auto& entry) { return entry.second.awaits_token(); })) return false;
  return !flights_.back().sampled_on_device ||
         !std::all_of(jobs_.begin(), end, [](const auto& entry) { return entry.second.can_be_fed; });
}

void Scheduler::reuse_prefix(Job& job) {
  if (job.started || !job.request.use_prefix_cache) return;
  const PrefixCache::Match match = prefix_cache_.find(std::span(job.request.prompt).first(job.next_wanted));
  if (match.tokens <= job.submitted) return;
  job.table = match.table->share(pages_for(match.tokens, capacity_.limits.page_size));
  job.submitted = match.tokens;
}

bool Scheduler::secure_pages(Job& job) {
  const uint32_t page_size = capacity_.limits.page_size;
  while (job.table.size() < pages_for(job.length(), page_size)) {
    if (pool_.free_pages() > 0) {
      job.table.grow();
    } else if (!reclaim_for(job)) {
      return false;
    }
  }

  // A reused prefix may end within a page, which must be the job's own before it is written.
  const size_t index = job.submitted / page_size;
  const uint32_t page = job.table.pages()[index];
  while (pool_.is_shared(page) && pool_.free_pages() == 0) {
    if (!reclaim_for(job)) return false;
  }
  if (pool_.is_shared(page)) {
    job.table.replace(index);
    for (uint32_t pool = 0; pool < capacity_.pools; ++pool) {
      step_.copies.push_back({pool, page, job.table.pages()[index]});
    }
  }
  return true;
}

// Steps run in order, so a page can change hands while a step that uses it is still in flight.
bool Scheduler::reclaim_for(const Job& job) {
  if (prefix_cache_.evict()) return true;
  for (auto entry = jobs_.rbegin(); &entry->second != &job; ++entry) {
    Job& younger = entry->second;
    if (younger.table.empty()) continue;
    younger.table.truncate(younger.table.size() - 1);
    younger.submitted = std::min<size_t>(younger.submitted, younger.table.size() * capacity_.limits.page_size);
    return true;
  }
  return false;
}

void Scheduler::append_to_step(RequestId id, Job& job, Flight& flight) {
  const kit::Counts& most = capacity_.limits.counts;
  if (!std::exchange(job.started, true)) job.reused = job.submitted;
  const uint32_t past = job.submitted;
  const auto count = static_cast<uint32_t>(
      std::min<size_t>({job.length() - past, job.request.tokens_per_step, most.tokens - step_tokens_.size(),
                        job.next_wanted - past + most.wanted - step_.wanted.size()}));

  const std::vector<Token>& known = job.request.prompt;
  for (uint32_t index = past; index < past + count; ++index) {
    step_tokens_.push_back(index < known.size() ? known[index] : -1 - static_cast<Token>(job.latest_row));
    step_positions_.push_back(static_cast<int32_t>(index));
    if (index < job.next_wanted) continue;
    job.latest_row = static_cast<uint32_t>(step_.wanted.size());
    step_.wanted.push_back(static_cast<uint32_t>(step_tokens_.size() - 1));
    flight.rows.push_back({id, job.next_wanted++});
  }
  job.submitted += count;

  const auto pages = job.table.pages().first(pages_for(job.submitted, capacity_.limits.page_size));
  kit::Sequence& sequence = step_.sequences.emplace_back(kit::Sequence{.tokens = count, .past = past});
  for (uint32_t pool = 0; pool < capacity_.pools; ++pool) sequence.page_tables.emplace_back(pages.begin(), pages.end());
}

void Scheduler::request_device_sampling(const Flight& flight, bool is_fed) {
  step_.sampling.reset();
  kit::Sampling sampling{.fed_input = is_fed ? token_input : kit::none};
  for (const Row& row : flight.rows) {
    Job& job = jobs_.at(row.request);
    if (job.scores()) return;
    const kit::SamplingRow& description = job.sampler.row(row.index + 1);
    if (!job.can_be_fed && !executor_.can_sample(description)) return;
    sampling.rows.push_back(description);
  }
  if (!sampling.rows.empty()) step_.sampling = std::move(sampling);
}

void Scheduler::collect_step() {
  const Flight flight = std::move(flights_.front());
  flights_.pop_front();
  const size_t width = capacity_.vocabulary_size;
  const size_t floats = flight.sampled_on_device ? 0 : flight.rows.size() * width;
  if (logits_.size() < floats) logits_.resize(floats);
  const kit::Span<std::byte> output(reinterpret_cast<std::byte*>(logits_.data()), floats * sizeof(float));
  const std::vector<kit::Sample> samples = executor_.wait({&output, 1});

  for (size_t number = 0; number < flight.rows.size(); ++number) {
    const Row& row = flight.rows[number];
    const auto entry = jobs_.find(row.request);
    if (entry == jobs_.end()) continue;  // it ended while this step was in flight
    Job& job = entry->second;
    Event event{.request = row.request, .index = row.index, .reused_tokens = job.reused};
    if (job.scores()) {
      event.logits = std::span(logits_).subspan(number * width, width);
      event.non_finite = !are_usable(event.logits);
    } else {
      const kit::Sample sample = flight.sampled_on_device
                                     ? samples.at(number)
                                     : kit::sample({&logits_[number * width], width}, job.sampler.row(row.index + 1));
      event.token = static_cast<Token>(sample.token);
      event.non_finite = sample.non_finite;
      job.request.prompt.push_back(event.token);
      job.sampler.accept(event.token);
    }
    event.last = event.non_finite || row.index + 1 == job.end_wanted;
    events_.push_back(event);
    if (event.non_finite) job.request.use_prefix_cache = false;
    if (event.last) retire(entry);
  }
}

void Scheduler::retire(Jobs::iterator entry) {
  Job& job = entry->second;
  if (job.request.use_prefix_cache) {
    std::vector<Token>& tokens = job.request.prompt;
    tokens.resize(std::min<size_t>(tokens.size(), job.submitted));
    job.table.truncate(pages_for(tokens.size(), capacity_.limits.page_size));
    prefix_cache_.insert(std::move(tokens), std::move(job.table));
  }
  jobs_.erase(entry);
}

void require_finite(const Event& event) {
  if (!event.non_finite) return;
  fail(
      "the model's logits after {} tokens are not finite. The file may be damaged; if it runs with another --backend, "
      "this backend is at fault.",
      event.index + 1);
}

}  // namespace engine
