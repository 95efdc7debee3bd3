// Integer weights times 8-bit activations; layout.hpp has the formats. One or two tokens read the packed weights and
// are bound by memory. More tokens share a panel, unpacked once to a byte a weight.
#pragma once

#include "kernels/integer_tile.hpp"
#include "kernels/quantise.hpp"

namespace engine::cpu {
namespace {

template <size_t FormatIndex>
struct IntegerProduct {
  // Copied to constants, so that no function of IntegerFormat is compiled for this tier.
  static constexpr IntegerFormat format = integer_formats[FormatIndex];
  static constexpr unsigned bits = format.bits;
  static constexpr unsigned low_bits = format.low_bits();
  static constexpr bool has_offset = format.has_offset;
  static constexpr bool indexed = format.levels != Levels::own;
  static constexpr size_t block_runs = format.block_size / run_size;
  static constexpr size_t block_groups = format.groups();
  static constexpr size_t run_groups = run_size / format.group_size;
  static constexpr size_t field_words = format.field_words();
  static constexpr size_t scales_at = format.scale_at() * strip_rows;
  static constexpr size_t header_bytes = format.header_bytes() * strip_rows;
  static constexpr size_t plane_bytes = 4 * strip_rows;

  static constexpr bool wide = bits == 8 || format.levels == Levels::large;
  /// What the products take off each byte. Besides a zero point, it lets a group of 5-bit quants sum in 16 bits.
  static constexpr int centre = wide                      ? (unsigned_bytes ? 128 : 0)
                                : indexed                 ? 16
                                : bits <= 4 && has_offset ? 0
                                                          : 1 << (bits - 1);
  static constexpr Arithmetic kind = {wide && !wide_partials, centre != 0, format.group_size, has_offset};
  using BlockGroup = Group<has_offset>;

  struct PackedRun {
    const std::byte* planes;
    size_t stride;
    Table levels;

    /// `Width` bits of each byte of a word, moved to bit `To`.
    template <unsigned Width, unsigned To>
    ENGINE_INLINE Words part(size_t first_plane, size_t word, size_t vector) const {
      const size_t bit = word * Width % 8;
      const auto plane = load<Words>(planes + (first_plane + word * Width / 8) * stride + vector * vector_bytes);
      return (bit < To ? plane << (To - bit) : plane >> (bit - To)) & (((1U << Width) - 1) << To) * 0x01010101;
    }

    ENGINE_INLINE Ints bytes(size_t word, size_t vector) const {
      if constexpr (bits == 8) {
        return as<Ints>(load<Words>(planes + word * stride + vector * vector_bytes) ^ (centre * 0x01010101U));
      } else if constexpr (indexed) {
        return look_up(levels, part<4, 0>(0, word, vector));
      } else if constexpr (bits == low_bits) {
        return as<Ints>(part<low_bits, 0>(0, word, vector));
      } else {
        return as<Ints>(part<low_bits, 0>(0, word, vector) | part<bits - low_bits, low_bits>(low_bits, word, vector));
      }
    }
  };

  ENGINE_INLINE static Words field_word(const std::byte* header, size_t word, size_t vector) {
    const std::byte* words = header + word * plane_bytes;
    if (word < field_words) return load<Words>(words + vector * sizeof(Words));
    return extend(load<Halves>(words + vector * sizeof(Halves)));
  }

  ENGINE_INLINE static Floats field(const std::byte* header, size_t index, size_t vector) {
    if constexpr (block_groups == 1) {
      return splat(1.0F);
    } else {
      constexpr unsigned width = format.field_bits;
      const size_t word = index * width / 32;
      const size_t end = index * width % 32 + width;
      Words top = field_word(header, word, vector);
      top = end <= 32 ? top << (32 - end) : top >> (end - 32) | field_word(header, word + 1, vector) << (64 - end);
      return to_floats(has_offset ? as<Ints>(top >> (32 - width)) : as<Ints>(top) >> (32 - width));
    }
  }

  ENGINE_INLINE static Floats block_scale(const std::byte* header, size_t vector) {
    if constexpr (format.exponent_scale) {
      // The two lowest exponents, which are subnormal, count as zero.
      const Ints exponents = extend(load<Bytes>(header + vector * sizeof(Bytes))) & 0xFF;
      return as<Floats>(larger(exponents - 1, Ints{}) << 23);
    }
    return widen(load<Halves>(header + scales_at + vector * sizeof(Halves)));
  }

  ENGINE_INLINE static void unpack_groups(const std::byte* header, float unit, BlockGroup* groups) {
    ENGINE_UNROLL
    for (size_t vector = 0; vector < strip_vectors; ++vector) {
      const Floats scales = block_scale(header, vector) * (indexed && block_groups > 1 ? unit : 1.0F);
      const Floats offsets = has_offset ? block_scale(header, strip_vectors + vector) : Floats{};
      ENGINE_UNROLL
      for (size_t group = 0; group < block_groups; ++group) {
        const Floats scale = scales * field(header, group, vector);
        groups[group].scales[vector] = scale_of(scale);
        if constexpr (has_offset) {
          const Floats offset = offsets * field(header, block_groups + group, vector);
          groups[group].offsets[vector] = centre == 0 ? offset : offset + scale * float{centre};
        }
      }
    }
  }

  /// Calls visit(index, run) for each run of the packed weights, once its groups are at groups_of(its block's first).
  template <typename GroupsOf, typename Visit>
  ENGINE_INLINE static void for_each_run(const StripProduct& product, GroupsOf groups_of, Visit visit) {
    const std::byte* header = product.weights.headers;
    PackedRun packed = {product.weights.first, product.weights.stream_stride, {}};
    if constexpr (indexed) packed.levels = table_of(product.weights.levels) + uint8_t{centre};
    const float unit = product.weights.unit;
    const size_t runs = product.columns / run_size;
    for (size_t first = 0; first < runs; first += block_runs, header += header_bytes) {
      prefetch<header_bytes>(header + prefetch_distance);
      unpack_groups(header, unit, groups_of(first));
      for (size_t run = 0; run < block_runs; ++run, packed.planes += plane_bytes) {
        ENGINE_UNROLL
        for (size_t plane = 0; plane < bits; ++plane) {
          prefetch<plane_bytes>(packed.planes + plane * packed.stride + prefetch_distance);
        }
        visit(first + run, packed);
      }
    }
  }

  template <size_t Tokens>
  [[gnu::flatten]] static void multiply_packed(const StripProduct& product) {
    const auto* activations = reinterpret_cast<const QuantisedRun*>(product.activations);
    Tile<kind, Tokens> tile(product, 0);
    BlockGroup groups[block_groups];
    for_each_run(
        product, [&](size_t /*run*/) { return groups; },
        [&](size_t index, const PackedRun& run) {
          tile.add_run(run, groups + index % block_runs * run_groups, activations + index);
        });
    tile.finish();
  }

  [[gnu::flatten]] static void multiply_unpacked(const StripProduct& product) {
    Panel<kind> panel;
    for_each_run(
        product, [&](size_t run) { return panel.groups + run * run_groups; },
        [&](size_t index, const PackedRun& run) {
          ENGINE_UNROLL
          for (size_t word = 0; word < run_words; ++word) {
            panel.runs[index].words[word][0] = run.bytes(word, 0);
            panel.runs[index].words[word][1] = run.bytes(word, 1);
          }
        });
    const Strip& strip = product.weights;
    const size_t runs = product.columns / run_size;
    for (size_t plane = 0; plane < bits; ++plane) {
      panel.next_strip[plane] = strip.first + plane * strip.stream_stride + runs * plane_bytes;
    }
    panel.next_strip[bits] = strip.headers + runs / block_runs * header_bytes;
    panel.streams = bits + 1;
    panel.multiply(product);
  }

  static void multiply(const StripProduct& product) {
    (product.tokens == 1 ? multiply_packed<1> : product.tokens == 2 ? multiply_packed<2> : multiply_unpacked)(product);
  }

  static constexpr ProductKernels kernels = {integer_slab, slab_runs * sizeof(QuantisedRun), sizeof(QuantisedRun),
                                             quantise<format.group_size, centre>, multiply};
};

}  // namespace
}  // namespace engine::cpu
