// What the host and the kernels agree on: each kernel takes one of these structs. Plain C++ that both sides compile.
#pragma once

namespace engine::kernels {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#ifdef __CUDACC__
template <typename T>
using Pointer = T*;
#else
template <typename T>
using Pointer = u64;
#endif

constexpr int warp_size = 32;

constexpr int divide_up(int amount, int unit) { return (amount + unit - 1) / unit; }
constexpr int round_up(int amount, int unit) { return divide_up(amount, unit) * unit; }

// ---- Weights. weights.cuh describes the layouts. ----

enum class Format { f32, f16, bf16, q4_0, q4_1, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k };

enum class Scales {
  none,
  half,             // an f16 for each 32 weights
  half_and_offset,  // two
  six_bit,          // a 6-bit scale and offset for each 32, under two f16 for each 256
  eight_bit,        // a signed 8-bit scale for each 16, under an f16 for each 256
};

constexpr int tile_rows = 16;
constexpr int tile_columns = 256;
constexpr int float_tile_columns = 64;

struct Layout {
  int bits;
  int zero_point;
  Scales scales;

  constexpr bool tiled() const { return scales != Scales::none; }
  constexpr int columns() const { return tiled() ? tile_columns : float_tile_columns; }
  constexpr int quant_bytes() const { return tile_rows * columns() * bits / 8; }
  constexpr int tile_bytes() const {
    const int scale_bytes[] = {0, 256, 512, 256, 288};
    return quant_bytes() + scale_bytes[static_cast<int>(scales)];
  }
};

constexpr Layout layout_of(Format format) {
  const Layout layouts[] = {
      {32, 0, Scales::none},           {16, 0, Scales::none},   {16, 0, Scales::none},           {4, 8, Scales::half},
      {4, 0, Scales::half_and_offset}, {5, 16, Scales::half},   {5, 0, Scales::half_and_offset}, {8, 128, Scales::half},
      {4, 0, Scales::six_bit},         {5, 0, Scales::six_bit}, {6, 32, Scales::eight_bit}};
  return layouts[static_cast<int>(format)];
}

struct Matrix {
  Pointer<u8> data;
  Format format;
  int rows;
  int columns;
  int chunks;  // tiles across
  float gain;  // a power of two that brings every scale below 2^-9; see product.cu
};

struct RepackParameters {
  Matrix target;
  Pointer<u8> source;          // rows as the file has them
  Pointer<u32> largest_scale;  // the bits of a float
  int first_row;
  int rows;
  int row_bytes;
};

struct ExpandParameters {
  Matrix weight;
  Pointer<u16> output;
  int first_row;
  int bf16;
};

struct EmbedParameters {
  Matrix table;
  Pointer<int> ids;
  Pointer<float> output;
};

// ---- Projections ----

enum class Function { identity, silu, gelu, gelu_tanh, relu, sigmoid, tanh, exp, log, sqrt, softplus };
enum class Finish { store, activate, gate, add };
enum class NormKind { none, rms, centred };

struct Norm {
  Pointer<float> weight;
  Pointer<float> bias;
  NormKind kind;
  float epsilon;
};

// Rows of f32 activations, and the norm to put them through.
struct Rows {
  Pointer<float> data;
  Norm norm;
  int width;
};

enum class Order {
  rows,             // row-major, for cuBLAS
  float_fragments,  // as product.cu reads them beside 16-bit weights
  tile_fragments,   // and beside tiled ones
};

struct NarrowParameters {
  Rows input;
  Pointer<u16> output;
  Pointer<float> token_scales;  // what undoes each row's scaling; unused for bf16
  int padded_width;
  Order order;
  int bf16;
};

struct Part {
  Matrix weight;
  Pointer<float> bias;
  Pointer<float> output;
  int first_job;
};

constexpr int product_stages = 2;
constexpr int single_product_warps = 16;  // at 64 registers a thread, two blocks share a multiprocessor
constexpr int batch_product_warps = 8;
constexpr int batch_job_rows = 2 * tile_rows;
constexpr int partial_padding = 4;  // spreads a fragment's columns over the banks

struct ProductParameters {
  Part parts[3];
  Rows input;                   // for one token
  Pointer<u16> narrowed;        // for several
  Pointer<float> token_scales;  // may be null
  Pointer<float> residual;
  Finish finish;
  Function function;
  int tokens;
  int jobs;
  int row_warps;
  int column_warps;
};

struct PlainProductParameters {
  Matrix weight;
  Pointer<float> input;
  Pointer<float> output;
  int tokens;
};

constexpr int plain_product_tokens = 4;

struct FinishParameters {
  Pointer<float> values;  // in place
  Pointer<float> bias;
  Pointer<float> other;  // the up product, or the residual
  Pointer<float> other_bias;
  Pointer<float> token_scales;
  Pointer<float> other_token_scales;
  Finish finish;
  Function function;
  int width;
};

// ---- Attention ----

constexpr int page_tokens = 64;

struct Sequence {
  int first_token;
  int tokens;
  int past;
  int first_table;  // its page tables lie one after another from here
  int table_size;
  int first_scratch_page;  // for attention without a cache
};

struct Rotation {
  Pointer<int> positions;
  Pointer<float> frequencies;
  int pairs;  // 0 for no rotation
  int interleaved;
  float scale;
};

struct HeadInput {
  Pointer<float> data;
  Norm norm;
  Rotation rotation;
};

struct AttentionParameters {
  HeadInput query;
  HeadInput key;
  Pointer<float> value;
  Pointer<float> sinks;
  Pointer<float> output;
  Pointer<u8> cache;
  Pointer<u8> queries;  // made ready by append
  Pointer<Sequence> sequences;
  Pointer<int> token_sequences;
  Pointer<u32> page_tables;
  Pointer<float> partials;  // between the splits of decode
  Pointer<u32> arrivals;
  int sequence_count;
  int splits;
  int pool;  // -1 without a cache
  int heads;
  int kv_heads;
  int causal;
  int window;
  float scale;
  float soft_cap;
};

constexpr int padded_head(int size) { return round_up(size, 16); }
constexpr int shared_row(int size) { return padded_head(size) + 8; }  // the 8 keeps ldmatrix free of bank conflicts
constexpr int flash_warps = 4;

// A decode warp's shared memory: a ring of 16-key tiles, and later its partial result.
constexpr int decode_warp_bytes(int key_size, int value_size, int stages) {
  const int ring = stages * 16 * (shared_row(key_size) + shared_row(value_size)) * 2;
  const int result = 16 * padded_head(value_size) * 4;
  return ring > result ? ring : result;
}

// ---- Sampling ----

struct Adjustment {
  u32 token;
  float factor;
  float offset;
};

struct SamplingRow {
  u64 seed;
  u64 position;
  float temperature;
  float top_p;
  float min_p;
  u32 top_k;
  u32 first_adjustment;
  u32 adjustments;
};

struct Sample {
  u32 token;
  u32 non_finite;
};

constexpr int sampling_slices = 128;
constexpr int sampling_threads = 512;

struct SliceBest {
  float logit;
  Sample sample;
};

struct SampleParameters {
  Pointer<float> logits;
  Pointer<SamplingRow> rows;
  Pointer<Adjustment> adjustments;
  Pointer<SliceBest> slices;
  Pointer<u32> arrivals;
  Pointer<Sample> samples;       // for the next step
  Pointer<Sample> host_samples;  // mapped host memory
  int vocabulary;
};

struct FeedParameters {
  Pointer<int> ids;
  Pointer<Sample> samples;
  int count;
};

// ---- The other ops ----

enum class Operator { add, subtract, multiply, divide, maximum, minimum };
enum class Reduction { sum, mean, maximum, minimum };

// output = scale * function(input_scale * a), combined with b if there is one.
struct ElementParameters {
  Pointer<float> a;
  Pointer<float> b;
  Pointer<float> output;
  u64 count;
  int width;
  int b_row_stride;
  int b_column_stride;
  Function function;
  Operator operation;
  float input_scale;
  float scale;
};

struct CopyParameters {
  Pointer<float> source;
  Pointer<float> target;
  Pointer<u32> source_rows;  // null for all, in order
  u64 count;
  int width;
  int source_stride;
  int target_stride;
};

struct RopeParameters {
  Pointer<float> input;
  Pointer<float> output;
  Rotation rotation;
  u64 count;
  int width;
  int head_size;
};

struct RandomParameters {
  Pointer<float> output;
  u64 count;
  u64 seed;
};

struct RowParameters {
  Rows input;
  Pointer<float> output;
  Reduction reduction;
};

constexpr int matmul_tile = 16;

struct MatmulParameters {
  Pointer<float> a;
  Pointer<float> b;
  Pointer<float> output;
  u64 b_batch_stride;
  int rows;
  int columns;
  int depth;
  int transpose_b;
};

}  // namespace engine::kernels
