#include "engine/gpu/runner.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/gpu/ceilings.h"
#include "engine/gpu/memory_order.h"
#include "engine/gpu/tuner.h"

namespace wg {

Tensor Runner::read(const ProgramTensor& tensor) {
  if (tensor.kind <= TensorKind::Weight) return program_.given.at(tensor.value);
  const Shape& shape = tensor.value == kNoValue ? tensor.stored.shape : program_.plan.graph[tensor.value].shape;
  return in_model_order(tensor_from_bytes(tensor.stored.dtype, shape, read_range(tensor.range)), tensor.stored.moved);
}

std::vector<Tensor> Runner::outputs() {
  std::vector<Tensor> tensors;
  for (const ValueId id : program_.plan.graph.outputs) {
    const Value& value = program_.plan.graph[id];
    if (value.is<Constant>()) {
      tensors.push_back(value.as<Constant>()->tensor);
    } else {
      tensors.push_back(value.is<Input>() ? program_.given.at(id)
                                          : convert(read(program_.tensors[program_.tensor_of.at(id)]), value.dtype));
    }
  }
  return tensors;
}

void require_memory(const Program& program, const DeviceInfo& info) {
  int64_t total = 0;
  for (const ProgramBuffer& buffer : program.buffers) total += buffer.size;
  if (total <= info.memory_bytes) return;
  const ProgramTensor& largest =
      *std::ranges::max_element(program.tensors, {}, [](const ProgramTensor& tensor) { return tensor.range.size; });
  throw bad_input("the model is too big for {}: it needs {} and the device has {}. Its largest tensor is '{}', of {}",
                  info.name, format_bytes(total), format_bytes(info.memory_bytes), largest.stored.name,
                  format_bytes(largest.range.size));
}

std::unique_ptr<Runner> make_runner(const Graph& graph, const TensorMap& inputs, const PlanOptions& options,
                                    const DeviceInfo& info, const Progress& progress, const ProgramEdit& edit,
                                    const TuneOptions& tuning) {
  std::vector<Tensor> ordered;
  ordered.reserve(graph.inputs.size());
  for (const ValueId id : graph.inputs) ordered.push_back(inputs.at(id));
  if (info.api == "cpu")
    return make_reference_runner(make_program(graph, ordered, options, std::nullopt, progress), info);
  const std::shared_ptr<Device> device = open_device(info);
  Program program = make_program(graph, ordered, options, device->target(), progress);
  require_memory(program, info);
  const auto measure_idle_gpu = [&] {
    try {
      if (info.kind != "software") device_ceilings(info);
    } catch (const Error&) {  // whatever needs them tries again, and tells
    }
  };
  tune(
      program, *device, [&] { return open_device(info); }, tuning, progress, {}, measure_idle_gpu);
  if (edit) edit(program);
  return make_gpu_runner(std::move(program), device, progress);
}

std::vector<Probe> probe_everything(const Program& program) {
  std::vector<Probe> probes;
  std::vector<bool> seen(program.tensors.size());
  for (int step = 0; step < std::ssize(program.passes); ++step) {
    const ProgramPass& pass = program.passes[step];
    for (const bool after : {false, true}) {
      for (size_t slot = 0; slot < pass.tensors.size(); ++slot) {
        const int tensor = pass.tensors[slot];
        if (pass.source.slots[slot].writes != after || (!after && seen[tensor])) continue;
        seen[tensor] = true;
        probes.push_back({step, after, tensor});
      }
    }
  }
  return probes;
}

}  // namespace wg
