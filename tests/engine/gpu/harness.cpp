#include "tests/engine/gpu/harness.h"

#include <cstdlib>

#include "engine/base/error.h"
#include "engine/reference/reference.h"

namespace wg {

INSTANTIATE_TEST_SUITE_P(Gpu, OnDevice, testing::Values("vulkan", "cuda"), [](const auto& api) { return api.param; });

void OnDevice::SetUp() {
  setenv("WARPGLASS_VALIDATE", "1", 0);
  for (const auto& [api, reason] : list_devices().unavailable) {
    if (api == GetParam()) GTEST_SKIP() << "needs a " << api << " device: " << reason;
  }
  device = open_device(choose_device(GetParam()));
  target = device->target();
}

ValueId OnDevice::input(Tensor tensor) {
  const ValueId id = b.input(fmt::format("input{}", inputs.size()), tensor.dtype, tensor.shape);
  inputs.push_back(std::move(tensor));
  return id;
}

ValueId OnDevice::random(const Shape& shape) {
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = static_cast<double>(generator()) * 0x1p-31 - 1;
  return input(tensor_from_reals(DType::F32, shape, values));
}

ValueId OnDevice::random_integers(const Shape& shape, int64_t low, int64_t high, DType dtype) {
  std::vector<int64_t> values(element_count(shape));
  for (int64_t& value : values) value = low + static_cast<int64_t>(generator() % (high - low + 1));
  return input(tensor_from_integers(dtype, shape, values));
}

std::unique_ptr<Runner> OnDevice::load(const std::vector<ValueId>& outputs) {
  graph.outputs = outputs;
  Program program = make_program(graph, inputs, options, target);
  for (ProgramPass& pass : program.passes) {
    const Group& group = program.plan.groups[pass.group];
    if (loaded_variant == 0 || loaded_variant >= variants_of(program.plan, group, target).size()) continue;
    const PassSource source = generate(program.plan, group, target, loaded_variant).passes.at(0);
    pass.source = source.kernel;
    pass.set_grid(source.workgroups, program.limits);
    for (size_t slot = 0; slot < pass.tensors.size(); ++slot)
      pass.tensors[slot] = program.tensor_of.at(pass.source.slots.at(slot).value);
  }
  return make_gpu_runner(std::move(program), device);
}

Program OnDevice::expect_agreement(const std::vector<ValueId>& outputs, double tolerance) {
  const std::unique_ptr<Runner> runner = load(outputs);
  const Program& program = runner->program();
  std::vector<Probe> probes = probe_everything(program);
  for (Probe& probe : probes) probe.wants_bytes = probe.after;
  std::map<int, std::vector<std::byte>> written;
  runner->observe(probes, {[&](size_t probe, const TensorStats&) {
                             if (probes[probe].after) written[probes[probe].tensor].clear();
                           },
                           [&](size_t probe, ByteSpan piece) {
                             auto& bytes = written[probes[probe].tensor];
                             bytes.insert(bytes.end(), piece.begin(), piece.end());
                           }});
  for (auto& [index, bytes] : written) {
    const ProgramTensor& tensor = program.tensors[index];
    if (tensor.value == kNoValue) continue;
    const Tensor actual = tensor_from_bytes(tensor.stored.dtype, tensor.stored.shape, std::move(bytes));
    const Tensor expected = evaluate(program.plan.definition, program.given, {tensor.value})[0];
    EXPECT_LE(relative_l2_error(actual, expected), is_float(actual.dtype) ? tolerance : 0)
        << tensor.stored.name << " of\n"
        << print(program.plan.definition);
  }

  // The outputs are also held against the graph as it was before any rewrite.
  TensorMap known;
  for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
  const std::vector<Tensor> expected = evaluate(graph, known, outputs);
  runner->run(false);
  const std::vector<Tensor> actual = runner->outputs();
  for (size_t i = 0; i < outputs.size(); ++i)
    EXPECT_LE(relative_l2_error(actual[i], expected[i]), tolerance) << "output " << i;
  return program;
}

}  // namespace wg
