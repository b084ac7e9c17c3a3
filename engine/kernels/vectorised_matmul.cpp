// Large matmuls that read their floats in fours.
#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/matmul.h"
#include "engine/kernels/scalar.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

struct Operands {
  MatmulSizes sizes;
  Coordinates a, b, c;

  explicit Operands(const MatmulSizes& of)
      : sizes(of),
        a{{"batch", of.batch}, {"m", of.m}, {"k", of.k}},
        b{a.batch, a.column, {"n", of.n}},
        c{a.batch, a.row, b.column} {}

  std::vector<std::pair<std::string, int64_t>> constants() const {
    return {{"M", sizes.m}, {"N", sizes.n}, {"K", sizes.k}};
  }
};

struct VectorisedTiling {
  int64_t m, n, k, items_m, items_n;
  int64_t parts = 2;  // of k, each of which is unrolled

  int64_t stage_bytes() const { return 4 * (m + n + 4) * (k + 4); }
};

PassSource write_vectorised(const Plan& plan, const Group& group, const Target& target,
                            const VectorisedTiling& tiling) {
  const Value& value = plan.graph[group.anchor];
  const Operands at(matmul_sizes(plan.graph, value));
  const bool b_along_k = step_along(plan, group, value.inputs[1], std::ssize(value.shape) - 1) > 1;
  PassWriter pass(plan, group, target, "vectorised_matmul.kernel");
  pass.load_run_hook("load_a", at.a.parameters(), value.inputs[0], 4, at.a.runs_along_column(4));
  pass.load_run_hook("load_b", at.b.parameters(), value.inputs[1], 4,
                     b_along_k ? at.b.runs_along_row(4) : at.b.runs_along_column(4));
  pass.store_run_hook(at.c.parameters(), group.anchor, b_along_k ? 1 : 4, at.c.runs_along_column(b_along_k ? 1 : 4));
  pass.draft.flag("B_ALONG_K", b_along_k);
  pass.draft.constants = at.constants();
  // With room for two tiles of each operand, a step needs one barrier.
  const bool has_room = 2 * tiling.stage_bytes() <= target.shared_bytes;
  pass.draft.constants.insert(pass.draft.constants.end(), {{"STAGES", has_room ? 2 : 1},
                                                           {"TILE_M", tiling.m},
                                                           {"TILE_N", tiling.n},
                                                           {"TILE_K", tiling.k},
                                                           {"PART_K", tiling.k / tiling.parts},
                                                           {"ITEMS_M", tiling.items_m},
                                                           {"ITEMS_N", tiling.items_n}});
  return pass.finish(static_cast<int>(tiling.m / tiling.items_m * tiling.n / tiling.items_n),
                     at.sizes.batch * divide_up(at.sizes.m, tiling.m) * divide_up(at.sizes.n, tiling.n));
}

}  // namespace

std::vector<Variant> vectorised_variants(const Plan& plan, const Group& group, const Target& target) {
  const Value& value = plan.graph[group.anchor];
  const auto [batch, m, n, k] = matmul_sizes(plan.graph, value);
  if (!value.is<MatMul>() || computed_type(value.dtype) != "float" || std::min({m, n, k}) < 16 || n % 4 != 0 ||
      k % 4 != 0 || k > target.limits.loop_iterations / 32 ||
      step_along(plan, group, value.inputs[0], std::ssize(value.shape) - 1) != 1)
    return {};
  std::vector<VectorisedTiling> tilings{{64, 64, 16, 4, 4}, {128, 64, 16, 8, 4}, {32, 64, 32, 2, 4}};
  if (value.count() >= target.limits.busy_workgroups * 128 * 64)
    tilings.insert(tilings.begin(), {{128, 128, 16, 8, 8},
                                     {128, 128, 16, 8, 8, 1},
                                     {64, 128, 16, 8, 8},
                                     {128, 128, 16, 16, 8, 4},
                                     {128, 256, 16, 8, 16},
                                     {128, 128, 32, 8, 8}});
  if (target.is_cpu) tilings = {{32, 32, 8, 4, 4}};
  std::erase_if(tilings, [&](const VectorisedTiling& tiling) { return tiling.stage_bytes() > target.shared_bytes; });
  std::vector<Variant> variants;
  variants.reserve(tilings.size());
  for (const VectorisedTiling& tiling : tilings) {
    variants.push_back({fmt::format("vectorised {}x{}x{}, {}x{} each{}", tiling.m, tiling.n, tiling.k, tiling.items_m,
                                    tiling.items_n, tiling.parts == 1 ? ", unrolled" : ""),
                        [&, tiling] { return write_vectorised(plan, group, target, tiling); }});
  }
  return variants;
}

}  // namespace wg
