// What the host and the kernels agree on: each kernel takes one of these structs. Plain C++ that both sides compile.
#pragma once

#include "formats.cuh"

namespace engine::kernels {

// ---- Weights ----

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
  float factor;
};

struct EmbedParameters {
  Matrix table;
  Pointer<int> ids;
  Pointer<float> output;
};

// ---- Projections ----

enum class Function { identity, silu, gelu, gelu_tanh, relu, sigmoid, tanh, exp, log, sqrt, softplus };
enum class Finish { store, activate, gate, add, multiply };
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

// output = scale * (residual + function(gate) * norm(input))
struct NormParameters {
  Rows input;
  Pointer<float> output;
  Pointer<float> gate = {};
  Pointer<float> residual = {};
  Function function = Function::identity;
  float scale = 1;
};

// function(gate_scale * gate) / gate_scale * (up + up_offset), after the limit if that is not 0.
struct Gating {
  Function function;
  float limit = 0;
  float gate_scale = 1;
  float up_offset = 0;
};

// Each row's experts.
struct Choices {
  Pointer<int> ids;
  Pointer<float> weights;
  int top_k;
  int experts;
};

enum class Order {
  rows,             // row-major, for cuBLAS
  float_fragments,  // as product.cu reads them beside 16-bit weights
  tile_fragments,   // and beside tiled ones
};

struct NarrowParameters {
  Rows input;
  Pointer<u16> output;
  Pointer<float> token_scales;  // what undoes each row's scaling; not written for bf16
  int padded_width;
  Order order;
  int bf16;
  NormParameters leading = {};  // if it has an output, that is the input, which is made first
  Pointer<float> up = {};       // if there is one, a row is function(input) * up
  Function function = Function::identity;
  int scaled = 0;  // whether input and up still lack the factors that token_scales holds at the start
};

struct Part {
  Matrix weight;
  Pointer<float> bias;
  Pointer<float> output;
  int first_job;
};

constexpr int product_stages = 2;         // deeper rings are no faster
constexpr int single_product_warps = 16;  // at 64 registers a thread, two blocks share a multiprocessor
constexpr int batch_product_warps = 8;
constexpr int partial_padding = 4;  // spreads a fragment's columns over the banks

struct ProductParameters {
  Part parts[3];
  Rows input;                   // for one token
  NormParameters leading;       // what makes that token's input, with LEADING_NORM
  Pointer<u16> narrowed;        // for several
  Pointer<float> token_scales;  // may be null
  Pointer<float> other;         // the residual or the factor
  int other_stride;             // or how far apart the results of experts lie
  Finish finish;
  Gating gating;
  Choices choices;
  int tokens;
  int jobs;
  int row_warps;
  int column_warps;
};

struct PlainProductParameters {
  Part part;
  Rows input;
  int tokens;
};

constexpr int plain_row_tokens = 4;
constexpr int plain_tile = 64;

struct FinishParameters {
  Pointer<float> values;  // in place
  Pointer<float> bias;
  Pointer<float> other;  // the up product, the residual or the factor
  Pointer<float> other_bias;
  Pointer<float> token_scales;
  Pointer<float> other_token_scales;
  Finish finish;
  Function function;
  int width;
  int other_stride;
};

// ---- Experts. A "pick" is one of a row's choices: number row * top_k + rank. ----

constexpr int most_experts = 4096;

struct RouteParameters {
  Pointer<float> logits;
  Pointer<float> scales;
  Choices choices;
  int normalise;
};

// Picks of one expert that a block multiplies together.
struct ExpertGroup {
  int expert;
  int first;
  int count;
};

struct GroupParameters {
  Choices choices;
  Pointer<int> order;  // the picks, by expert
  Pointer<ExpertGroup> groups;
  int picks;
  int group_size;
  int most_groups;
};

struct ExpertProductParameters {
  Part parts[2];  // gate and up, or down twice; the first has the output, with a row for each pick
  Gating gating;
  Choices choices;
  Pointer<int> order;
  Pointer<ExpertGroup> groups;
  Pointer<u8> input;  // f32 for the plain kernel, else narrowed
  Pointer<float> token_scales;
  int picks_each;  // how many picks read one row of the input
  int row_blocks;
};

// The 16-byte units that a token's chunk of activations takes in shared memory, padded against bank conflicts.
constexpr int staged_token_units(bool tiled) { return tiled ? 36 : 12; }

struct MixParameters {
  Choices choices;
  Pointer<float> outputs;  // for each pick
  Pointer<float> bias;
  Pointer<float> residual;
  Pointer<float> output;
  int width;
};

// ---- Attention ----

struct Sequence {
  int first_token;
  int tokens;
  int past;
  int first_table;  // its page tables lie one after another from here
  int table_size;
  int first_scratch_page;  // for attention without a cache
  int source_slot;         // -1 for zeros
  int destination_slot;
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
  Norm value_norm;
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

constexpr int shared_row(int size) { return padded_head(size) + 8; }  // the 8 keeps ldmatrix free of bank conflicts
constexpr int flash_warps = 4;

// A decode warp's shared memory: a ring of 16-key tiles, and later its partial result.
constexpr int decode_warp_bytes(int key_size, int value_size, int stages) {
  const int ring = stages * 16 * (shared_row(key_size) + shared_row(value_size)) * 2;
  const int result = 16 * padded_head(value_size) * 4;
  return ring > result ? ring : result;
}

// ---- Recurrent layers ----

struct ConvolutionParameters {
  Pointer<float> input;
  Pointer<float> weight;
  Pointer<float> bias;
  Pointer<float> output;
  Pointer<float> slots;
  Pointer<Sequence> sequences;
  Pointer<int> token_sequences;
  Function function;
  int channels;
};

constexpr int delta_block_columns = 32;

struct DeltaParameters {
  Pointer<float> input;
  Pointer<float> gates;
  Pointer<float> rates;
  Pointer<float> biases;
  Pointer<float> output;
  Pointer<float> slots;
  Pointer<Sequence> sequences;
  int heads;
  int key_heads;
  int value_size;
  int tiled;
  float scale;
  float epsilon;
};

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
enum class Pooling { mean, first, last };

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

struct PoolParameters {
  Pointer<float> input;
  Pointer<float> output;
  Pointer<Sequence> sequences;
  Pooling pooling;
  int width;
};

struct StampParameters {
  Pointer<u64> last;   // in nanoseconds
  Pointer<u64> total;  // null for the stamp that starts a step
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
