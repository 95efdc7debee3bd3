// A plugin whose model says what a test tells it to. The file FOLDER/script, read at each step, has a manner and then
// tokens. A sequence that ends with a beginning of them gets the next one; any other gets the first. A prompt is
// written to FOLDER/prompt. Sequences are read back from their pages, as a real model's are.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <deque>
#include <engine/kit/plugin.hpp>
#include <engine/kit/reference.hpp>
#include <fstream>
#include <iterator>
#include <thread>
#include <utility>

namespace {

using namespace engine::kit;
using Tokens = std::vector<int32_t>;

size_t place_in(const Tokens& script, const Tokens& sequence) {
  size_t size = std::min(script.size() - 1, sequence.size());
  while (!std::equal(sequence.end() - static_cast<ptrdiff_t>(size), sequence.end(), script.begin())) --size;
  return size;
}

class ScriptedExecutor : public Executor {
 public:
  ScriptedExecutor(std::string folder, uint32_t page_size) : folder_(std::move(folder)), page_size_(page_size) {}

  void reserve_state(const StateSize& size) override { pages_.assign(size.pages.at(0), Tokens(page_size_)); }

  void submit(const Step& step) override {
    for (const Copy& copy : step.copies) pages_[copy.destination] = pages_[copy.source];
    std::vector<Tokens>& wanted = flights_.emplace_back();
    uint32_t row = 0;
    for (const Sequence& sequence : step.sequences) {
      const auto at = [&](uint32_t index) -> int32_t& {
        return pages_[sequence.page_tables[0][index / page_size_]][index % page_size_];
      };
      for (uint32_t index = sequence.past; index < sequence.past + sequence.tokens; ++index, ++row) {
        std::memcpy(&at(index), &step.inputs[0][row * sizeof(int32_t)], sizeof(int32_t));
        if (std::count(step.wanted.begin(), step.wanted.end(), row) == 0) continue;
        Tokens& tokens = wanted.emplace_back(index + 1);
        for (uint32_t earlier = 0; earlier <= index; ++earlier) tokens[earlier] = at(earlier);
      }
    }
  }

  std::vector<Sample> wait(Span<const Span<std::byte>> outputs) override {
    const std::vector<Tokens> wanted = std::move(flights_.front());
    flights_.pop_front();
    std::ifstream file(folder_ + "/script");
    std::string manner;
    file >> manner;
    const Tokens script{std::istream_iterator<int32_t>(file), std::istream_iterator<int32_t>()};
    if (manner == "lost") throw Error(ENGINE_REASON_DEVICE_LOST, "the scripted device fell off the bus");
    if (manner == "slowly") std::this_thread::sleep_for(std::chrono::milliseconds(10));

    auto* logits = reinterpret_cast<float*>(outputs[0].data());
    const size_t count = outputs[0].size() / sizeof(float);
    std::fill_n(logits, count, manner == "not_finite" ? NAN : 0.0F);
    for (size_t row = 0; row < wanted.size() && !script.empty(); ++row) {
      float* own = logits + row * (count / wanted.size());
      const size_t place = place_in(script, wanted[row]);
      own[script.back()] = 10;  // so that a model that a mask has led astray ends when it may
      own[script[place]] = 40;
      // Each step of a lone request adds one token, so any other length is that of a new prompt.
      const bool goes_on = std::exchange(last_length_, wanted[row].size()) + 1 == wanted[row].size() && place > 0;
      if (goes_on || script.size() == 1 || wanted.size() > 1) continue;
      std::ofstream prompt(folder_ + "/prompt");
      std::copy(wanted[row].begin(), wanted[row].end(), std::ostream_iterator<int32_t>(prompt, " "));
    }
    return {};
  }

 private:
  std::string folder_;
  uint32_t page_size_;
  size_t last_length_ = 0;
  std::vector<Tokens> pages_;
  std::deque<std::vector<Tokens>> flights_;
};

class ScriptedBackend : public ReferenceBackend {
 public:
  explicit ScriptedBackend(std::string folder) : folder_(std::move(folder)) {}

  std::unique_ptr<Executor> load(const Model& /*model*/, const Limits& limits, Weights& /*weights*/) override {
    return std::make_unique<ScriptedExecutor>(folder_, limits.page_size);
  }

 private:
  std::string folder_;
};

Plugin describe() {
  return {"1",
          {{"folder", "Where the script is"}},
          [](const Host&, const Options&, Findings& findings) {
            findings.devices.push_back({.kind = DeviceKind::software,
                                        .name = "A script",
                                        .total_bytes = uint64_t{1} << 30,
                                        .free_bytes = uint64_t{1} << 30});
          },
          [](const Host&, const Options& options, uint32_t) -> std::unique_ptr<Backend> {
            return std::make_unique<ScriptedBackend>(options.at("folder"));
          }};
}

}  // namespace

ENGINE_EXPORT_PLUGIN(describe)
