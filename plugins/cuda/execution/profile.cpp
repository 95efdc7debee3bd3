#include "plugins/cuda/execution/profile.hpp"

namespace engine::cuda {

Profile::Profile(const Driver& driver, StreamHandle stream, const Blueprint& blueprint) : blueprint_(blueprint) {
  for (size_t program = 0; program < blueprint.programs.size(); ++program) {
    first_timings_.push_back(timings_.size());
    for (const kit::Task& task : blueprint.programs[program].tasks) {
      timings_.push_back({kit::describe(blueprint.model, blueprint.model.programs[program], task)});
    }
    timings_.push_back({"sample"});
  }
  const size_t bytes = (timings_.size() + 1) * sizeof(uint64_t);
  nanoseconds_ = allocate(driver, bytes, "a profile");
  check(driver.fill(nanoseconds_.get(), 0, bytes, stream), "clearing memory");
}

void Profile::stamp_start(const Frame& frame) const {
  frame.launch.evenly(blueprint_.stamp, {.threads = 1},
                      kernels::StampParameters{nanoseconds_.get() + timings_.size() * sizeof(uint64_t)});
}

void Profile::stamp_end(const Frame& frame, uint32_t program, size_t task) const {
  frame.launch.evenly(
      blueprint_.stamp, {.threads = 1},
      kernels::StampParameters{nanoseconds_.get() + timings_.size() * sizeof(uint64_t),
                               nanoseconds_.get() + (first_timings_[program] + task) * sizeof(uint64_t)});
}

void Profile::count(const kit::Step& step) {
  const kit::Program& program = blueprint_.model.programs[step.program];
  const kit::Counts counts = step.counts();
  kit::Timing* timing = &timings_[first_timings_[step.program]];
  for (const kit::Task& task : blueprint_.programs[step.program].tasks) {
    if (const size_t rows = program.values[task.writes.at(0)].rows(counts)) {
      ++timing->runs;
      timing->bytes += kit::weight_bytes(blueprint_.model, program, task, rows);
    }
    ++timing;
  }
  timing->runs += step.sampling ? 1 : 0;
}

std::vector<kit::Timing> Profile::finish(const Driver& driver, StreamHandle stream) {
  std::vector<uint64_t> totals(timings_.size());
  check(driver.copy_to_host(totals.data(), nanoseconds_.get(), totals.size() * sizeof(uint64_t), stream),
        "reading a profile");
  check(driver.wait_for_stream(stream), "reading a profile");
  for (size_t i = 0; i < totals.size(); ++i) timings_[i].seconds = static_cast<double>(totals[i]) * 1e-9;
  std::erase_if(timings_, [](const kit::Timing& timing) { return timing.runs == 0; });
  return std::move(timings_);
}

}  // namespace engine::cuda
