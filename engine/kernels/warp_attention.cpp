// Attention in fp16 or bf16 on CUDA, where a warp keeps the scores of its queries in registers.
#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/attention.h"
#include "engine/kernels/scalar.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

struct WarpTiles {
  int64_t queries, keys, head, value_head;

  int64_t shared_bytes() const { return 16 * ((queries + keys) * (head / 8 + 1) + keys * (value_head / 8 + 1)); }
};

PassSource write_warp_attention(const Plan& plan, const Group& group, const Target& target, const WarpTiles& tiles) {
  const DType dtype = unit_dtype(plan, group);
  const double probability_scale = dtype == DType::F16 ? 1024 : 1;
  const Graph& graph = plan.graph;
  const MatmulSizes sizes = matmul_sizes(graph, graph[group.scores]);
  const AttentionAxes axes(graph, group);
  const ValueId query = graph[group.scores].inputs[0];
  const ValueId key = graph[group.scores].inputs[1];
  const ValueId value = graph[group.anchor].inputs[1];
  const auto factor = [&](ValueId id) { return as_unit_operand(plan, group, id)->factor; };
  PassWriter pass(plan, group, target, "warp_attention.kernel");
  write_matrix_pieces(pass, "piece_of_query", query, false, tiles.queries, tiles.head, true);
  write_matrix_pieces(pass, "piece_of_key", key, true, tiles.keys, tiles.head, true);
  write_matrix_pieces(pass, "piece_of_value", value, false, tiles.keys, tiles.value_head, true);
  write_softmax_hooks(pass, axes, factor(query) * factor(key));
  const Coordinates result{axes.batch, axes.query, axes.value_head};
  pass.store_run_hook(result.parameters(), group.anchor, 8, result.runs_along_column(8),
                      factor(value) / probability_scale);
  Draft& draft = pass.draft;
  flag_matrix_units(draft, target);
  draft.flag("MANY_TILES", sizes.n > tiles.keys);
  draft.flag("BF16", dtype == DType::BF16);
  draft.words["SCALE"] = float_literal(probability_scale);
  draft.constants = {{"TILE_Q", tiles.queries},
                     {"QUERIES", sizes.m},
                     {"KEYS", sizes.n},
                     {"VALUE_HEAD", result.column.size},
                     {"TILE_K", tiles.keys},
                     {"TILE_HEAD", tiles.head},
                     {"TILE_VALUE_HEAD", tiles.value_head}};
  // Sixteen warps to a multiprocessor leave each thread 128 registers.
  draft.resident_workgroups = static_cast<int>(256 / tiles.queries);
  return pass.finish(static_cast<int>(2 * tiles.queries), sizes.batch * divide_up(sizes.m, tiles.queries));
}

}  // namespace

std::vector<Variant> warp_attention_variants(const Plan& plan, const Group& group, const Target& target) {
  const MatmulSizes sizes = matmul_sizes(plan.graph, plan.graph[group.scores]);
  const int64_t value_head = plan.graph[group.anchor].shape.back();
  // With few queries it is quicker to share each one's keys among warps, which only fp16 has a kernel for.
  const bool is_busy = sizes.batch * divide_up(sizes.m, 16) >= 2 * target.multiprocessors;
  if (target.language != Language::Cuda || value_head % 8 != 0 || (!is_busy && unit_dtype(plan, group) == DType::F16))
    return {};
  std::vector<Variant> variants;
  for (const int64_t queries : {128, 64}) {
    WarpTiles tiles{queries, std::min<int64_t>(round_up(sizes.n, 16), 128), round_up(sizes.k, 16),
                    round_up(value_head, 32)};
    while (tiles.keys > 32 && (tiles.shared_bytes() > target.shared_bytes || tiles.keys + tiles.value_head > 192))
      tiles.keys = round_up(tiles.keys / 2, 16);
    if (queries > 64 && round_up(sizes.m, queries) > round_up(sizes.m, 64) + sizes.m / 8) continue;
    if (tiles.shared_bytes() > target.shared_bytes) continue;
    variants.push_back({fmt::format("in registers, {} queries by {} keys", queries, tiles.keys),
                        [&, tiles] { return write_warp_attention(plan, group, target, tiles); }});
  }
  return variants;
}

}  // namespace wg
