// The primitives that work along rows: softmax, norms, reductions, selections, scans and scatters.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "engine/kernels/anchors.h"
#include "engine/kernels/hooks.h"
#include "engine/kernels/scalar.h"

namespace wg {
namespace {

constexpr int kRowWorkgroupSize = 256;
constexpr int64_t kLongestLoneRow = 32;    // that one invocation takes alone
constexpr int64_t kLongestWarpRow = 1024;  // that one warp takes, on NVIDIA's GPUs
constexpr int64_t kLongestHeldRow = 8192;  // that one workgroup holds in registers
constexpr int64_t kChunk = 4096;           // of a longer row, for each workgroup
constexpr const char* kRowParameters = "uint row, uint j";

// How many invocations share a row.
struct Sharing {
  int64_t lanes;
  int64_t warps = 0;  // to a workgroup, where each has a row of its own

  bool alone() const { return lanes == 1; }
  PassSource finish(PassWriter& pass, const Rows& rows, int64_t chunks = 1) const {
    pass.draft.flag("ALONE", alone());
    pass.draft.constants.insert(pass.draft.constants.begin(),
                                {{"ROWS", rows.count()}, {"LENGTH", rows.length}, {"LANES", lanes}});
    pass.draft.flag("BY_WARPS", warps > 0);
    if (warps > 0) return pass.finish(static_cast<int>(warps * lanes), divide_up(rows.count(), warps));
    return alone() ? pass.finish(kRowWorkgroupSize, divide_up(rows.count(), kRowWorkgroupSize))
                   : pass.finish(static_cast<int>(lanes), rows.count() * chunks);
  }
};

Sharing share_by_length(const Rows& rows, int64_t items = 4) {
  if (rows.length <= kLongestLoneRow) return {1};
  return {
      std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil<uint64_t>(rows.length / items)), 32, kRowWorkgroupSize)};
}

// Where rows are interleaved and many, neighbouring invocations read neighbouring elements by taking a row each.
Sharing share_by_layout(const Rows& rows) {
  return rows.inner >= 32 && rows.count() >= 8192 && rows.length <= 4096 ? Sharing{1} : share_by_length(rows);
}

Index flat_index(Code& code, const Rows& rows, const Index& position, std::optional<Index> chosen = std::nullopt) {
  const Index row = std::move(chosen).value_or(variable("row", rows.count()));
  const Index outer = code.quotient(row, rows.inner);
  return (outer * rows.length + position) * rows.inner + code.remainder(row, rows.inner);
}

std::function<Index()> element_of(PassWriter& pass, const Rows& rows) {
  return [&pass, rows] { return flat_index(pass.code, rows, variable("j", rows.length)); };
}

void load_rows(PassWriter& pass, const Rows& rows) {
  const ValueId input = pass.graph[pass.group.anchor].inputs[0];
  pass.load_hook("load", kRowParameters, input, element_of(pass, rows));
  pass.draft.words["T"] = computed_type(pass.graph[input].dtype);
}

void word_softmax_or_norm(Draft& draft, const Value& value) {
  if (const auto* softmax = value.as<Softmax>()) {
    draft.flag("SOFTMAX", true);
    draft.flag("LOG", softmax->log);
    draft.words["PADDING"] = "-infinity()";
    draft.words["FACTOR"] = softmax->log ? "log_one_plus(spread)" : "1.0f / spread";
    draft.words["RESULT"] = softmax->log ? "x[i] - centre - factor" : "exponential(x[i] - centre) * factor";
  } else {
    const Normalize& norm = *value.as<Normalize>();
    draft.flag("CENTRE", norm.centre);
    draft.words["PADDING"] = "0.0f";
    draft.words["FACTOR"] = fmt::format("1.0f / root(spread / float(LENGTH) + {})", float_literal(norm.epsilon));
    draft.words["RESULT"] = "(x[i] - centre) * factor";
  }
}

// With channels last, neighbouring invocations take neighbouring channels.
bool pools_channels_last(const Plan& plan, const Group& group) {
  return plan.graph[group.anchor].as<Reduce>()->rows.length <= 256 &&
         std::ranges::any_of(group.inputs, [&](ValueId id) { return plan.stored.at(id).moved.has_value(); });
}

PassSource finish_reduce(PassWriter& pass, const Value& value, const Rows& rows, int64_t chunk) {
  const Reduce::Kind kind = value.as<Reduce>()->kind;
  const std::string type(computed_type(value.dtype));
  const std::pair<ScalarOp, std::string> rules[] = {{ScalarOp::Add, type + "(0)"},
                                                    {ScalarOp::Mul, type + "(1)"},
                                                    {ScalarOp::Min, highest_literal(value.dtype)},
                                                    {ScalarOp::Max, lowest_literal(value.dtype)}};
  const auto& [op, identity] = rules[static_cast<int>(kind)];
  const Sharing sharing = pools_channels_last(pass.plan, pass.group) ? Sharing{1} : share_by_layout(rows);
  const int64_t chunks = divide_up(rows.length, chunk);
  pass.require_iterations(chunk / sharing.lanes + kRowWorkgroupSize);
  pass.draft.words = {
      {"T", type}, {"COMBINE", apply(op, value.dtype, value.dtype, {"a", "b"})}, {"IDENTITY", identity}};
  pass.draft.flag("TREE", !sharing.alone() && (kind != Reduce::Kind::Sum || type != "float"));
  pass.draft.constants = {{"CHUNK", chunk}, {"CHUNKS", chunks}};
  return sharing.finish(pass, rows, chunks);
}

}  // namespace

GroupSource generate_softmax_or_norm(const Plan& plan, const Group& group, const Target& target) {
  const Value& value = plan.graph[group.anchor];
  const Rows rows = value.is<Softmax>() ? value.as<Softmax>()->rows : value.as<Normalize>()->rows;
  const int64_t run = rows.inner == 1 && rows.length >= 128 ? run_length(plan, group, rows.length) : 1;
  // Two runs each give enough reads in flight, and halve the share of the reductions.
  Sharing sharing = share_by_length(rows, run == 1 ? 4 : 2 * run);
  // Where rows are many, a warp needs no barrier and has more reads in flight.
  const bool has_warps = target.language == Language::Cuda || target.cooperative.has_mma_layout;
  if (has_warps && run > 1 && rows.length <= kLongestWarpRow && rows.count() >= 4 * target.limits.busy_workgroups)
    sharing = {32, 4};
  const int64_t chunk = rows.length <= kLongestHeldRow ? round_up(rows.length, sharing.lanes * run) : kChunk;
  const int64_t chunks = divide_up(rows.length, chunk);
  GroupSource source;
  if (chunks > 1) source.stats_shape = {rows.count(), chunks, 2};
  for (const bool last : {false, true}) {
    if (!last && chunks == 1) continue;
    PassWriter pass(plan, group, target, "rows.kernel");
    const auto flat = [&](int64_t lane) {
      return flat_index(pass.code, rows, variable("j", rows.length / run) * run + Index{.offset = lane});
    };
    pass.load_run_hook("load", kRowParameters, value.inputs[0], run, flat);
    if (last) pass.store_run_hook(kRowParameters, group.anchor, run, flat);
    if (chunks > 1) pass.stats_hook(!last, source.stats_shape);
    word_softmax_or_norm(pass.draft, value);
    pass.draft.flag(last ? "SECOND_PASS" : "FIRST_PASS", chunks > 1);
    const std::string sharers = sharing.warps > 0 ? "subgroup" : "workgroup";
    pass.draft.words["SUM"] = sharing.alone() ? "" : sharers + "_sum";
    pass.draft.words["MAX"] = sharing.alone() ? "" : sharers + "_max";
    pass.draft.constants = {{"CHUNK", chunk}, {"CHUNKS", chunks}, {"ITEMS", chunk / sharing.lanes}, {"RUN", run}};
    source.passes.push_back(sharing.finish(pass, rows, chunks));
  }
  return source;
}

GroupSource generate_reduce(const Plan& plan, const Group& group, const Target& target) {
  const Value& value = plan.graph[group.anchor];
  Rows rows = value.as<Reduce>()->rows;
  GroupSource source;
  PassWriter last(plan, group, target, "reduce.kernel");
  // One pass goes through the rows in the order of the output's memory.
  const auto row_in_order = [&] {
    const Index row = variable("row", rows.count());
    return source.passes.empty() ? last.from_memory(group.output, row) : row;
  };
  if (computed_type(value.dtype) == "float" && rows.length > 4 * kChunk) {
    PassWriter first(plan, group, target, "reduce.kernel");
    source.stats_shape = {rows.count(), divide_up(rows.length, kChunk)};
    load_rows(first, rows);
    first.stats_hook(true, source.stats_shape);
    first.draft.functions += "FN void store(uint chunk, float result) {\n  store_stats(chunk, result);\n}\n\n";
    source.passes.push_back(finish_reduce(first, value, rows, kChunk));
    rows = {rows.count(), source.stats_shape[1], 1};
    last.stats_hook(false, source.stats_shape);
    last.draft.functions += "FN float load(uint row, uint j) {\n  return load_stats(row * LENGTH + j);\n}\n\n";
  } else {
    last.load_hook("load", kRowParameters, value.inputs[0],
                   [&] { return flat_index(last.code, rows, variable("j", rows.length), row_in_order()); });
  }
  last.store_hook("uint row", row_in_order);
  source.passes.push_back(finish_reduce(last, value, rows, std::max<int64_t>(rows.length, 1)));
  return source;
}

GroupSource generate_selection(const Plan& plan, const Group& group, const Target& target) {
  using enum Reduce::Kind;
  const Value& value = plan.graph[group.anchor];
  const auto* top = value.as<TopK>();
  const auto* arg = value.as<Reduce>();
  const Rows rows = top != nullptr ? top->rows : arg->rows;
  const int64_t ranks = top != nullptr ? top->k : 1;
  const bool largest = top != nullptr ? top->largest : arg->kind == ArgMax || arg->kind == ArgMaxLast;
  const Sharing sharing = share_by_layout(rows);

  PassWriter pass(plan, group, target, "select.kernel");
  pass.require_iterations(ranks * (rows.length / sharing.lanes + 12));
  load_rows(pass, rows);
  pass.store_hook(kRowParameters, element_of(pass, {rows.outer, ranks, rows.inner}));
  pass.draft.flag("TOGETHER", !sharing.alone());
  pass.draft.flag("FLOAT", is_float(plan.graph[value.inputs[0]].dtype));
  pass.draft.words["F"] = function_suffix(plan.graph[value.inputs[0]].dtype);
  pass.draft.words["ORDER"] = largest ? ">" : "<";
  pass.draft.words["TIE"] = arg != nullptr && arg->kind >= ArgMinLast ? ">" : "<";
  pass.draft.words["NAN_FAVOURS"] = largest || arg != nullptr ? "a" : "b";
  pass.draft.constants = {{"RANKS", ranks}};
  return {{sharing.finish(pass, rows)}};
}

GroupSource generate_scan(const Plan& plan, const Group& group, const Target& target) {
  const Rows rows = plan.graph[group.anchor].as<Scan>()->rows;
  const Sharing sharing = share_by_layout(rows);
  const int64_t items = divide_up(rows.length, sharing.lanes);
  PassWriter pass(plan, group, target, "scan.kernel");
  pass.require_iterations(2 * items + sharing.lanes);
  load_rows(pass, rows);
  pass.store_hook(kRowParameters, element_of(pass, rows));
  pass.draft.constants = {{"ITEMS", items}};
  return {{sharing.finish(pass, rows)}};
}

GroupSource generate_scatter(const Plan& plan, const Group& group, const Target& target) {
  const Value& value = plan.graph[group.anchor];
  const Scatter& scatter = *value.as<Scatter>();
  GroupSource source{{elementwise_pass(plan, group, target, value.inputs[0])}};
  const Rows updates = rows_of(plan.graph[value.inputs[2]].shape, scatter.axis, scatter.axis + 1);
  const Rows data = rows_of(value.shape, scatter.axis, scatter.axis + 1);
  if (updates.length == 0) return source;

  PassWriter pass(plan, group, target, "scatter.kernel");
  pass.begin(fmt::format("void update({})", kRowParameters));
  const Index from = element_of(pass, updates)();
  pass.code.line(fmt::format("if (!is_index_{}({}, {}u)) return;", computed_type(plan.graph[value.inputs[1]].dtype),
                             pass.evaluate(value.inputs[1], from), data.length));
  const Index to = flat_index(pass.code, data, pass.evaluate_position(value.inputs[1], from, data.length));
  std::string result = pass.evaluate(value.inputs[2], from);
  const bool combines = scatter.combine != Scatter::Combine::Replace;
  if (combines) {
    constexpr ScalarOp kOps[] = {ScalarOp::Add, ScalarOp::Mul, ScalarOp::Min, ScalarOp::Max};
    result = apply(kOps[static_cast<int>(scatter.combine) - 1], value.dtype, value.dtype,
                   {pass.read(group.output, to), result});
  }
  pass.write(group.output, to, result);
  pass.end();
  const int64_t run = combines ? updates.length : 1;
  pass.require_iterations(run);
  pass.draft.constants = {{"ROWS", updates.count()}, {"LENGTH", updates.length}, {"RUN", run}};
  source.passes.push_back(
      pass.finish(kRowWorkgroupSize, divide_up(updates.count() * updates.length / run, kRowWorkgroupSize)));
  return source;
}

}  // namespace wg
