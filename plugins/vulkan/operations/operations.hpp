// Each kind of task as dispatches. A task's `workspace_bytes` covers every step that is no larger than the setup's.
#pragma once

#include "plugins/vulkan/operations/frame.hpp"

namespace engine::vulkan {

constexpr uint32_t largest_head_size = 1024;
constexpr uint32_t most_experts = 2048;  ///< routing keeps two words for each in shared memory

/// As in sample.comp.
struct DeviceSample {
  uint32_t token;
  uint32_t non_finite;
};

uint64_t workspace_bytes(const Setup& setup, const kit::Task& task);
uint64_t workspace_bytes(const Setup& setup, const kit::Projection& projection);
uint64_t workspace_bytes(const Setup& setup, const kit::AttentionBlock& block);
uint64_t workspace_bytes(const Setup& setup, const kit::ExpertBlock& block);

void record(const Frame& frame, const kit::Task& task);
void record(const Frame& frame, const kit::Node& node);
void record(const Frame& frame, const kit::Projection& projection);
void record(const Frame& frame, const kit::AttentionBlock& block);
void record(const Frame& frame, const kit::NormBlock& block);
void record(const Frame& frame, const kit::ExpertBlock& block);

struct RowMove {
  Address source;
  Address result;
  uint32_t rows;
  uint32_t width;
};

void record_norm(const Frame& frame, const kit::Norm& norm, const RowMove& move);
void record_routing(const Frame& frame, const kit::Routing& routing, Address ids, Address weights);
void record_causal_conv(const Frame& frame, const kit::Node& node, const kit::op::CausalConv& op);
void record_gated_delta(const Frame& frame, const kit::Node& node, const kit::op::GatedDelta& op);
void record_copy(const Frame& frame, Address source, Address target, uint64_t bytes);

/// Brings the step's description to the device, with the tokens that the last step sampled in their places.
void record_upload(const Frame& frame, Address host_step);

void record_sampling(const Frame& frame, Address host_samples);

}  // namespace engine::vulkan
