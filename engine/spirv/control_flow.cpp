#include "engine/spirv/control_flow.h"

#include <algorithm>
#include <set>

#include "engine/spirv/uses.h"

namespace wg::spirv {
namespace {

std::vector<uint32_t> targets_of(const Module& module, const Instruction& last) {
  if (last.op == spv::OpBranch) return {last[0]};
  if (last.op == spv::OpBranchConditional) return {last[1], last[2]};
  if (last.op != spv::OpSwitch) return {};
  std::vector<uint32_t> targets{last[1]};
  for (const auto& [literal, label] : cases_of(module, last)) targets.push_back(label);
  return targets;
}

struct Vertex {
  Block block;
  std::vector<uint32_t> unvisited_targets;
  std::vector<Vertex*> sources;
  std::vector<Vertex*> loop_ends;
  enum { New, Open, Done } state = New;
};

void find_writes(const Module& module, Vertex& header) {
  std::set<const Vertex*> seen{&header};
  for (std::vector<Vertex*> todo = header.loop_ends; !todo.empty();) {
    const Vertex* vertex = todo.back();
    todo.pop_back();
    if (seen.insert(vertex).second) todo.insert(todo.end(), vertex->sources.begin(), vertex->sources.end());
  }
  std::set<uint32_t> written;
  for (const Vertex* vertex : seen) {
    for (const Instruction& at : vertex->block.code) {
      if (at.op == spv::OpStore || at.op == spv::OpCopyMemory) written.insert(base_of(module, at[0]));
      if (at.op != spv::OpFunctionCall) continue;
      header.block.calls_in_loop = true;
      for (const uint32_t argument : at.from(1)) written.insert(base_of(module, argument));
    }
  }
  header.block.starts_loop = true;
  header.block.written_in_loop.assign(written.begin(), written.end());
}

}  // namespace

std::vector<std::pair<int64_t, uint32_t>> cases_of(const Module& module, const Instruction& at) {
  const size_t words = module.type_of(at[0])[0] == 64 ? 2 : 1;
  std::vector<std::pair<int64_t, uint32_t>> cases;
  for (size_t index = 2; index + words < at.operands.size(); index += words + 1) {
    const uint64_t high = words == 2 ? at[index + 1] : 0;
    cases.emplace_back(static_cast<int64_t>(high << 32 | at[index]), at[index + words]);
  }
  return cases;
}

std::vector<Block> order_blocks(const Module& module, std::span<const Instruction> function) {
  const auto is_label = [](const Instruction& at) { return at.op == spv::OpLabel; };
  std::unordered_map<uint32_t, Vertex> vertices;
  std::vector<Vertex*> path;
  for (auto label = std::ranges::find_if(function, is_label); label != function.end();) {
    const auto end = std::find_if(label + 1, function.end(), is_label);
    if (end != label + 1) {
      Vertex& vertex = vertices[label->result] = {{label->result, {label + 1, end}}, targets_of(module, end[-1])};
      if (path.empty()) path = {&vertex};
    }
    label = end;
  }

  // Depth first, which finishes the blocks in the reverse of the order that is wanted.
  std::vector<Vertex*> finished;
  while (!path.empty()) {
    Vertex& vertex = *path.back();
    vertex.state = Vertex::Open;
    if (vertex.unvisited_targets.empty()) {
      vertex.state = Vertex::Done;
      finished.push_back(&vertex);
      path.pop_back();
      continue;
    }
    const auto found = vertices.find(vertex.unvisited_targets.back());
    vertex.unvisited_targets.pop_back();
    if (found == vertices.end()) continue;
    Vertex& target = found->second;
    target.sources.push_back(&vertex);
    if (target.state == Vertex::Open) target.loop_ends.push_back(&vertex);
    if (target.state == Vertex::New) path.push_back(&target);
  }
  std::ranges::reverse(finished);
  std::vector<Block> blocks;
  for (Vertex* vertex : finished) {
    if (!vertex->loop_ends.empty()) find_writes(module, *vertex);
    blocks.push_back(vertex->block);
  }
  return blocks;
}

Points::Point Points::add(Point parent, Expression condition) {
  const Node above = nodes_[parent];
  const Node jumped = nodes_[above.jump];
  const bool are_jumps_equal = above.depth - jumped.depth == jumped.depth - nodes_[jumped.jump].depth;
  nodes_.push_back({parent, are_jumps_equal ? jumped.jump : parent, above.depth + 1, condition,
                    condition == 0 ? above.guard : expressions_.guard(above.guard, condition)});
  return nodes_.size() - 1;
}

Points::Point Points::ancestor(Point point, uint32_t depth) const {
  while (nodes_[point].depth > depth) {
    const Node& node = nodes_[point];
    point = nodes_[node.jump].depth >= depth ? node.jump : node.parent;
  }
  return point;
}

Points::Point Points::meet(Point first, Point second) const {
  first = ancestor(first, nodes_[second].depth);
  second = ancestor(second, nodes_[first].depth);
  while (first != second) {
    const bool can_jump = nodes_[first].jump != nodes_[second].jump;
    first = can_jump ? nodes_[first].jump : nodes_[first].parent;
    second = can_jump ? nodes_[second].jump : nodes_[second].parent;
  }
  return first;
}

Expression Points::choice_of(Point first, Point second) const {
  const uint32_t depth = nodes_[meet(first, second)].depth + 1;
  if (nodes_[first].depth < depth || nodes_[second].depth < depth) return 0;
  const Expression taken = nodes_[ancestor(first, depth)].condition;
  const Expression other = nodes_[ancestor(second, depth)].condition;
  return taken != 0 && other == expressions_.apply(Operation::Not, taken) ? taken : 0;
}

}  // namespace wg::spirv
