// A causal convolution of TAPS taps, a thread for each channel and run of tokens. Bound by memory traffic. A slot holds
// the last TAPS - 1 rows of a sequence.
#include "functions.cuh"

// A sequence's first run is then the only one to read its slot, and so may write it.
constexpr int taps = TAPS, kept = taps - 1, run_tokens = larger(8, kept);

// Each token has its blocks, which work if a run starts there.
KERNEL(256) convolve(const __grid_constant__ ConvolutionParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  const int across = divide_up(p.channels, blockDim.x), own_token = blockIdx.x / across;
  const Sequence sequence = p.sequences[p.token_sequences[own_token]];
  const int first = own_token - sequence.first_token, channel = blockIdx.x % across * blockDim.x + threadIdx.x;
  let_next_kernel_start();
  if (first % run_tokens != 0 || channel >= p.channels) return wait_for_earlier_kernels();

  const auto in_slot = [&](int slot, int row) -> float& {
    return p.slots[(u64(slot) * kept + row) * p.channels + channel];
  };
  const auto place = [&](int token) { return u64(sequence.first_token + token) * p.channels + channel; };
  float weights[taps], window[taps] = {};
  UNROLL for (int j = 0; j < taps; ++j) weights[j] = p.weight[channel * taps + j];
  const float bias = p.bias ? p.bias[channel] : 0;
  if (first == 0 && sequence.source_slot >= 0) {
    UNROLL for (int j = 0; j < kept; ++j) window[j] = in_slot(sequence.source_slot, j);
  }
  wait_for_earlier_kernels();
  if (first > 0) {
    UNROLL for (int j = 0; j < kept; ++j) window[j] = p.input[place(first - kept + j)];
  }

  for (int token = first; token < min(first + run_tokens, sequence.tokens); ++token) {
    window[kept] = p.input[place(token)];
    float sum = bias;
    UNROLL for (int j = 0; j < taps; ++j) sum += weights[j] * window[j];
    p.output[place(token)] = apply(p.function, sum);
    UNROLL for (int j = 0; j < kept; ++j) window[j] = window[j + 1];
  }
  if (first > 0) return;
  UNROLL for (int j = 0; j < kept; ++j) {
    in_slot(sequence.destination_slot, j) =
        sequence.tokens <= run_tokens ? window[j] : p.input[place(sequence.tokens - kept + j)];
  }
}
