// The arithmetic of integer products, on weights that are a byte each by now. It is bound by the multipliers: for 32
// columns, a token and a vector of rows cost eight dot products, two operations for the scales and one for an offset.
#pragma once

#include ENGINE_ISA_HEADER
#include "kernels/kernels.hpp"

namespace engine::cpu {
namespace {

/// All that the arithmetic knows of a format. Several formats share one, and with it these kernels.
struct Arithmetic {
  bool wide;     ///< the weights need all 8 bits
  bool centred;  ///< they are too large by a constant, which QuantisedRun::starts cancels
  unsigned group_size;
  bool has_offset;
};

/// weight = scale * (byte - centre) + offset
template <bool HasOffset>
struct Group {
  Scale scales[strip_vectors];
};

template <>
struct Group<true> : Group<false> {
  Floats offsets[strip_vectors];
};

/// The sums of some tokens over a strip.
template <Arithmetic Kind, size_t Tokens>
class Tile {
 public:
  ENGINE_INLINE Tile(const StripProduct& product, size_t first_token)
      : out_(product.sums + first_token * product.sum_stride), stride_(product.sum_stride) {
    const bool starts = product.starts_sums;
    for_each_sum([&](size_t token, size_t vector) {
      sums_[token][vector] = starts ? Floats{} : load<Floats>(out_ + token * stride_ + vector * lanes);
    });
  }

  /// `run.bytes(word, vector)` gives the weights.
  template <typename Run>
  ENGINE_INLINE void add_run(const Run& run, const Group<Kind.has_offset>* groups, const QuantisedRun* activations) {
    ENGINE_UNROLL
    for (size_t group = 0; group < run_size / Kind.group_size; ++group) {
      Ints partials[Tokens][strip_vectors];
      for_each_sum([&](size_t token, size_t vector) {
        partials[token][vector] = splat(Kind.centred ? activations[token * slab_runs].starts[group] : partial_of(0, 0));
      });
      ENGINE_UNROLL
      for (size_t column = group * Kind.group_size; column < (group + 1) * Kind.group_size; column += 16) {
        dot_sixteen<Kind.wide>(partials, run, activations, column);
      }
      for_each_sum([&](size_t token, size_t vector) {
        const QuantisedRun& activation = activations[token * slab_runs];
        Floats sum = scaled<Kind.wide>(partials[token][vector], groups[group].scales[vector]);
        if constexpr (Kind.has_offset) sum += groups[group].offsets[vector] * activation.sums[group];
        sums_[token][vector] += sum * activation.scale;
      });
    }
  }

  ENGINE_INLINE void finish() const {
    for_each_sum(
        [&](size_t token, size_t vector) { store(out_ + token * stride_ + vector * lanes, sums_[token][vector]); });
  }

 private:
  template <typename Visit>
  ENGINE_INLINE static void for_each_sum(Visit visit) {
    ENGINE_UNROLL
    for (size_t token = 0; token < Tokens; ++token) {
      visit(token, 0);
      visit(token, 1);
    }
  }

  float* out_;
  size_t stride_;
  Floats sums_[Tokens][strip_vectors];
};

/// A strip's slab, unpacked once for many tokens.
template <Arithmetic Kind>
struct Panel {
  static constexpr size_t run_groups = run_size / Kind.group_size;
  static constexpr size_t plane_bytes = 4 * strip_rows;

  struct Run {
    Ints words[run_words][strip_vectors];

    ENGINE_INLINE Ints bytes(size_t word, size_t vector) const { return words[word][vector]; }
  };

  Run runs[slab_runs];
  Group<Kind.has_offset> groups[slab_runs * run_groups];
  /// Where the next strip starts in each stream. It arrives while the multipliers are busy with this one.
  const std::byte* next_strip[9];
  size_t streams;

  [[gnu::noinline]] void multiply(const StripProduct& product) const {
    const size_t tiles = (product.tokens + integer_tile_tokens - 1) / integer_tile_tokens;
    multiply_from<integer_tile_tokens>(product, 0, {0, (streams + tiles - 1) / tiles});
  }

  /// Each tile fetches as many streams of the next strip as are in `fetched`.
  template <size_t Tokens>
  [[gnu::flatten]] void multiply_from(const StripProduct& product, size_t token, Range fetched) const {
    const size_t run_count = product.columns / run_size;
    for (; token + Tokens <= product.tokens; token += Tokens) {
      const auto* activations = reinterpret_cast<const QuantisedRun*>(product.activations) + token * slab_runs;
      const size_t fetch_end = fetched.end < streams ? fetched.end : streams;
      Tile<Kind, Tokens> tile(product, token);
      for (size_t run = 0; run < run_count; ++run) {
        for (size_t stream = fetched.begin; stream < fetch_end; ++stream) {
          prefetch<plane_bytes, Into::l2>(next_strip[stream] + run * plane_bytes);
        }
        prefetch<Tokens * sizeof(QuantisedRun)>(activations + (slab_runs + run) * Tokens);
        tile.add_run(runs[run], groups + run * run_groups, activations + run);
      }
      tile.finish();
      fetched = {fetched.end, 2 * fetched.end - fetched.begin};
    }
    if constexpr (Tokens > 1) multiply_from<(Tokens > 2 ? Tokens - 2 : 1)>(product, token, fetched);
  }
};

}  // namespace
}  // namespace engine::cpu
