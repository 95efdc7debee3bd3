// GPUs with as little memory as the option says. They compute with the references, so a model gives the same bits on
// one as on several, and they refuse what does not fit beside the other models of the process.
#include <engine/kit/plugin.hpp>
#include <engine/kit/reference.hpp>
#include <numeric>
#include <sstream>

namespace {

using namespace engine::kit;

std::vector<uint64_t> memories(const Options& options) {
  std::istringstream words(options.count("memory") != 0 ? options.at("memory") : "1000000000");
  std::vector<uint64_t> sizes;
  for (uint64_t size = 0; words >> size;) sizes.push_back(size);
  return sizes;
}

struct Card {
  uint64_t size = 0;
  uint64_t used = 0;
};

class CountingExecutor : public Executor {
 public:
  CountingExecutor(std::unique_ptr<Executor> inner, Plan plan, Card& card)
      : inner_(std::move(inner)), plan_(std::move(plan)), card_(card) {}
  ~CountingExecutor() override { card_.used -= held_; }

  void reserve_state(const StateSize& size) override {
    const uint64_t bytes = std::inner_product(size.pages.begin(), size.pages.end(), plan_.page_bytes.begin(),
                                              plan_.weight_bytes + plan_.scratch_bytes + plan_.slot_bytes * size.slots);
    card_.used += bytes - std::exchange(held_, bytes);
    if (card_.used > card_.size) throw Error(ENGINE_REASON_OUT_OF_MEMORY, "the small GPU is full");
    inner_->reserve_state(size);
  }
  void submit(const Step& step) override { inner_->submit(step); }
  std::vector<Sample> wait(Span<const Span<std::byte>> outputs) override { return inner_->wait(outputs); }
  bool can_sample(const SamplingRow& row) const override { return inner_->can_sample(row); }

 private:
  std::unique_ptr<Executor> inner_;
  Plan plan_;
  Card& card_;
  uint64_t held_ = 0;
};

class SmallGpu : public ReferenceBackend {
 public:
  SmallGpu(const Host& host, Card& card) : host_(host), card_(card) {}

  Verdict supports(const Model&, const Program&, const Node&) override { return {Support::native}; }
  bool samples() const override { return true; }

  std::unique_ptr<Executor> load(const Model& model, const Limits& limits, Weights& weights) override {
    host_.debug("uploading");
    return std::make_unique<CountingExecutor>(ReferenceBackend::load(model, limits, weights), plan(model, limits),
                                              card_);
  }

 private:
  Host host_;
  Card& card_;
};

Plugin describe() {
  return {
      "1",
      {{"memory", "The bytes of each device, separated by spaces"},
       {"pages", "The page sizes on offer"},
       {"taken", "Bytes that another program takes once the device has been probed"},
       {"step", "The tokens of the step that it prefers"}},
      [](const Host&, const Options& options, Findings& findings) {
        for (const uint64_t size : memories(options)) {
          findings.devices.push_back(
              {.kind = DeviceKind::discrete_gpu,
               .name = "Small GPU",
               .total_bytes = size,
               .free_bytes = size,
               .page_sizes = options.count("pages") != 0 ? static_cast<uint32_t>(std::stoul(options.at("pages"))) : 0,
               .step_tokens = options.count("step") != 0 ? static_cast<uint32_t>(std::stoul(options.at("step"))) : 24});
        }
      },
      [](const Host& host, const Options& options, uint32_t device) -> std::unique_ptr<Backend> {
        static std::map<uint32_t, Card> cards;
        cards[device].size = memories(options).at(device);
        if (options.count("taken") != 0) cards[device].size -= std::stoull(options.at("taken"));
        return std::make_unique<SmallGpu>(host, cards[device]);
      }};
}

}  // namespace

ENGINE_EXPORT_PLUGIN(describe)
