// How a warp streams weights of FORMAT_0, FORMAT_1 or FORMAT_2, which are all tiled or all one 16-bit float, through
// shared memory of its own.
#pragma once

#include "weights.cuh"

constexpr Format format_0 = Format::FORMAT_0, format_1 = Format::FORMAT_1, format_2 = Format::FORMAT_2;
constexpr bool tiled = layout_of(format_0).tiled();
constexpr bool bf16 = format_0 == Format::bf16;
constexpr bool bulk = TIER >= 90 && tiled;
constexpr int chunk_columns = layout_of(format_0).columns();
constexpr int slot_bytes = larger(layout_of(format_0).tile_bytes(),
                                  larger(layout_of(format_1).tile_bytes(), layout_of(format_2).tile_bytes()));

// A band is 16 rows.
template <Format format>
INLINE const u8* band_at(const Matrix& matrix, u32 first_row, int chunks) {
  constexpr int bytes = layout_of(format).tile_bytes();
  return matrix.data + u64(first_row / tile_rows) * (chunks * bytes);
}

// A stage holds one chunk of each of `bands` bands.
template <int bands>
class TileRing {
 public:
  static constexpr int stages = product_stages, stage_bytes = bands * slot_bytes, bytes = stages * stage_bytes;

  INLINE TileRing(u8* memory, u64* barriers) : memory_(memory), barriers_(barriers) {
    if (bulk && lane_index() < stages) start_barrier(barriers + lane_index());
    __syncwarp();
  }

  // Starts to fill the next stage. Each `commit` follows one of these, or none when the tiles have run out.
  template <Format first, Format second>
  INLINE void request(const u8* first_band, const u8* second_band, int chunk, int chunks) const {
    constexpr int total = layout_of(first).tile_bytes() + (bands - 1) * layout_of(second).tile_bytes();
    copy<first>(0, first_band, chunk, chunks);
    if constexpr (bands == 2) copy<second>(1, second_band, chunk, chunks);
    if (bulk && lane_index() == 0) expect_bytes(barriers_ + stage_, total);
  }

  INLINE void commit() {
    if constexpr (!bulk) commit_copies();
    if (++stage_ == stages) stage_ = 0, phase_ ^= 1;
  }

  // Waits for the oldest stage. When the warp has read it, it is the one to fill next.
  INLINE const u8* front() const {
    if constexpr (bulk) {
      wait_for_barrier(barriers_ + stage_, phase_);
    } else {
      wait_for_copies<stages - 1>();
      __syncwarp();
    }
    return slot(0);
  }

 private:
  INLINE u8* slot(int index) const { return memory_ + stage_ * stage_bytes + index * slot_bytes; }

  template <Format format>
  INLINE void copy(int index, const u8* band, int chunk, int chunks) const {
    constexpr int size = layout_of(format).tile_bytes();
    const int lane = lane_index();
    if constexpr (bulk) {
      if (lane == 0) stream_bytes(slot(index), band + chunk * size, size, barriers_ + stage_);
    } else if constexpr (tiled) {
      const u8* source = band + chunk * size + lane * 16;
      UNROLL for (int offset = 0; offset < size; offset += 512) {
        if (offset + 512 <= size || offset + lane * 16 < size)
          copy_16(slot(index) + offset + lane * 16, source + offset);
      }
    } else {
      // Eight lanes read a row's whole cache line, and scatter it to planes of [octet][half][lane].
      UNROLL for (int i = 0; i < 4; ++i) {
        const int row = i * 4 + lane / 8, piece = lane % 8;
        copy_16(slot(index) + ((piece / 4 * 2 + row / 8) * warp_size + row % 8 * 4 + piece % 4) * 16,
                band + (row * chunks + chunk) * line_bytes + piece * 16);
      }
    }
  }

  u8* memory_;
  u64* barriers_;
  u32 stage_ = 0, phase_ = 1;  // filling every stage once brings the phase to 0
};
