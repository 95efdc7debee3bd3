#include "plugins/cuda/operations/sampler.hpp"

namespace engine::cuda {

Sampler::Sampler(Setup& setup)
    : feed_(setup.kernels.need({"sample.cu"}, "feed")), sample_(setup.kernels.need({"sample.cu"}, "sample")) {
  setup.needs.workspace(sizeof(kernels::SliceBest) * setup.limits.counts.wanted * kernels::sampling_slices);
  setup.needs.count(setup.limits.counts.wanted);
}

void Sampler::feed(const Frame& frame, kit::ValueId ids) const {
  const size_t count = frame.program.values[ids].elements(frame.counts);
  frame.launch(feed_, {.x = (count + 255) / 256},
               kernels::FeedParameters{frame.address(ids), frame.samples, static_cast<int>(count)});
  frame.launch.fence();  // it writes to the step's description, which later kernels read before they wait
}

void Sampler::sample(const Frame& frame, kit::ValueId logits, Address host_samples) const {
  frame.launch(sample_, {kernels::sampling_slices, frame.counts.wanted, kernels::sampling_threads},
               kernels::SampleParameters{frame.address(logits), frame.step + frame.layout.sampling_rows,
                                         frame.step + frame.layout.lists, frame.workspace, frame.counters,
                                         frame.samples, host_samples, frame.width(logits)});
}

}  // namespace engine::cuda
