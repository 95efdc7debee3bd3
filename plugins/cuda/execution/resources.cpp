#include "plugins/cuda/execution/resources.hpp"

#include <bit>
#include <string>

namespace engine::cuda {

DeviceMemory allocate(const Driver& driver, size_t bytes, const char* purpose) {
  Address address = 0;
  if (bytes > 0) {
    const std::string doing = "allocating " + std::to_string((bytes >> 20) + 1) + " MiB for " + purpose;
    check(driver.allocate(&address, bytes), doing.c_str());
  }
  return {address, driver.free};
}

Stream make_stream(const Driver& driver) {
  StreamHandle stream = nullptr;
  check(driver.create_stream(&stream, stream_non_blocking), "creating a stream");
  return {stream, driver.destroy_stream};
}

Event make_event(const Driver& driver) {
  EventHandle event = nullptr;
  check(driver.create_event(&event, event_disable_timing), "creating an event");
  return {event, driver.destroy_event};
}

Graph capture(const Driver& driver, StreamHandle stream, const std::function<void()>& enqueue) {
  check(driver.begin_capture(stream, capture_thread_local), "starting a graph");
  GraphHandle recorded = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (driver.end_capture(stream, &recorded) == 0) driver.destroy_graph(recorded);
    throw;
  }
  check(driver.end_capture(stream, &recorded), "recording a graph");
  const Owned<GraphHandle> recording(recorded, driver.destroy_graph);
  GraphExecHandle graph = nullptr;
  check(driver.instantiate_graph(&graph, recorded, 0), "building a graph");
  return {graph, driver.destroy_graph_exec};
}

std::byte* HostMemory::at_least(const Driver& driver, size_t bytes) {
  if (bytes > bytes_) {
    const size_t rounded = std::bit_ceil(bytes);  // page-locking is slow, so growth should be rare
    void* memory = nullptr;
    check(driver.allocate_host(&memory, rounded, host_alloc_device_map), "allocating page-locked host memory");
    memory_ = {memory, driver.free_host};
    bytes_ = rounded;
  }
  return data();
}

Address HostMemory::device_address(const Driver& driver) const {
  Address address = 0;
  check(driver.map_host(&address, memory_.get(), 0), "mapping host memory");
  return address;
}

}  // namespace engine::cuda
