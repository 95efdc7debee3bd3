#include "plugins/vulkan/execution/weight_store.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "platform/parallel.hpp"
#include "plugins/vulkan/driver/commands.hpp"

namespace engine::vulkan {
namespace {

constexpr uint64_t slice_bytes = uint64_t{4} << 20;
constexpr uint64_t most_threads = 16;  // one repacks about 1 GB a second, so these fill the bus

}  // namespace

uint64_t stored_bytes(const kit::Constant& constant, bool is_matrix, uint64_t rows) {
  return is_matrix ? find_format(constant.encoding).value().bytes(rows, constant.width()) : 4 * rows * constant.width();
}

WeightStore::WeightStore(const kit::Model& model, const Target& target) : model_(model), heap_(target) {
  for (const kit::Program& program : model.programs) {
    const auto need = [&](kit::ValueId id, bool is_matrix) {
      const Key key{id == kit::none ? kit::none : program.values[id].constant, is_matrix};
      if (key.constant == kit::none || extents_.contains(key)) return;
      const kit::Constant& constant = model.constants[key.constant];
      extents_[key] = heap_.take(stored_bytes(constant, is_matrix, constant.rows()));
    };
    for (const kit::Node& node : program.nodes) {
      for (size_t i = 0; i < node.inputs.size(); ++i) need(node.inputs[i], node.reads_matrix(i));
    }
    for (const kit::ValueId output : program.outputs) need(output, false);
  }
}

Matrix WeightStore::matrix(uint32_t constant) const {
  const kit::Constant& shape = model_.constants[constant];
  return {heap_.address(extents_.at({constant, true})), find_format(shape.encoding).value(),
          static_cast<uint32_t>(shape.rows()), static_cast<uint32_t>(shape.width())};
}

struct WeightStore::Slice {
  const kit::Constant* constant;
  bool is_matrix;
  kit::RowRange rows;
  VkBuffer buffer;
  uint64_t offset;
  uint64_t bytes;
};

// One thread's way from the host's rows to the device.
class WeightStore::Uploader {
 public:
  Uploader(const Device& device, uint64_t most_bytes)
      : device_(device), staging_(device, most_bytes, Place::host, "uploading weights"), commands_(device) {}

  void upload(const Slice& slice, kit::Weights& weights) {
    const kit::HeldRows held(weights, slice.rows, !slice.is_matrix);
    if (slice.is_matrix) {
      std::memset(staging_.data(), 0, slice.bytes);
      repack(*slice.constant, slice.rows, held.data(), staging_.data());
    } else {
      std::memcpy(staging_.data(), held.data(), slice.bytes);
    }
    commands_.restart();
    const VkBufferCopy region{0, slice.offset, slice.bytes};
    device_.calls().vkCmdCopyBuffer(commands_.current(), staging_.handle(), slice.buffer, 1, &region);
    commands_.barrier(VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    commands_.finish();
    commands_.submit();
    commands_.wait("uploading weights");
  }

 private:
  const Device& device_;
  Buffer staging_;
  Commands commands_;
};

std::vector<WeightStore::Slice> WeightStore::slices() const {
  std::vector<Slice> all;
  for (const auto& [key, extent] : extents_) {
    const kit::Constant& constant = model_.constants[key.constant];
    const auto bytes_of = [&constant, is_matrix = key.is_matrix](uint64_t rows) {
      return stored_bytes(constant, is_matrix, rows);
    };
    const uint64_t step = tile_rows * divide_up(slice_bytes, bytes_of(tile_rows));
    for (uint64_t first = 0; first < constant.rows(); first += step) {
      const uint64_t count = std::min<uint64_t>(step, constant.rows() - first);
      all.push_back({&constant, key.is_matrix, kit::RowRange{key.constant, first, count}, heap_.buffer(extent).handle(),
                     extent.offset + bytes_of(first), bytes_of(first + count) - bytes_of(first)});
    }
  }
  return all;
}

void WeightStore::upload(const Device& device, const kit::Host& host, kit::Weights& weights) {
  if (extents_.empty()) return;
  heap_.allocate(device, "the weights");
  const std::vector<Slice> work = slices();
  uint64_t total = 0;
  for (const Slice& slice : work) total += slice.bytes;

  std::mutex progress;
  uint64_t done = 0;
  const uint64_t most_bytes = std::ranges::max(work, {}, &Slice::bytes).bytes;
  const uint64_t allowed = host.threads() > 0 ? host.threads() : most_threads;
  platform::for_each_in_parallel(work.size(), std::min({allowed, most_threads, total / (4 * slice_bytes) + 1}), [&] {
    return [&, uploader = Uploader(device, most_bytes)](size_t i) mutable {
      uploader.upload(work[i], weights);
      const std::lock_guard lock(progress);
      host.progress("loading weights", done += work[i].bytes, total);
    };
  });
}

}  // namespace engine::vulkan
