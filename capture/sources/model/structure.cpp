#include "capture/sources/model/structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "capture/store/memory_orders.h"
#include "capture/store/module_scopes.h"
#include "engine/graph/decoding.h"
#include "engine/graph/spelling.h"
#include "engine/plan/rewrites.h"

namespace wg::capture {
namespace {

constexpr int64_t kLabelDepths = 3;

// Comments hold the model's names, which may be anything.
bool uses_matrix_units(const KernelSource& source) {
  const std::string code = without_comments(source.text);
  return std::ranges::any_of(std::array{"mma.sync", "wgmma.", "coopMatMulAdd"},
                             [&](const char* word) { return code.find(word) != std::string::npos; });
}

Id write_kernel(Writer& writer, const ProgramPass& pass, const DeviceInfo& device) {
  Kernel kernel{.name = pass.source.name,
                .api = device.api,
                .workgroup = {pass.source.workgroup_size},
                .properties = pass.compiled.properties,
                .entry = device.api == "vulkan" ? "main" : pass.source.name};
  if (uses_matrix_units(pass.source)) kernel.properties.emplace_back("matrix_units", 1);
  if (takes_tf32(pass.source)) kernel.properties.emplace_back("tf32", 1);
  const Id id = writer.add_kernel(kernel);
  if (!pass.source.text.empty()) writer.add_code(id, {device.api == "vulkan" ? "glsl" : device.api, pass.source.text});
  for (const CodeStage& stage : pass.compiled.stages) writer.add_code(id, {stage.name, stage.content, stage.binary});
  return id;
}

// `tensors` are the ids of the program's.
void write_memory_orders(Writer& writer, const Program& program, const std::vector<Id>& tensors) {
  std::set<ValueId> convolved;
  for (const wg::Group& group : program.plan.groups) {
    if (group.anchor != kNoValue && program.plan.graph[group.anchor].is<Conv>())
      convolved.insert(group.inputs.begin(), group.inputs.end());
  }
  for (size_t index = 0; index < tensors.size(); ++index) {
    const ProgramTensor& tensor = program.tensors[index];
    const std::optional<Rows>& moved = tensor.stored.moved;
    if (!moved) continue;
    const bool has_channels = tensor.kind != TensorKind::Weight || convolved.contains(tensor.value);
    writer.add_memory_order(tensors[index],
                            {has_channels ? "channels last" : "transposed", moved->length, moved->inner});
  }
}

// Codes whose scales never reach memory are left as plain numbers.
void write_quantisations(Writer& writer, const Program& program, const std::vector<Id>& tensors) {
  const Graph& graph = program.plan.graph;
  const auto parameter = [&](ValueId id) -> std::optional<Quantisation::Parameter> {
    if (const auto number = uniform_value(graph, id)) return {{.number = *number}};
    while (!program.tensor_of.contains(id) && is_reshape(graph, graph[id])) id = graph[id].inputs[0];
    const auto found = program.tensor_of.find(id);
    if (found == program.tensor_of.end()) return std::nullopt;
    return {{.tensor = tensors[found->second]}};
  };
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Decoding> decoding = decoding_of(graph, id);
    if (!decoding) continue;
    const auto codes = parameter(decoding->codes);
    const auto scales = parameter(decoding->scales);
    const auto zero_points = parameter(decoding->zero_points);
    if (!codes || codes->tensor == 0 || !scales || !zero_points) continue;
    writer.add_quantisation(
        {codes->tensor, *scales, *zero_points, graph[id].shape, graph[decoding->scales].shape, decoding->blocks});
  }
}

// The values from the group's inputs to its output, as the model defines them. Empty if that takes anything large which
// the group does not bind.
std::vector<Term> definition_of(const Program& program, const wg::Group& group, const std::vector<Id>& tensors) {
  constexpr int64_t kLargestConstantBytes = 64 << 10;
  const Graph& graph = program.plan.definition;
  const std::set<ValueId> inputs(group.inputs.begin(), group.inputs.end());
  std::map<ValueId, int64_t> places;
  for (std::vector<ValueId> pending{group.output}; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (places.try_emplace(id).second && !inputs.contains(id))
      pending.insert(pending.end(), graph[id].inputs.begin(), graph[id].inputs.end());
  }
  std::vector<Term> terms;
  for (auto& [id, place] : places) {
    place = std::ssize(terms);
    const wg::Value& value = graph[id];
    const bool is_bound = inputs.contains(id);
    Spelling spelling = spell(is_bound ? Input{} : value.primitive);
    Term term{std::move(spelling.name), std::move(spelling.numbers), {}, value.dtype, value.shape};
    if (is_bound || id == group.output) term.tensor = tensors[program.tensor_of.at(id)];
    if (!is_bound) {
      term.name = value.name;
      term.node = value.nodes.empty() ? 0 : value.nodes.back() + 1;
      for (const ValueId operand : value.inputs) term.operands.push_back(places.at(operand));
      if (const auto* constant = value.as<Constant>()) {
        if (std::ssize(constant->tensor.bytes.span) > kLargestConstantBytes) return {};
        term.bytes = as_text(constant->tensor.bytes.span);
      }
    }
    terms.push_back(std::move(term));
  }
  return terms;
}

// The node that the group is named after, or else its first.
std::optional<NodeId> main_node_of(const Graph& graph, const wg::Group& group) {
  if (group.nodes.empty()) return std::nullopt;
  const auto namesake = std::ranges::find(group.nodes, group.name, [&](NodeId node) { return graph.nodes[node].name; });
  return namesake == group.nodes.end() ? group.nodes.front() : *namesake;
}

// Returns the scope of each node.
std::vector<Id> write_scopes(Writer& writer, const Graph& graph) {
  std::vector<Id> scopes;
  for (const wg::Node& node : graph.nodes) {
    scopes.push_back(add_node_scopes({.id = std::ssize(scopes) + 1, .op = node.op, .module = node.module},
                                     [&](const Scope& scope) { return writer.add_scope(scope); }));
  }
  return scopes;
}

// Counted from 1; all 0 unless the model is a decoder.
std::vector<int64_t> tokens_by_step(const Program& program, const std::vector<NodeId>& token_starts) {
  std::vector<int64_t> tokens;
  int64_t token = token_starts.empty() ? 0 : 1;
  for (const ProgramPass& pass : program.passes) {
    const std::vector<NodeId>& nodes = program.plan.groups[pass.group].nodes;
    if (!nodes.empty())
      token = std::max(token, std::ranges::upper_bound(token_starts, nodes.back()) - token_starts.begin());
    tokens.push_back(token);
  }
  return tokens;
}

Location location_of(const DeviceInfo& device, int64_t slot) {
  if (device.api == "vulkan") return {.kind = Location::Kind::Descriptor, .set = 0, .number = slot};
  return {.kind = Location::Kind::Argument, .number = slot};
}

}  // namespace

void write_nodes(Writer& writer, const Graph& graph) {
  for (const wg::Node& node : graph.nodes)
    writer.add_node({0, node.name, node.op, node.module, node.source, node.inputs, node.outputs});
}

std::string module_of(const Graph& graph, const wg::Group& group) {
  const std::optional<NodeId> node = main_node_of(graph, group);
  return node ? graph.nodes[*node].module : "";
}

RunWriter::RunWriter(Writer& writer, const Program& program, const DeviceInfo& device,
                     const std::vector<NodeId>& token_starts)
    : writer_(writer) {
  std::vector<Id> groups;
  for (const wg::Group& group : program.plan.groups) {
    Group record{0, group.name, group.kind, module_of(program.plan.graph, group), group.flops, group.bytes, {}};
    for (const NodeId node : group.nodes) record.nodes.push_back(node + 1);
    groups.push_back(writer.add_group(record));
  }
  std::vector<Id> buffers;
  buffers.reserve(program.buffers.size());
  for (const ProgramBuffer& buffer : program.buffers)
    buffers.push_back(writer.add_buffer({0, buffer.name, buffer.size}));
  std::vector<Id> tensors;
  tensors.reserve(program.tensors.size());
  for (const ProgramTensor& tensor : program.tensors) {
    tensors.push_back(writer.add_tensor({0, tensor.stored.name, std::string(name_of(tensor.kind)), tensor.stored.dtype,
                                         tensor.stored.shape, buffers[tensor.range.buffer], tensor.range.offset,
                                         tensor.range.size, tensor.first_step, tensor.last_step}));
  }
  write_memory_orders(writer, program, tensors);
  write_quantisations(writer, program, tensors);
  for (size_t i = 0; i < groups.size(); ++i)
    writer.add_definition(groups[i], definition_of(program, program.plan.groups[i], tensors));
  const Graph& graph = program.plan.graph;
  const std::vector<Id> scopes = write_scopes(writer, graph);
  for (const ProgramPass& pass : program.passes) {
    std::vector<Binding> bindings;
    for (int64_t slot = 0; slot < std::ssize(pass.tensors); ++slot) {
      const BufferRange& range = program.tensors[pass.tensors[slot]].range;
      const Slot& use = pass.source.slots[slot];
      bindings.push_back({slot, std::string(name_of(use.role)), buffers[range.buffer], range.offset, range.size,
                          tensors[pass.tensors[slot]], use.writes, location_of(device, slot)});
    }
    Pass step{.step = std::ssize(steps_),
              .launch = writer.add_launch({.group = groups[pass.group],
                                           .kernel = write_kernel(writer, pass, device),
                                           .name = pass.name,
                                           .grid = {pass.grid_x, pass.grid_y},
                                           .bindings = writer.add_bindings(bindings)})};
    if (const std::optional<NodeId> node = main_node_of(graph, program.plan.groups[pass.group])) {
      step.scope = scopes[*node];
      step.stack = writer.add_stack(graph.nodes[*node].stack);
    }
    steps_.push_back(step);
  }
  find_stretches(program, tokens_by_step(program, token_starts));
}

void RunWriter::find_stretches(const Program& program, const std::vector<int64_t>& tokens) {
  std::vector<Stretch> all;
  std::vector<size_t> open;  // by depth
  for (size_t step = 0; step < program.passes.size(); ++step) {
    if (step > 0 && tokens[step] != tokens[step - 1]) open.clear();
    const auto modules =
        enclosing_modules(module_of(program.plan.graph, program.plan.groups[program.passes[step].group]));
    for (size_t depth = 0; depth < modules.size(); ++depth) {
      if (depth >= open.size() || all[open[depth]].name != modules[depth]) {
        open.resize(depth);
        open.push_back(all.size());
        all.push_back({modules[depth], static_cast<int64_t>(depth), step, step});
      }
      all[open[depth]].last_step = step;
    }
    if (!modules.empty()) open.resize(modules.size());
  }
  for (size_t step = 0; step < tokens.size() && tokens[step] > 0; ++step) {
    if (step == 0 || tokens[step] != tokens[step - 1])
      stretches_.push_back({fmt::format("token {}", tokens[step]), 0, step});
    stretches_.back().last_step = step;
  }
  const int64_t token_count = std::ssize(stretches_);
  // A level that is one module from end to end tells nothing.
  int64_t top = 0;
  while (std::ranges::count(all, top, &Stretch::depth) == std::max<int64_t>(token_count, 1) &&
         std::ranges::count(all, top + 1, &Stretch::depth) > 0)
    ++top;
  for (Stretch& stretch : all) {
    stretch.depth -= top;
    if (stretch.depth < 0 || stretch.depth >= kLabelDepths) continue;
    stretch.depth += token_count > 0 ? 1 : 0;
    stretches_.push_back(std::move(stretch));
  }
}

std::vector<Id> RunWriter::add(RunKind kind, const RunTimes& times) {
  const Id run = writer_.add_run(kind, times.duration_ns);
  std::vector<Id> passes;
  passes.reserve(times.passes.size());
  for (int64_t step = 0; step < std::ssize(times.passes); ++step) {
    Pass pass = steps_[step];
    pass.run = run;
    pass.start_ns = clock_ns_ + times.passes[step].start_ns;
    pass.duration_ns = times.passes[step].duration_ns;
    passes.push_back(writer_.add_pass(pass));
  }
  for (const Stretch& stretch : stretches_) {
    if (passes.empty()) break;
    const int64_t start_ns = times.passes[stretch.first_step].start_ns;
    const Interval& last = times.passes[stretch.last_step];
    writer_.add_label(
        {run, stretch.name, stretch.depth, clock_ns_ + start_ns, last.start_ns + last.duration_ns - start_ns});
  }
  // Runs are laid end to end, so that no two passes of a capture overlap.
  clock_ns_ += times.duration_ns;
  return passes;
}

}  // namespace wg::capture
