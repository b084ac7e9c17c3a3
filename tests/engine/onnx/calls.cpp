#include "tests/engine/onnx/calls.h"

#include <fmt/core.h>

#include "engine/gpu/runner.h"
#include "engine/onnx/import.h"
#include "tests/support/temp_dir.h"

namespace wg {

INSTANTIATE_TEST_SUITE_P(Gpu, OperatorCalls, testing::Values("cpu", "vulkan", "cuda"),
                         [](const auto& api) { return api.param; });

void OperatorCalls::SetUp() {
  setenv("WARPGLASS_VALIDATE", "1", 0);
  for (const auto& [api, reason] : list_devices().unavailable) {
    if (api == GetParam()) GTEST_SKIP() << "needs a " << api << " device: " << reason;
  }
}

std::vector<Tensor> run_calls(const std::vector<OperatorCall>& calls, const std::string& device, int64_t opset) {
  const TempDir dir;
  ModelWriter writer(opset);
  ImportOptions options;
  for (const OperatorCall& call : calls) {
    const std::string name = fmt::format("{}_{}", call.op, &call - calls.data());
    NodeSpec node{.op = call.op, .outputs = {name}, .attributes = call.attributes, .name = name};
    if (const size_t dot = call.op.rfind('.'); dot != std::string::npos) {
      node.domain = call.op.substr(0, dot);
      node.op = call.op.substr(dot + 1);
    }
    for (const std::optional<Tensor>& tensor : call.inputs) {
      const std::string input = tensor ? fmt::format("{}_{}", name, node.inputs.size()) : "";
      if (tensor && node.inputs.size() >= call.first_constant) {
        writer.initializer(input, *tensor);
      } else if (tensor) {
        writer.input(input, tensor->dtype, {tensor->shape.begin(), tensor->shape.end()});
        write_tensor_proto(options.input_files[input] = dir / (input + ".pb"), *tensor);
      }
      node.inputs.push_back(input);
    }
    writer.add(node);
    writer.output(name);
  }
  writer.save(dir / "model.onnx");
  const Model model = import_model(dir / "model.onnx", options);
  const std::unique_ptr<Runner> runner = make_runner(model.graph, model.inputs, {}, choose_device(device));
  runner->run(false);
  return runner->outputs();
}

}  // namespace wg
