#pragma once

#include <engine/kit/reference.hpp>

namespace engine::kit {

/// Adds in a fixed order, with independent partial sums that the compiler can vectorise.
float dot(const float* a, const float* b, size_t length);

/// sum += factor * x
void add_scaled(float* sum, float factor, const float* x, size_t length);

/// `bias` may be null.
void run_linear(const Tensor& x, const Tensor& weight, const float* bias, const Tensor& output);
void run_matmul(const Call& call, const op::Matmul& op);

}  // namespace engine::kit
