// A plugin that takes the one op that its option names, through the reference, and declines the rest.
#include <engine/kit/plugin.hpp>
#include <engine/kit/reference.hpp>

namespace {

using namespace engine::kit;

class OneOpBackend : public ReferenceBackend {
 public:
  explicit OneOpBackend(const Options& options)
      : op_(options.count("op") != 0 ? options.at("op") : "all"), wrong_(options.count("wrong") != 0) {}

  Verdict supports(const Model& model, const Program& program, const Node& node) override {
    if (op_ == "all") return ReferenceBackend::supports(model, program, node);
    return name_of(node.op) == op_ ? Verdict{Support::native} : Verdict{Support::no, "it has only " + op_};
  }

  bool run(const Call& call) override {
    if (!wrong_) return false;
    run_reference(call);
    if (call.output.rows > 0) call.output.floats()[0] += 1000;
    return true;
  }

 private:
  std::string op_;
  bool wrong_;
};

Plugin describe() {
  return {"1",
          {{"op", "The op to take"}, {"wrong", "Spoil its results"}},
          [](const Host&, const Options&, Findings& findings) {
            findings.devices.push_back({.kind = DeviceKind::discrete_gpu, .name = "One op"});
          },
          [](const Host&, const Options& options, uint32_t) -> std::unique_ptr<Backend> {
            return std::make_unique<OneOpBackend>(options);
          }};
}

}  // namespace

ENGINE_EXPORT_PLUGIN(describe)
