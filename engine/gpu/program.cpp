#include "engine/gpu/program.h"

#include <algorithm>
#include <array>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/plan/layout.h"
#include "engine/plan/memory.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

GroupSource reference_source(const Group& group) {
  KernelSource kernel{.name = group.kind, .workgroup_size = 1};
  for (const ValueId input : group.inputs) kernel.slots.push_back({Role::Input, input});
  kernel.slots.push_back({Role::Output, group.output, false, true});
  return {{{kernel, 1}}};
}

int add_tensor(Program& program, ValueId value, TensorKind kind, Stored stored) {
  const BufferRange range{.size = size_in_bytes(stored.dtype, element_count(stored.shape))};
  program.tensors.push_back({value, kind, std::move(stored), range, static_cast<int>(program.passes.size())});
  return static_cast<int>(program.tensors.size()) - 1;
}

int tensor_for(Program& program, ValueId id) {
  const auto [entry, is_new] = program.tensor_of.try_emplace(id);
  if (is_new) {
    const Value& value = program.plan.graph[id];
    const TensorKind kind =
        value.is<Input>() ? TensorKind::Input : (value.is<Constant>() ? TensorKind::Weight : TensorKind::Activation);
    entry->second = add_tensor(program, id, kind, program.plan.stored.at(id));
    if (value.is<Constant>()) program.given[id] = value.as<Constant>()->tensor;
  }
  return entry->second;
}

void add_passes(Program& program, int group_index, GroupSource source, const Limits& limits) {
  const Group& group = program.plan.groups[group_index];
  // A group's tensors all outlast it, so that the checks can run it again and read its inputs afterwards.
  const int last_step = static_cast<int>(program.passes.size() + source.passes.size()) - 1;
  int stats = -1;
  if (!source.stats_shape.empty())
    stats = add_tensor(program, kNoValue, TensorKind::Stats, {group.name + "#stats", DType::F32, source.stats_shape});
  for (size_t index = 0; index < source.passes.size(); ++index) {
    PassSource& from = source.passes[index];
    ProgramPass pass{.group = group_index,
                     .name = source.passes.size() == 1 ? group.name : fmt::format("{} pass {}", group.name, index + 1),
                     .source = std::move(from.kernel)};
    pass.set_grid(from.workgroups, limits);
    int64_t bindings = 0;
    for (const Slot& slot : pass.source.slots) {
      pass.tensors.push_back(slot.value == kNoValue ? stats : tensor_for(program, slot.value));
      program.tensors[pass.tensors.back()].last_step = last_step;
      bindings += slot.pages;
    }
    if (bindings > limits.bindings) {
      throw bad_input("the model is too big for the device: '{}' needs {} bindings of {}, and there are {}", group.name,
                      bindings, format_bytes(limits.page_bytes), limits.bindings);
    }
    program.passes.push_back(std::move(pass));
  }
}

// A guard is bound with its tensor, so it ends where the tensor's last page does.
void add_guards(Program& program, const Limits& limits) {
  constexpr int64_t kGuardBytes = 4096;
  for (ProgramTensor& tensor : program.tensors) {
    if (tensor.kind > TensorKind::Weight)
      tensor.guard_bytes = std::min(kGuardBytes, round_up(tensor.range.size, limits.page_bytes) - tensor.range.size);
  }
}

// Inputs and weights are read by every run, so only what the passes write is ever overlaid.
void place_tensors(Program& program, const Limits& limits) {
  const int last_step = static_cast<int>(program.passes.size()) - 1;
  std::map<std::string, std::vector<ProgramTensor*>> pools;
  for (ProgramTensor& tensor : program.tensors) {
    if (tensor.kind <= TensorKind::Weight) tensor.first_step = 0;
    if (tensor.kind <= TensorKind::Weight || tensor.kind == TensorKind::Output) tensor.last_step = last_step;
    pools[tensor.kind <= TensorKind::Weight ? fmt::format("{}s", name_of(tensor.kind)) : "activations"].push_back(
        &tensor);
  }
  for (const auto& [name, tensors] : pools) {
    std::vector<Block> blocks;
    for (const ProgramTensor* tensor : tensors)
      blocks.push_back({tensor->range.size + tensor->guard_bytes, tensor->first_step, tensor->last_step});
    const std::vector<int64_t> sizes = place_blocks(blocks, limits.buffer_bytes);
    for (size_t i = 0; i < blocks.size(); ++i) {
      tensors[i]->range.buffer = static_cast<int>(program.buffers.size()) + blocks[i].buffer;
      tensors[i]->range.offset = blocks[i].offset;
    }
    for (size_t i = 0; i < sizes.size(); ++i)
      program.buffers.push_back({sizes.size() == 1 ? name : fmt::format("{} {}", name, i + 1), sizes[i]});
  }
}

}  // namespace

std::string_view name_of(TensorKind kind) {
  constexpr std::array kNames{"input", "weight", "activation", "output", "stats"};
  return kNames.at(static_cast<size_t>(kind));
}

void ProgramPass::set_grid(int64_t workgroups, const Limits& limits) {
  grid_y = divide_up(workgroups, limits.grid_width);
  grid_x = divide_up(workgroups, grid_y);
}

Program make_program(const Graph& graph, const std::vector<Tensor>& inputs, const PlanOptions& options,
                     const std::optional<Target>& target, const Progress& progress) {
  const Limits limits = target ? target->limits : Limits{.bindings = Limits::kNone};
  Program program{make_plan(graph, options, limits, progress), limits};
  Plan& plan = program.plan;
  if (target && target->has_bf16_units) plan.unit_dtypes.push_back(DType::BF16);
  if (target && target->matrix_units == MatrixUnits::Warpgroup && options.allows_tf32)
    plan.unit_dtypes.push_back(DType::F32);
  if (target) choose_layouts(plan, limits, target->matrix_units != MatrixUnits::None);
  for (size_t i = 0; i < inputs.size(); ++i) program.given[plan.graph.inputs[i]] = inputs[i];
  for (int index = 0; index < std::ssize(plan.groups); ++index) {
    progress("Generating kernels", index, std::ssize(plan.groups));
    const Group& group = plan.groups[index];
    if (!target && options.activations == DType::F32)
      plan.stored.at(group.output).dtype = reference_dtype(plan.graph[group.output].dtype);
    add_passes(program, index, target ? generate(plan, group, *target) : reference_source(group), limits);
  }
  for (const ValueId id : plan.graph.outputs) {
    if (!plan.graph[id].inputs.empty()) program.tensors[program.tensor_of.at(id)].kind = TensorKind::Output;
  }
  if (options.guards) add_guards(program, limits);
  place_tensors(program, limits);
  return program;
}

}  // namespace wg
