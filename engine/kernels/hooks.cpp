#include "engine/kernels/hooks.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/kernels/scalar.h"
#include "engine/plan/rewrites.h"

namespace wg {
namespace {

// Indices are 32 bits wide, with room left for a tile to overhang.
constexpr int64_t kMostElements = (int64_t{1} << 32) - (1 << 20);

std::vector<std::string> node_names(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const NodeId node : nodes) names.push_back(graph.nodes[node].name);
  return names;
}

// Under which an element that has been worked out is noted.
std::string key_of(ValueId id, const Index& flat) { return fmt::format("{} at {}", id, flat.text()); }

// Reads or writes an entry of a buffer that is bound as several pages.
std::string paged_function(const Draft::Buffer& buffer, bool writes, std::string_view type, int64_t page_entries) {
  std::string text = writes ? fmt::format("FN void write_{}(uint i, {} value) {{\n", buffer.name, type)
                            : fmt::format("FN {} read_{}(uint i) {{\n", type, buffer.name);
  for (int64_t page = 0; page < buffer.slot.pages; ++page) {
    const std::string entry = fmt::format("{}[{}].page[i % {}u]", buffer.name, page, page_entries);
    text += page + 1 < buffer.slot.pages ? fmt::format("  if (i / {}u == {}u) ", page_entries, page) : "  ";
    text += writes ? fmt::format("{{ {} = {}(value); return; }}\n", entry, buffer.entry_type)
                   : fmt::format("return {}({});\n", type, entry);
  }
  return text + "}\n\n";
}

}  // namespace

PassWriter::PassWriter(const Plan& source_plan, const Group& source_group, const Target& for_target,
                       std::string template_file)
    : plan(source_plan), graph(plan.graph), group(source_group), target(for_target) {
  draft.name = group.kind;
  draft.template_file = std::move(template_file);
  draft.heading.push_back(fmt::format("{}, {}, with the nodes:", group.name, group.kind));
  for (const NodeId node : group.nodes)
    draft.heading.push_back(fmt::format("  {} ({})", graph.nodes[node].name, graph.nodes[node].op));
  for (const auto* ids : {&group.members, &group.inputs}) {
    for (const ValueId id : *ids) {
      if (graph[id].count() <= kMostElements) continue;
      throw bad_input("'{}' works on a tensor of {}, past the limit of {} elements", group.name,
                      format_shape(graph[id].shape), kMostElements);
    }
  }
}

void PassWriter::begin(const std::string& signature) {
  signature_ = signature;
  code = {};
  given_.clear();
  fields_.clear();
}

void PassWriter::end() { draft.functions += fmt::format("FN {} {{\n{}}}\n\n", signature_, code.text()); }

Role PassWriter::role_of(ValueId id) const {
  if (id == kNoValue) return Role::Stats;
  if (id == group.output) return Role::Output;
  for (const ValueId member : group.members) {
    if (!graph[member].is(ScalarOp::Dequantize)) continue;
    if (under_views(graph, graph[member].inputs[1]) == id) return Role::Scales;
    if (under_views(graph, graph[member].inputs[2]) == id) return Role::ZeroPoints;
  }
  return Role::Input;
}

Draft::Buffer& PassWriter::buffer_of(ValueId id, const Stored& stored) {
  const auto [found, is_new] = buffers_.try_emplace(id);
  Draft::Buffer& buffer = found->second;
  if (is_new) {
    const Role role = role_of(id);
    const auto place = std::ranges::find(group.inputs, id) - group.inputs.begin();
    buffer = {
        .name =
            std::string(name_of(role)) + (role == Role::Stats ? "" : std::to_string(role == Role::Output ? 0 : place)),
        .entry_type = entry_type(stored.dtype),
        .slot = {role, id, false, false, target.limits.pages(size_in_bytes(stored.dtype, element_count(stored.shape)))},
        .comment = fmt::format("{}: {} {}", stored.name, name_of(stored.dtype), format_shape(stored.shape))};
  }
  return buffer;
}

Index PassWriter::in_memory(ValueId id, const Index& flat) {
  const std::optional<Rows>& rows = plan.stored.at(id).moved;
  return rows ? code.swap_axes(flat, *rows) : flat;
}

Index PassWriter::from_memory(ValueId id, const Index& place) {
  const std::optional<Rows>& rows = plan.stored.at(id).moved;
  return rows ? code.swap_axes(place, {rows->outer, rows->inner, rows->length}) : place;
}

std::string PassWriter::access(ValueId id, const Stored& stored, const std::string& index, const std::string& written) {
  Draft::Buffer& buffer = buffer_of(id, stored);
  const bool writes = !written.empty();
  const bool narrow = bits_of(stored.dtype) < 32;
  const bool first_use = !std::exchange(writes ? buffer.slot.writes : buffer.slot.reads, true);
  if (buffer.slot.pages > 1) {
    const int64_t page_entries = target.limits.page_bytes / size_in_bytes(stored.dtype, 1);
    if (first_use) draft.functions += paged_function(buffer, writes, narrow ? "uint" : buffer.entry_type, page_entries);
    return writes ? fmt::format("write_{}({}, {})", buffer.name, index, written)
                  : fmt::format("read_{}({})", buffer.name, index);
  }
  const std::string entry = fmt::format("{}[{}]", buffer.name, index);
  if (!writes) return narrow ? "uint(" + entry + ")" : entry;
  return narrow ? fmt::format("{} = {}({})", entry, buffer.entry_type, written) : entry + " = " + written;
}

std::string PassWriter::read(ValueId id, const Index& flat) {
  const Stored& stored = plan.stored.at(id);
  const int bits = bits_of(stored.dtype);
  const Index place = in_memory(id, flat);
  std::string entry = read_in_run(id, place);
  const bool is_field = !entry.empty() && bits < 32;
  if (entry.empty()) {
    entry = access(id, stored, (bits == 4 ? code.quotient(place, 2) : place).text());
    if (bits == 4) entry = fmt::format("({} >> ({})) & 15u", entry, (code.remainder(place, 2) * 4).text());
  }
  std::string name = code.fresh("x");
  if (is_field) fields_[name] = last_field_;
  code.line(
      fmt::format("{} {} = {};", computed_type(stored.dtype), name, bits < 32 ? decode(stored.dtype, entry) : entry));
  return name;
}

void PassWriter::write(ValueId id, const Index& flat, const std::string& value) {
  const Stored& stored = plan.stored.at(id);
  code.line(
      access(id, stored, in_memory(id, flat).text(), bits_of(stored.dtype) < 32 ? encode(stored.dtype, value) : value) +
      ";");
}

void PassWriter::stats_hook(bool writes, const Shape& shape) {
  const Stored stats{"what the first pass leaves for the second", DType::F32, shape};
  begin(writes ? "void store_stats(uint i, float value)" : "float load_stats(uint i)");
  code.line(writes ? access(kNoValue, stats, "i", "value") + ";" : "return " + access(kNoValue, stats, "i") + ";");
  end();
}

// `precise` keeps a compiler from rewriting x * 0 or x - x, which would lose a NaN.
std::string PassWriter::declare(std::string_view stem, const Value& value, const std::string& expression) {
  std::string name = code.fresh(stem);
  code.line(fmt::format("{}{} {}{};  {}", is_float(value.dtype) && !expression.empty() ? "precise " : "",
                        computed_type(value.dtype), name, expression.empty() ? "" : " = " + expression,
                        comment(join(node_names(graph, value.nodes), ", "))));
  return name;
}

Index PassWriter::through_view(const Value& view, const Index& flat) {
  const auto& map = *view.as<View>();
  Index forward{.offset = map.offset};
  Index backward;
  // From the last axis to the first, taking together those that run on in the input.
  int64_t below = 1;
  for (size_t axis = view.shape.size(); axis > 0;) {
    int64_t size = 1;
    int64_t stride = 0;
    for (; axis > 0 && (size == 1 || view.shape[axis - 1] == 1 || map.strides[axis - 1] == stride * size); --axis) {
      if (size == 1) stride = map.strides[axis - 1];
      size *= view.shape[axis - 1];
    }
    if (stride != 0) {
      const Index above = code.quotient(flat, below);
      Index& side = stride > 0 ? forward : backward;
      side = (below * size == view.count() ? above : code.remainder(above, size)) * std::abs(stride) + side;
    }
    below *= size;
  }
  if (backward.largest() == 0) return forward;
  return code.bind(fmt::format("{} - ({})", forward.text(), backward.text()), graph[view.inputs[0]].count());
}

std::string PassWriter::evaluate_concat(const Value& value, const Index& flat) {
  const int64_t axis = value.as<Concat>()->axis;
  const Rows rows = rows_of(value.shape, axis, axis + 1);
  // The lanes of a run that lies within one part are worked out together, behind one test.
  const int64_t unit = rows.inner == 1 ? lanes_ : 1;
  const bool is_together =
      std::ranges::all_of(flat.terms, [&](const Index::Term& term) { return term.factor % lanes_ == 0; }) &&
      rows.inner * unit % lanes_ == 0 &&
      std::ranges::all_of(value.inputs, [&](ValueId input) { return graph[input].shape[axis] % unit == 0; });
  const int64_t lanes = is_together ? lanes_ : 1;
  const int64_t step = is_together ? unit : 1;
  const Index first{flat.terms, flat.offset / lanes * lanes};
  const Index above = code.quotient(first, rows.inner);
  const Index outer = code.quotient(above, rows.length);
  const Index inner = code.remainder(first, rows.inner);
  const Index position = code.quotient(code.remainder(above, rows.length), step);
  const auto element = [&](ValueId input, const Index& within, int64_t lane) {
    return evaluate(input,
                    (outer * graph[input].shape[axis] + within * step) * rows.inner + inner + Index{.offset = lane});
  };
  if (position.largest() < graph[value.inputs[0]].shape[axis] / step)
    return element(value.inputs[0], position, flat.offset % lanes);

  std::vector<std::string> names(lanes);
  for (int64_t lane = 0; lane < lanes; ++lane)
    code.note(key_of(static_cast<ValueId>(&value - graph.values.data()), first + Index{.offset = lane}),
              names[lane] = declare("part", value, ""));
  int64_t start = 0;
  for (const ValueId input : value.inputs) {
    const int64_t length = graph[input].shape[axis] / step;
    if (length == 0) continue;
    const std::string test = fmt::format("if ({} < {}u)", position.text(), start + length);
    start == 0 ? code.open(test) : code.reopen(start + length == rows.length / step ? "else" : "else " + test);
    const std::string from_start = start == 0 ? position.text() : fmt::format("{} - {}u", position.text(), start);
    const Index within = uniform_value(graph, input) ? Index{} : code.bind(from_start, length);
    for (int64_t lane = 0; lane < lanes; ++lane)
      code.line(fmt::format("{} = {};", names[lane], element(input, within, lane)));
    start += length;
  }
  code.close();
  return names[flat.offset % lanes];
}

Index PassWriter::evaluate_position(ValueId indices, const Index& flat, int64_t size) {
  return code.bind(
      fmt::format("clamp_index_{}({}, {}u)", computed_type(graph[indices].dtype), evaluate(indices, flat), size), size);
}

std::string PassWriter::evaluate_gather(const Value& value, const Index& flat) {
  const int64_t axis = value.as<Gather>()->axis;
  const Rows rows = rows_of(value.shape, axis, axis + 1);
  const int64_t size = graph[value.inputs[0]].shape[axis];
  const Index position = evaluate_position(value.inputs[1], flat, size);
  const Index outer = rows.outer == 1 ? Index{} : code.quotient(flat, rows.length * rows.inner);
  return evaluate(value.inputs[0], (outer * size + position) * rows.inner + code.remainder(flat, rows.inner));
}

std::string PassWriter::evaluate(ValueId id, const Index& flat) {
  const Value& value = graph[id];
  if (const auto found = given_.find(id); found != given_.end()) return found->second;
  if (value.count() == 0) return fmt::format("{}(0)", computed_type(value.dtype));
  if (is_literal(value)) return literal(value.as<Constant>()->tensor);
  const std::string key = key_of(id, flat);
  std::string name = code.recall(key);
  if (!name.empty()) return name;

  if (!std::ranges::binary_search(group.members, id)) {
    name = read(id, flat);
  } else if (value.is<View>()) {
    name = evaluate(value.inputs[0], through_view(value, flat));
  } else if (value.is<Concat>()) {
    name = evaluate_concat(value, flat);
  } else if (value.is<Gather>()) {
    name = evaluate_gather(value, flat);
  } else if (value.is<Normalize>()) {
    // A hook that reads through a norm is given its row's statistics.
    name = declare("normalised", value, fmt::format("({} - centre) * factor", evaluate(value.inputs[0], flat)));
  } else {
    std::vector<std::string> operands;
    operands.reserve(value.inputs.size());
    for (const ValueId input : value.inputs) operands.push_back(evaluate(input, flat));
    const ScalarOp op = std::get<Elementwise>(value.primitive).op;
    const std::string quick = op == ScalarOp::Dequantize ? quick_decoding(value, operands) : "";
    name = declare(name_of(op), value,
                   quick.empty() ? apply(op, graph[value.inputs[0]].dtype, value.dtype, operands) : quick);
  }
  code.note(key, name);
  return name;
}

void PassWriter::load_hook(const std::string& name, const std::string& parameters, ValueId id,
                           const std::function<Index()>& flat) {
  begin(fmt::format("{} {}({})", computed_type(graph[id].dtype), name, parameters));
  code.line("return " + evaluate(id, flat()) + ";");
  end();
}

void PassWriter::store_hook(const std::string& parameters, const std::function<Index()>& flat) {
  const DType dtype = graph[group.anchor].dtype;
  begin(fmt::format("void store({}, {} result)", parameters, computed_type(dtype)));
  given(group.anchor, wrap(dtype, "result"));
  const Index index = flat();
  write(group.output, index, evaluate(group.output, index));
  end();
}

void PassWriter::require_iterations(int64_t count) const {
  if (count <= target.limits.loop_iterations) return;
  throw bad_input("'{}' needs loops of {} iterations, and this device ends them at {}: choose another --device",
                  group.name, count, target.limits.loop_iterations);
}

PassSource PassWriter::finish(int workgroup_size, int64_t workgroups) {
  for (auto& entry : buffers_) draft.buffers.push_back(std::move(entry.second));
  std::ranges::stable_sort(draft.buffers, {}, [](const Draft::Buffer& buffer) { return buffer.slot.role; });
  draft.workgroup_size = workgroup_size;
  draft.workgroups = workgroups;
  return {assemble(std::move(draft), target), workgroups};
}

}  // namespace wg
