// Integer weights times 8-bit activations; layout.hpp has the formats. One or two tokens read the packed weights and
// are bound by memory. More tokens share a panel, unpacked once to a byte a weight, and are bound by the multipliers.
#pragma once

#include "kernels/kernels.hpp"
#include "kernels/quantise.hpp"

namespace engine::cpu {
namespace {

template <size_t FormatIndex>
struct IntegerProduct {
  // Copied to constants, so that no function of IntegerFormat is compiled for this tier.
  static constexpr IntegerFormat format = integer_formats[FormatIndex];
  static constexpr unsigned bits = format.bits;
  static constexpr bool has_offset = format.has_offset;
  static constexpr size_t block_runs = format.block_size / run_size;
  static constexpr size_t block_groups = format.groups();
  static constexpr size_t run_groups = run_size / format.group_size;
  static constexpr size_t group_words = format.group_size / 4;
  static constexpr size_t fields_at = format.fields_at() * strip_rows;
  static constexpr size_t header_bytes = format.header_bytes() * strip_rows;
  static constexpr size_t plane_bytes = 4 * strip_rows;

  /// What the products take off each quant. Besides a zero point, it lets a group of 5-bit quants sum in 16 bits.
  static constexpr int centre = (bits == 4 && has_offset) || (bits == 8 && !unsigned_bytes) ? 0 : 1 << (bits - 1);

  /// weight = scale * (quant - centre) + offset
  struct Group {
    Floats scales[strip_vectors];
    Floats offsets[has_offset ? strip_vectors : 1];
  };

  struct PackedRun {
    const std::byte* planes;
    size_t stride;

    ENGINE_INLINE Ints quants(size_t word, size_t vector) const {
      const std::byte* first = planes + vector * vector_bytes;
      if constexpr (bits == 8) {
        return as<Ints>(load<Words>(first + word * stride) ^ (unsigned_bytes ? 0x80808080 : 0));
      }
      Words quants = load<Words>(first + word / 2 * stride) >> (word % 2 * 4) & 0x0F0F0F0F;
      if constexpr (bits == 5 || bits == 6) {
        const size_t bit = word * (bits - 4);
        const auto high = load<Words>(first + (4 + bit / 8) * stride);
        quants |= (bit % 8 < 4 ? high << (4 - bit % 8) : high >> (bit % 8 - 4)) & (bits == 5 ? 0x10101010 : 0x30303030);
      }
      return as<Ints>(quants);
    }
  };

  struct UnpackedRun {
    Ints words[run_words][strip_vectors];

    ENGINE_INLINE Ints quants(size_t word, size_t vector) const { return words[word][vector]; }
  };

  struct Panel {
    UnpackedRun runs[slab_runs];
    Group groups[slab_runs * run_groups];
  };

  ENGINE_INLINE static Floats group_field(const std::byte* fields, size_t index) {
    if constexpr (!has_offset) {
      return to_floats(as<Ints>(load<Words>(fields + index / 4 * plane_bytes) << (24 - index % 4 * 8)) >> 24);
    }
    if (index < 15) return to_floats(load<Ints>(fields + index / 5 * plane_bytes) >> (index % 5 * 6) & 63);
    return to_floats(as<Ints>(load<Words>(fields) >> 30 | load<Words>(fields + plane_bytes) >> 30 << 2 |
                              load<Words>(fields + 2 * plane_bytes) >> 30 << 4));
  }

  ENGINE_INLINE static void unpack_groups(const std::byte* header, Group* groups) {
    ENGINE_UNROLL
    for (size_t vector = 0; vector < strip_vectors; ++vector) {
      const std::byte* fields = header + fields_at + vector * vector_bytes;
      const Floats block_scale = widen(load<Halves>(header + vector * sizeof(Halves)));
      const Floats block_offset =
          has_offset ? widen(load<Halves>(header + (strip_vectors + vector) * sizeof(Halves))) : Floats{};
      ENGINE_UNROLL
      for (size_t group = 0; group < block_groups; ++group) {
        const Floats scale = block_groups == 1 ? block_scale : block_scale * group_field(fields, group);
        groups[group].scales[vector] = scale;
        if constexpr (has_offset) {
          const Floats offset =
              block_groups == 1 ? block_offset : block_offset * group_field(fields, block_groups + group);
          groups[group].offsets[vector] = centre == 0 ? offset : offset + scale * float{centre};
        }
      }
    }
  }

  ENGINE_INLINE static void prefetch_run(const std::byte* first, size_t stream_stride) {
    ENGINE_UNROLL
    for (size_t plane = 0; plane < bits; ++plane) prefetch<plane_bytes>(first + plane * stream_stride);
  }

  /// Calls visit(index, run, its groups) for each run of the packed weights.
  template <typename Visit>
  ENGINE_INLINE static void for_each_run(const StripProduct& product, Visit visit) {
    const std::byte* header = product.weights.headers;
    PackedRun packed = {product.weights.first, product.weights.stream_stride};
    const size_t runs = product.columns / run_size;
    for (size_t first = 0; first < runs; first += block_runs, header += header_bytes) {
      Group groups[block_groups];
      prefetch<header_bytes>(header + prefetch_distance);
      unpack_groups(header, groups);
      for (size_t run = 0; run < block_runs; ++run, packed.planes += plane_bytes) {
        prefetch_run(packed.planes + prefetch_distance, packed.stride);
        visit(first + run, packed, groups + run * run_groups);
      }
    }
  }

  /// The sums of some tokens over a strip.
  template <size_t Tokens>
  struct Tile {
    Floats sums[Tokens][strip_vectors] = {};

    template <typename Run>
    ENGINE_INLINE void add_run(const Run& run, const Group* groups, const QuantisedRun* activations) {
      ENGINE_UNROLL
      for (size_t group = 0; group < run_groups; ++group) {
        Ints partials[Tokens][strip_vectors];
        ENGINE_UNROLL
        for (size_t token = 0; token < Tokens; ++token) {
          const Ints start = centre == 0 ? Ints{} : splat(activations[token * slab_runs].starts[group]);
          partials[token][0] = partials[token][1] = start;
        }
        ENGINE_UNROLL
        for (size_t word = group * group_words; word < (group + 1) * group_words; ++word) {
          const Ints weights[] = {run.quants(word, 0), run.quants(word, 1)};
          ENGINE_UNROLL
          for (size_t token = 0; token < Tokens; ++token) {
            const Ints four = splat(load<int32_t>(activations[token * slab_runs].quants + 4 * word));
            partials[token][0] = dot<bits>(partials[token][0], weights[0], four);
            partials[token][1] = dot<bits>(partials[token][1], weights[1], four);
          }
        }
        ENGINE_UNROLL
        for (size_t token = 0; token < Tokens; ++token) {
          const QuantisedRun& activation = activations[token * slab_runs];
          ENGINE_UNROLL
          for (size_t vector = 0; vector < strip_vectors; ++vector) {
            Floats& sum = sums[token][vector];
            if constexpr (has_offset) sum += groups[group].offsets[vector] * activation.sum;
            sum += to_floats(total<bits>(partials[token][vector])) * groups[group].scales[vector] * activation.scale;
          }
        }
      }
    }

    ENGINE_INLINE void add_to(float* out, size_t stride) const {
      ENGINE_UNROLL
      for (size_t token = 0; token < Tokens; ++token, out += stride) {
        store(out, load<Floats>(out) + sums[token][0]);
        store(out + lanes, load<Floats>(out + lanes) + sums[token][1]);
      }
    }
  };

  template <size_t Tokens>
  static void multiply_packed(const StripProduct& product) {
    const auto* activations = reinterpret_cast<const QuantisedRun*>(product.activations);
    Tile<Tokens> tile;
    for_each_run(product, [&](size_t index, PackedRun run, const Group* groups) {
      tile.add_run(run, groups, activations + index);
    });
    tile.add_to(product.sums, product.sum_stride);
  }

  template <size_t Tokens>
  static void multiply_panel(const StripProduct& product, const Panel& panel, size_t token) {
    const size_t runs = product.columns / run_size;
    for (; token + Tokens <= product.tokens; token += Tokens) {
      const auto* activations = reinterpret_cast<const QuantisedRun*>(product.activations) + token * slab_runs;
      Tile<Tokens> tile;
      for (size_t run = 0; run < runs; ++run) {
        // The next strip arrives while the multipliers are busy with this one.
        if (token == 0) prefetch_run(product.weights.first + (runs + run) * plane_bytes, product.weights.stream_stride);
        tile.add_run(panel.runs[run], panel.groups + run * run_groups, activations + run);
      }
      tile.add_to(product.sums + token * product.sum_stride, product.sum_stride);
    }
    if constexpr (Tokens > 1) multiply_panel<(Tokens > 2 ? Tokens - 2 : 1)>(product, panel, token);
  }

  static void unpack(const StripProduct& product, Panel& panel) {
    for_each_run(product, [&](size_t index, PackedRun run, const Group* groups) {
      ENGINE_UNROLL
      for (size_t word = 0; word < run_words; ++word) {
        panel.runs[index].words[word][0] = run.quants(word, 0);
        panel.runs[index].words[word][1] = run.quants(word, 1);
      }
      for (size_t group = 0; group < run_groups; ++group) panel.groups[index * run_groups + group] = groups[group];
    });
  }

  static void multiply(const StripProduct& product) {
    if (product.tokens == 1) return multiply_packed<1>(product);
    if (product.tokens == 2) return multiply_packed<2>(product);
    Panel panel;
    unpack(product, panel);
    multiply_panel<integer_tile_tokens>(product, panel, 0);
  }

  static constexpr ProductKernels kernels = {integer_slab, slab_runs * sizeof(QuantisedRun),
                                             quantise<format.group_size, centre>, multiply};
};

}  // namespace
}  // namespace engine::cpu
