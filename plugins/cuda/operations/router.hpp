#pragma once

#include "plugins/cuda/operations/operation.hpp"

namespace engine::cuda {

/// Launches a moe_route, alone or as the start of an expert block.
class Router {
 public:
  Router(Setup& setup, const kit::Routing& routing)
      : routing_(routing),
        experts_(static_cast<int>(setup.program.values[routing.logits].width())),
        shared_bytes_(4 * (kernels::round_up(experts_, 4) + static_cast<int>(routing.op.top_k))),
        kernel_(setup.kernels.need({"routing.cu"}, "route", shared_bytes_)) {}

  void enqueue(const Frame& frame, Address ids, Address weights) const {
    const int threads = std::min(256, kernels::round_up(experts_, kernels::warp_size));
    frame.launch.evenly(kernel_, {frame.rows(routing_.logits), 1, threads, shared_bytes_},
                        kernels::RouteParameters{frame.address(routing_.logits),
                                                 frame.address(routing_.scales),
                                                 {ids, weights, static_cast<int>(routing_.op.top_k), experts_},
                                                 routing_.op.normalise ? 1 : 0});
  }

 private:
  kit::Routing routing_;
  int experts_;
  int shared_bytes_;
  const Kernel* kernel_;
};

}  // namespace engine::cuda
