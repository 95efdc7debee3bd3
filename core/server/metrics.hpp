#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/chat/worker.hpp"

namespace engine::server {

/// What the server counts beside what its models do. Thread-safe.
class Metrics {
 public:
  struct Model {
    std::string name;
    chat::Worker::Statistics statistics;
  };

  /// The route is one of a fixed few.
  void count_response(std::string_view route, unsigned status);
  void time_first_token(const std::string& model, double seconds);

  /// In Prometheus's text format.
  std::string report(const std::vector<Model>& models) const;

 private:
  static constexpr std::array bucket_seconds = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0};

  struct Histogram {
    std::array<uint64_t, bucket_seconds.size()> buckets = {};
    uint64_t count = 0;
    double sum = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, unsigned>, uint64_t> responses_;
  std::map<std::string, Histogram> first_tokens_;
};

}  // namespace engine::server
