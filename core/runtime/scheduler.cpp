#include "core/runtime/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/base/error.hpp"

namespace engine {
namespace {

constexpr size_t steps_in_flight = 2;
constexpr uint32_t token_input = 0;
constexpr size_t cached_for_each_sequence = 4;  // every new request is compared with them all

// A template writes a turn differently once it is history, as by leaving out the opening of the reasoning, so the next
// prompt parts from this one a few tokens before its end.
constexpr uint32_t volatile_prompt_tail = 32;
// Sharing fewer tokens is not worth a step of its own.
constexpr uint32_t least_gain = 32;
// A device that prefers steps no longer than this loses little if they end at every checkpoint.
constexpr uint32_t short_step_tokens = 2 * checkpoint_interval;

// Negative infinity is a model's way to rule a token out, but has no meaning in a vector or a score.
bool is_usable(std::span<const float> output, bool is_logits) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (!is_logits) return std::ranges::all_of(output, is_finite);
  const auto is_broken = [](float logit) { return std::isnan(logit) || (std::isinf(logit) && logit > 0); };
  return std::ranges::none_of(output, is_broken) && std::ranges::any_of(output, is_finite);
}

}  // namespace

Scheduler::Scheduler(kit::Executor& executor, const Capacity& capacity)
    : executor_(executor),
      capacity_(capacity),
      pools_(capacity),
      prefix_cache_(cached_for_each_sequence * capacity.limits.counts.sequences) {
  for (size_t pool = 0; pool < capacity.windows.size(); ++pool) {
    if (capacity.state.pages.at(pool) >= least_pages(capacity.windows[pool], capacity.limits)) continue;
    fail("{} cache pages cannot hold a context of {} tokens", capacity.state.pages[pool], capacity.limits.context);
  }
  executor_.reserve_state(capacity.state);
}

RequestId Scheduler::add(Request request) {
  check_request(request, capacity_);
  if (capacity_.pools_sequences) request.use_prefix_cache = false;
  const auto length = static_cast<uint32_t>(request.prompt.size());
  const uint32_t first_wanted = request.score_from.value_or(length - 1);
  const uint32_t end_wanted = request.score_from ? length : first_wanted + request.max_tokens;
  Sampler sampler(request.sampling, request.prompt, request.logprobs, request.filter);
  Job job{std::move(request), std::move(sampler), SequenceState(pools_), first_wanted, end_wanted};
  job.can_be_fed = !job.scores() && !job.sampler.needs_each_token() && executor_.can_sample(job.sampler.row(length));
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

SchedulerStatistics Scheduler::statistics() const {
  const PagePool& slots = pools_.pools.back();
  SchedulerStatistics statistics{.slots = slots.size(), .free_slots = slots.free_pages(), .preemptions = preemptions_};
  for (const auto& [id, job] : jobs_) ++(job.running ? statistics.running : statistics.waiting);
  for (size_t pool = 0; pool < pools_.windows.size(); ++pool) {
    std::vector<bool> cached(pools_.pools[pool].size());
    const auto mark = [&](const SequenceState& state, bool value) {
      for (const uint32_t page : state.table(pool).pages()) {
        if (page != kit::none) cached[page] = value;
      }
    };
    for (const PrefixCache::Entry& entry : prefix_cache_.entries()) mark(entry.state, true);
    for (const auto& [id, job] : jobs_) mark(job.state, false);
    statistics.pages += cached.size();
    statistics.free_pages += pools_.pools[pool].free_pages();
    statistics.cached_pages += std::count(cached.begin(), cached.end(), true);
  }
  return statistics;
}

bool Scheduler::submit_step() {
  batch_.clear();
  for (auto entry = jobs_.begin(); entry != jobs_.end() && batch_.size() < capacity_.limits.counts.sequences; ++entry) {
    batch_.push_back(entry);
  }
  if (must_wait_for_tokens()) return false;
  // Before any of them takes pages, which could evict the prefix of another.
  for (const auto entry : batch_) seek_prefix(entry);

  step_.sequences.clear();
  step_.wanted.clear();
  step_tokens_.clear();
  step_positions_.clear();
  step_token_types_.clear();
  Flight flight;
  std::vector<Job*> members;
  for (const auto entry : batch_) {
    Job& job = entry->second;
    if (!job.has_work() || job.leader) continue;
    const uint32_t count = chunk_of(job);
    const auto make_room = [&](size_t pool) { return reclaim(pool, job); };
    if (count == 0 || !job.state.reserve(count, job.length(), make_room, step_.copies)) break;
    append_to_step(entry, count, flight);
    members.push_back(&job);
  }
  if (members.empty()) return false;

  step_.inputs = {kit::to_bytes(step_tokens_), kit::to_bytes(step_positions_)};
  if (capacity_.takes_token_types) step_.inputs.push_back(kit::to_bytes(step_token_types_));
  request_device_sampling(flight, std::ranges::min(step_tokens_) < 0);
  flight.sampled_on_device = step_.sampling.has_value();
  executor_.submit(step_);
  step_.copies.clear();
  for (size_t index = 0; index < members.size(); ++index) {
    members[index]->state.advance(step_.sequences[index].tokens, members[index]->request.use_prefix_cache);
  }
  flights_.push_back(std::move(flight));
  return true;
}

// Going ahead with only some of the requests would split the batch in two, and read the weights twice as often.
bool Scheduler::must_wait_for_tokens() {
  if (std::ranges::none_of(batch_, [](auto entry) { return entry->second.awaits_token(); })) return false;
  return !flights_.back().sampled_on_device ||
         !std::ranges::all_of(batch_, [](auto entry) { return entry->second.can_be_fed; });
}

void Scheduler::seek_prefix(Jobs::iterator entry) {
  Job& job = entry->second;
  if (job.has_sought_prefix || !job.request.use_prefix_cache) return;
  if (job.leader) {
    const auto leader = jobs_.find(job.leader->request);
    if (leader != jobs_.end() && leader->second.state.length() < job.leader->tokens) return;
    job.leader.reset();
  }

  const auto prefix = std::span(job.request.prompt).first(job.next_wanted);
  PrefixMatch match = prefix_cache_.find(prefix);
  Leader leader{.request = 0, .tokens = 0};
  for (const auto other : batch_) {
    if (other == entry || !other->second.request.use_prefix_cache) continue;
    const uint32_t common = common_prefix(other->second.request.prompt, prefix);
    match.consider(other->second.state, common);
    if (other->first < entry->first && common > std::max(other->second.state.length(), leader.tokens)) {
      leader = {other->first, common};
    }
  }
  if (match.tokens > job.state.length()) job.state = match.state->share(match.tokens);

  const uint32_t worth_keeping = job.state.length() + least_gain;
  if (leader.tokens >= worth_keeping) {
    job.leader = leader;
    jobs_.at(leader.request).state.anchor(leader.tokens);
    return;
  }
  job.has_sought_prefix = true;
  if (match.common >= worth_keeping) job.state.anchor(match.common);  // two have parted here, so a third may
  if (job.length() >= worth_keeping + volatile_prompt_tail) job.state.anchor(job.length() - volatile_prompt_tail);
}

// 0 if the step has no room for the job.
uint32_t Scheduler::chunk_of(const Job& job) const {
  const kit::Counts& most = capacity_.limits.counts;
  const uint32_t past = job.state.length();
  const auto free_tokens = static_cast<uint32_t>(most.tokens - step_tokens_.size());
  const auto free_rows = static_cast<uint32_t>(most.wanted - step_.wanted.size());
  if (capacity_.pools_sequences) return job.length() <= free_tokens ? job.length() : 0;
  if (free_rows == 0) return 0;
  const bool at_every_interval = job.request.use_prefix_cache && most.tokens <= short_step_tokens;
  return std::min({job.length() - past, job.request.tokens_per_step, free_tokens, job.next_wanted - past + free_rows,
                   job.state.tokens_to_checkpoint(at_every_interval)});
}

// Steps run in order, so a page can change hands while a step that uses it is still in flight.
bool Scheduler::reclaim(size_t pool, const Job& needy) {
  const auto youngest_first = std::views::reverse(batch_);
  const auto shed_running = [&](bool even_anchored) {
    return std::ranges::any_of(youngest_first,
                               [&](auto entry) { return entry->second.state.shed(pool, even_anchored); });
  };
  if (prefix_cache_.shed(pool) || shed_running(false) || prefix_cache_.evict() || shed_running(true)) return true;

  for (const auto entry : youngest_first) {
    Job& younger = entry->second;
    if (&younger == &needy) break;
    if (!younger.state.retreat()) continue;
    if (std::exchange(younger.running, false)) ++preemptions_;
    return true;
  }
  return false;
}

void Scheduler::append_to_step(Jobs::iterator entry, uint32_t count, Flight& flight) {
  Job& job = entry->second;
  const uint32_t past = job.state.length();
  if (!job.reused) job.reused = past;
  job.running = true;

  const std::vector<Token>& known = job.request.prompt;
  for (uint32_t index = past; index < past + count; ++index) {
    step_tokens_.push_back(index < known.size() ? known[index] : -1 - static_cast<Token>(job.latest_row));
    step_positions_.push_back(static_cast<int32_t>(index));
    if (capacity_.takes_token_types) step_token_types_.push_back(index < job.request.second_text ? 0 : 1);
    if (index < job.next_wanted) continue;
    job.latest_row = static_cast<uint32_t>(step_.wanted.size());
    if (!capacity_.pools_sequences) step_.wanted.push_back(static_cast<uint32_t>(step_tokens_.size() - 1));
    flight.rows.push_back({entry->first, job.next_wanted++});
  }
  step_.sequences.push_back(job.state.describe(count));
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
  const size_t width = capacity_.output_width();
  const size_t floats = flight.sampled_on_device ? 0 : flight.rows.size() * width;
  if (logits_.size() < floats) logits_.resize(floats);
  const kit::Span<std::byte> output(reinterpret_cast<std::byte*>(logits_.data()), floats * sizeof(float));
  std::vector<kit::Sample> samples = executor_.wait({&output, 1});

  for (size_t number = 0; number < flight.rows.size(); ++number) {
    const Row& row = flight.rows[number];
    const auto entry = jobs_.find(row.request);
    if (entry == jobs_.end()) continue;  // it ended while this step was in flight
    Job& job = entry->second;
    Event& event =
        events_.emplace_back(Event{.request = row.request, .index = row.index, .reused_tokens = *job.reused});
    if (job.scores()) {
      event.logits = std::span(logits_).subspan(number * width, width);
      event.non_finite = !is_usable(event.logits, capacity_.vector_size == 0);
    } else {
      kit::Sample sample = flight.sampled_on_device
                               ? std::move(samples.at(number))
                               : kit::sample({&logits_[number * width], width}, job.sampler.row(row.index + 1));
      event.token = static_cast<Token>(sample.token);
      event.logprob = sample.logprob;
      event.top = std::move(sample.top);
      event.non_finite = sample.non_finite;
      job.request.prompt.push_back(event.token);
      if (!event.non_finite) job.sampler.accept(event.token);
    }
    event.last = event.non_finite || row.index + 1 == job.end_wanted;
    if (event.non_finite) job.request.use_prefix_cache = false;
    if (event.last) retire(entry);
  }
}

void Scheduler::retire(Jobs::iterator entry) {
  Job& job = entry->second;
  if (job.request.use_prefix_cache) {
    std::vector<Token>& tokens = job.request.prompt;
    tokens.resize(job.state.resumable(static_cast<uint32_t>(tokens.size())));
    job.state.rewind(static_cast<uint32_t>(tokens.size()));
    prefix_cache_.insert(std::move(tokens), std::move(job.state));
  }
  jobs_.erase(entry);
}

}  // namespace engine
