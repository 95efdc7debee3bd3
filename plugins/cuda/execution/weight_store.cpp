#include "plugins/cuda/execution/weight_store.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <engine/kit/encodings.hpp>
#include <mutex>

#include "platform/parallel.hpp"

namespace engine::cuda {
namespace {

using kernels::Format;

constexpr std::array<std::string_view, 19> format_names{
    "f32",  "f16",  "bf16", "q4_0",   "q4_1",   "q5_0",  "q5_1",  "q8_0",     "q2_k",    "q3_k",
    "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4", "iq3_s", "iq2_wide", "iq3_wide"};

// One thread copies out of the page cache at a few GB/s, so it takes several to fill the bus.
constexpr size_t upload_threads = 8;
constexpr size_t slice_bytes = size_t{8} << 20;

float gain_for(float largest_scale) {
  return std::isnormal(largest_scale) ? std::ldexp(1.F, -10 - std::ilogb(largest_scale)) : 1.F;
}

}  // namespace

std::optional<Format> find_format(std::string_view encoding) {
  const auto* found = std::find(format_names.begin(), format_names.end(), encoding);
  if (found == format_names.end()) return std::nullopt;
  return static_cast<Format>(found - format_names.begin());
}

std::string format_name(Format format) { return std::string(format_names.at(static_cast<size_t>(format))); }

ModuleSpec module_for(const char* file, Format format) { return {file, {"FORMAT=" + format_name(format)}}; }

const kernels::Matrix& WeightStore::need_matrix(uint32_t constant) {
  const auto [place, added] = entries_.try_emplace({constant, false});
  Entry& entry = place->second;
  if (!added) return entry.matrix;

  const kit::Constant& source = model_.constants[constant];
  const Format format = find_format(source.encoding).value();
  const kernels::Layout layout = kernels::layout_of(format);
  const auto rows = static_cast<int>(source.dimensions.size() == 3 ? source.dimensions[1] : source.rows());
  const auto columns = static_cast<int>(source.width());
  entry.constant = constant;
  entry.matrix = {0, 0, format, rows, columns, kernels::divide_up(columns, layout.columns()), 1};
  entry.source_row_bytes = kit::find_encoding(source.encoding)->row_bytes(columns);
  entry.target_row_bytes = static_cast<size_t>(entry.matrix.chunks) * layout.tile_bytes() / kernels::tile_rows;
  entry.run_rows = rows == entry.matrix.padded_rows() ? source.rows() : rows;
  entry.offset = arena_.take(entry.target_row_bytes * entry.matrix.padded_rows() * (source.rows() / rows));
  if (layout.levels == kernels::Levels::codebook && !codebook_) {
    codebook_ = arena_.take(kit::iq3_s_codebook().size() * sizeof(uint32_t));
  }
  if (layout.tiled()) entry.repack = kernels_.need(module_for("repack.cu", format), "repack");
  return entry.matrix;
}

void WeightStore::need_floats(uint32_t constant) {
  const auto [place, added] = entries_.try_emplace({constant, true});
  if (!added) return;
  const kit::Constant& source = model_.constants[constant];
  const size_t row_bytes = source.width() * sizeof(float);
  place->second = {constant, true, arena_.take(row_bytes * source.rows()), row_bytes, row_bytes, source.rows()};
}

struct WeightStore::Slice {
  const Entry* entry;
  kit::RowRange rows;
  size_t target_row;
  Address largest_scale;

  size_t bytes() const { return rows.count * entry->target_row_bytes; }
};

// One thread's way from the host's rows to the device.
class WeightStore::Uploader {
 public:
  Uploader(const Driver& driver, kit::Weights& weights, size_t most_bytes)
      : driver_(driver),
        weights_(weights),
        stream_(make_stream(driver)),
        staging_(allocate(driver, most_bytes, "repacking")) {
    host_.at_least(driver, most_bytes);
  }

  void upload(const Slice& slice) {
    const Entry& entry = *slice.entry;
    const size_t stride = entry.repack != nullptr ? entry.source_row_bytes : entry.target_row_bytes;
    gather(slice, stride);
    const Address target = entry.repack != nullptr ? staging_.get() : entry.matrix.data + slice.target_row * stride;
    check(driver_.copy_to_device(target, host_.data(), slice.rows.count * stride, stream_.get()), "uploading weights");
    if (entry.repack != nullptr) {
      const auto rows = static_cast<int>(slice.rows.count);
      const size_t tiles = static_cast<size_t>(kernels::divide_up(rows, kernels::tile_rows)) * entry.matrix.chunks;
      Launcher(driver_, stream_.get())(
          entry.repack, {.x = tiles, .threads = kernels::warp_size},
          kernels::RepackParameters{entry.matrix, staging_.get(), slice.largest_scale,
                                    static_cast<int>(slice.target_row), rows, static_cast<int>(stride)});
    }
    check(driver_.wait_for_stream(stream_.get()), "uploading weights");
  }

 private:
  void gather(const Slice& slice, size_t stride) {
    const kit::HeldRows held(weights_, slice.rows, slice.entry->as_f32);
    const size_t row_bytes = slice.entry->source_row_bytes;
    for (size_t row = 0; row < slice.rows.count; ++row) {
      std::memcpy(host_.data() + row * stride, held.data() + row * row_bytes, row_bytes);
      std::memset(host_.data() + row * stride + row_bytes, 0, stride - row_bytes);
    }
  }

  const Driver& driver_;
  kit::Weights& weights_;
  Stream stream_;
  DeviceMemory staging_;
  HostMemory host_;
};

std::vector<WeightStore::Slice> WeightStore::slices(Address largest_scales) const {
  std::vector<Slice> all;
  for (const auto& [key, entry] : entries_) {
    const size_t rows = model_.constants[entry.constant].rows();
    const size_t step =
        std::max<size_t>(1, slice_bytes / entry.target_row_bytes / kernels::tile_rows) * kernels::tile_rows;
    for (size_t run = 0; run * entry.run_rows < rows; ++run) {
      for (size_t first = 0; first < entry.run_rows; first += step) {
        all.push_back({&entry,
                       {entry.constant, run * entry.run_rows + first, std::min(step, entry.run_rows - first)},
                       run * entry.matrix.padded_rows() + first,
                       largest_scales});
      }
    }
    largest_scales += sizeof(float);
  }
  return all;
}

void WeightStore::upload_codebook(const Driver& driver, StreamHandle stream) const {
  std::vector<uint8_t> bytes;
  for (const uint32_t point : kit::iq3_s_codebook()) {
    for (uint32_t digit = 0; digit < 4; ++digit) bytes.push_back(17 + 2 * (point >> 3 * digit & 7U));
  }
  check(driver.copy_to_device(memory_.get() + *codebook_, bytes.data(), bytes.size(), stream), "uploading weights");
  check(driver.wait_for_stream(stream), "uploading weights");
}

void WeightStore::upload(const Gpu& gpu, const kit::Host& host, kit::Weights& weights) {
  if (entries_.empty()) return;
  const Driver& driver = gpu.driver();
  const Stream stream = make_stream(driver);
  std::vector<float> largest(entries_.size());
  const DeviceMemory largest_scales = allocate(driver, largest.size() * sizeof(float), "repacking");
  memory_ = allocate(driver, bytes(), "the weights");
  check(driver.fill(memory_.get(), 0, bytes(), stream.get()), "clearing memory");
  check(driver.fill(largest_scales.get(), 0, largest.size() * sizeof(float), stream.get()), "clearing memory");
  check(driver.wait_for_stream(stream.get()), "clearing memory");
  if (codebook_) upload_codebook(driver, stream.get());
  for (auto& [key, entry] : entries_) {
    entry.matrix.data = memory_.get() + entry.offset;
    entry.matrix.codebook = memory_.get() + codebook_.value_or(0);
  }

  const std::vector<Slice> work = slices(largest_scales.get());
  size_t total = 0;
  size_t most = 0;
  for (const Slice& slice : work) {
    total += slice.bytes();
    most = std::max(most, slice.bytes());
  }
  std::mutex progress;
  size_t done = 0;
  const size_t allowed = host.threads() > 0 ? host.threads() : upload_threads;
  platform::for_each_in_parallel(work.size(), std::min({allowed, upload_threads, total / (4 * slice_bytes) + 1}), [&] {
    gpu.make_current();
    return [&, uploader = Uploader(driver, weights, most)](size_t i) mutable {
      uploader.upload(work[i]);
      const std::lock_guard lock(progress);
      host.progress("loading weights", done += work[i].bytes(), total);
    };
  });

  check(driver.copy_to_host(largest.data(), largest_scales.get(), largest.size() * sizeof(float), stream.get()),
        "repacking weights");
  check(driver.wait_for_stream(stream.get()), "repacking weights");
  size_t index = 0;
  for (auto& [key, entry] : entries_) entry.matrix.gain = gain_for(largest[index++]);
}

}  // namespace engine::cuda
