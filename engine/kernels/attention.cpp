// A matmul, a softmax and a matmul in one kernel, with any elementwise steps between them.
#include "engine/kernels/attention.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/scalar.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

// A hook that takes one value between the two matmuls to a later one.
void write_carrying_hook(PassWriter& pass, const AttentionAxes& axes, const char* name, const char* parameter,
                         ValueId from, ValueId to, double factor) {
  const Coordinates at{axes.batch, axes.query, axes.key};
  pass.begin(fmt::format("float {}({}, float {})", name, at.parameters(), parameter));
  if (factor != 1) pass.code.line(fmt::format("{} *= {};", parameter, float_literal(factor)));
  pass.given(from, parameter);
  pass.code.line("return " + pass.evaluate(to, at()) + ";");
  pass.end();
}

PassSource write_scalar(const Plan& plan, const Group& group, const Target& target) {
  const Graph& graph = plan.graph;
  const AttentionAxes axes(graph, group);
  PassWriter pass(plan, group, target, "attention.kernel");
  const auto load = [&](const char* name, ValueId id, const Coordinates& at) {
    pass.load_hook(name, at.parameters(), id, at);
  };
  load("load_query", graph[group.scores].inputs[0], {axes.batch, axes.query, axes.head});
  load("load_key", graph[group.scores].inputs[1], {axes.batch, axes.head, axes.key});
  load("load_value", graph[group.anchor].inputs[1], {axes.batch, axes.key, axes.value_head});
  write_softmax_hooks(pass, axes, 1);
  const Coordinates result{axes.batch, axes.query, axes.value_head};
  pass.store_hook(result.parameters(), result);

  // The tiles take under 32 KiB of shared memory at every width.
  const int64_t widest = std::max(axes.head.size, axes.value_head.size);
  const int64_t tile_q = widest <= 128 ? 16 : 8;
  pass.draft.constants = {{"QUERIES", axes.query.size}, {"KEYS", axes.key.size},
                          {"HEAD", axes.head.size},     {"VALUE_HEAD", axes.value_head.size},
                          {"WIDEST_HEAD", widest},      {"TILE_Q", tile_q},
                          {"TILE_K", 2 * tile_q},       {"LANES", 128 / tile_q}};
  return pass.finish(128, axes.batch.size * divide_up(axes.query.size, tile_q));
}

// Sizes in shared memory are in entries of 16 bytes.
struct Tiles {
  int64_t queries, keys, head, value_head;
  bool in_registers = false;  // where the scores stay

  int64_t lanes() const { return in_registers ? 2 * queries : queries * keys / 16; }
  int64_t key_start() const { return queries * (head / 8 + 1); }
  int64_t score_start() const { return key_start() + keys * (std::max(head, value_head) / 8 + 1); }
  int64_t score_stride() const { return std::max(keys, value_head) / 4 + 1; }
  int64_t entries() const { return score_start() + queries * score_stride(); }
  int64_t shared_bytes() const {
    return in_registers ? 2 * keys * std::max(head, value_head + 8) : 16 * entries() + 8 * lanes();
  }
};

PassSource write_fp16(const Plan& plan, const Group& group, const Target& target, const Tiles& tiles) {
  constexpr double kProbabilityScale = 1024;
  const AttentionAxes axes(plan.graph, group);
  const ValueId query = plan.graph[group.scores].inputs[0];
  const ValueId key = plan.graph[group.scores].inputs[1];
  const ValueId value = plan.graph[group.anchor].inputs[1];
  const auto factor = [&](ValueId id) { return as_fp16(plan, group, id)->factor; };
  PassWriter pass(plan, group, target, tiles.in_registers ? "mma_attention.kernel" : "fp16_attention.kernel");
  write_matrix_pieces(pass, "piece_of_query", query, false, tiles.queries, tiles.head, false);
  write_matrix_pieces(pass, "piece_of_key", key, true, tiles.keys, tiles.head, false);
  write_matrix_pieces(pass, "piece_of_value", value, false, tiles.keys, tiles.value_head, false);
  write_softmax_hooks(pass, axes, factor(query) * factor(key));
  const int64_t longest_run = tiles.in_registers ? 2 : 8;
  const int64_t run = axes.value_head.size % longest_run == 0 ? longest_run : 1;
  const Coordinates result{axes.batch, axes.query, axes.value_head};
  pass.store_run_hook(result.parameters(), group.anchor, run, result.runs_along_column(run),
                      factor(value) / kProbabilityScale);
  flag_matrix_units(pass.draft, target);
  pass.draft.flag("MMA_LAYOUT", tiles.in_registers);
  pass.draft.flag("MANY_TILES", axes.key.size > tiles.keys);
  pass.draft.words["SCALE"] = float_literal(kProbabilityScale);
  pass.draft.constants = {{"QUERIES", axes.query.size},
                          {"KEYS", axes.key.size},
                          {"VALUE_HEAD", axes.value_head.size},
                          {"TILE_Q", tiles.queries},
                          {"TILE_K", tiles.keys},
                          {"TILE_HEAD", tiles.head},
                          {"TILE_VALUE_HEAD", tiles.value_head},
                          {"KEY_START", tiles.key_start()},
                          {"SCORE_START", tiles.score_start()},
                          {"SCORE_STRIDE", tiles.score_stride()},
                          {"ENTRIES", tiles.entries()},
                          {"RUN", run}};
  return pass.finish(static_cast<int>(tiles.lanes()), axes.batch.size * divide_up(axes.query.size, tiles.queries));
}

}  // namespace

AttentionAxes::AttentionAxes(const Graph& graph, const Group& group) {
  const MatmulSizes sizes = matmul_sizes(graph, graph[group.scores]);
  batch = {"batch", sizes.batch};
  query = {"q", sizes.m};
  key = {"k", sizes.n};
  head = {"d", sizes.k};
  value_head = {"d", graph[group.anchor].shape.back()};
}

void write_score_hook(PassWriter& pass, const AttentionAxes& axes, double factor) {
  const Group& group = pass.group;
  write_carrying_hook(pass, axes, "score", "raw_score", group.scores, pass.graph[group.softmax].inputs[0], factor);
}

void write_weight_hook(PassWriter& pass, const AttentionAxes& axes) {
  const Group& group = pass.group;
  write_carrying_hook(pass, axes, "weight", "probability", group.softmax, pass.graph[group.anchor].inputs[0], 1);
}

void write_softmax_hooks(PassWriter& pass, const AttentionAxes& axes, double score_factor) {
  write_score_hook(pass, axes, score_factor);
  write_weight_hook(pass, axes);
}

std::vector<Variant> attention_variants(const Plan& plan, const Group& group, const Target& target, bool is_fp16) {
  if (!is_fp16) return {{"scalar", [&] { return write_scalar(plan, group, target); }}};
  const AttentionAxes axes(plan.graph, group);
  const bool is_busy = axes.batch.size * divide_up(axes.query.size, 32) >= target.limits.busy_workgroups;
  std::vector<Variant> variants;
  const auto offer = [&](Tiles tiles) {
    while (tiles.keys > 32 && (tiles.keys / 2 >= axes.key.size || tiles.shared_bytes() > target.shared_bytes))
      tiles.keys /= 2;
    if (tiles.shared_bytes() > target.shared_bytes || (tiles.queries > 16 && tiles.queries / 2 >= axes.query.size))
      return;
    variants.push_back({fmt::format("fp16{}, {} queries by {} keys", tiles.in_registers ? " in registers" : "",
                                    tiles.queries, tiles.keys),
                        [&, tiles] { return write_fp16(plan, group, target, tiles); }});
  };
  const int64_t value_head = round_up(axes.value_head.size, 16);
  if (target.cooperative.has_mma_layout) {
    for (const int64_t queries : {is_busy ? 128 : 32, 64})
      offer({queries, 128, round_up(axes.head.size, 32), value_head, true});
    // With few queries, it pays to divide the keys among the warps.
    if (is_busy && !variants.empty()) return variants;
  }
  for (const int64_t queries : {is_busy ? 32 : 16, is_busy ? 16 : 32, 64})
    offer({queries, 128, round_up(axes.head.size, 16), value_head});
  return variants;
}

}  // namespace wg
