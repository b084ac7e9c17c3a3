// Large matmuls on Hopper, whose tensor copies run ahead of the warps that multiply.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "engine/kernels/boxes.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

constexpr int64_t kLineBytes = 128;
constexpr size_t kMostPipelines = 3;
// The code repeats the steps after the matmul for each of a thread's sums, and must stay quick to compile.
constexpr int64_t kMostUnrolledSteps = 3072;

struct Pipeline {
  int64_t m, n;
  int64_t team_warps;
  int64_t teams;
  int64_t resident = 1;  // workgroups on a multiprocessor
  int64_t cluster = 1;

  int64_t warps() const { return teams * team_warps; }
  // Two warpgroups get most of the registers of a third, which copies.
  bool trades_registers() const { return warps() == 8 && resident == 1; }
  int64_t sums_per_thread() const { return m * n / (32 * team_warps); }
  int64_t fitting_stages(const Target& target) const {
    return (target.shared_bytes / resident - 1024) / ((m + n) * kLineBytes);
  }
};

struct PipelinedProblem {
  MatmulSizes sizes;
  Lines a, b;
  int64_t tile_k;
  int64_t steps_after;  // the elementwise ones that each sum goes through

  int64_t tiles_m(const Pipeline& pipeline) const { return divide_up(sizes.m, pipeline.m); }
  int64_t tiles(const Pipeline& pipeline) const {
    return sizes.batch * tiles_m(pipeline) * divide_up(sizes.n, pipeline.n);
  }
  int64_t b_parts(const Pipeline& pipeline) const { return b.are_columns ? pipeline.cluster : pipeline.n / tile_k; }
  int64_t b_box(const Pipeline& pipeline) const { return b.are_columns ? pipeline.n / pipeline.cluster : tile_k; }

  bool suits(const Pipeline& pipeline) const {
    return a.suits_box(pipeline.m, tile_k) && b.suits_box(b_box(pipeline), tile_k) &&
           tiles_m(pipeline) % pipeline.cluster == 0 &&
           (b.are_columns ? b_box(pipeline) % 32 == 0 : pipeline.n % tile_k == 0);
  }
};

// Fitted to an H200, and only has to put the likely winners first. A step waits for the matrix units or for the copies.
// Storing a tile hides behind the next one's steps where other warps take those.
int64_t estimate_ns(const PipelinedProblem& problem, const Pipeline& pipeline, const Target& target) {
  const int64_t area = pipeline.m * pipeline.n;
  const int64_t step_ns = std::max(area / 46, (pipeline.m + pipeline.n) * 7 / 5);
  const int64_t summing_ns = divide_up(problem.sizes.k, problem.tile_k) * step_ns;
  const int64_t storing_ns = area * (8 + problem.steps_after) / 320;
  const int64_t rounds = divide_up(problem.tiles(pipeline), target.multiprocessors);
  // Pairs take a little longer to start, and less power.
  const int64_t pairing_ns = pipeline.cluster > 1 ? 400 - rounds * summing_ns / 100 : 0;
  if (pipeline.teams == 1 && pipeline.resident == 1) return rounds * (summing_ns + storing_ns) + pairing_ns;
  return rounds * std::max(summing_ns, storing_ns) * (pipeline.teams > 1 ? 103 : 108) / 100 + storing_ns + pairing_ns;
}

PassSource write_pipelined(const Plan& plan, const Group& group, const Target& target, const PipelinedProblem& problem,
                           const Pipeline& pipeline) {
  constexpr int64_t kMostStages = 8;
  constexpr int64_t kCacheBytesPerMultiprocessor = 384 << 10;
  const MatmulSizes& sizes = problem.sizes;
  const bool b_along_k = problem.b.are_columns;
  const bool interleaves = b_along_k && problem.b.can_interleave();
  const int64_t tiles = problem.tiles(pipeline);
  const int64_t places = std::max(target.multiprocessors * pipeline.resident / pipeline.cluster, int64_t{1});
  const int64_t rounds = pipeline.resident > 1 ? 1 : divide_up(tiles / pipeline.cluster, places);
  const int64_t steps = divide_up(sizes.k, problem.tile_k);
  const int64_t stages = std::min({pipeline.fitting_stages(target), kMostStages, rounds * steps + 1});
  const bool b_is_weight = plan.graph[stored_under(plan, group, problem.b.operand)].is<Constant>();

  PassWriter pass(plan, group, target, "pipelined_matmul.kernel");
  const int64_t operand_bytes = (sizes.m + sizes.n) * steps * kLineBytes;
  pass.draft.flag("EXCEEDS_CACHE", operand_bytes > target.multiprocessors * kCacheBytesPerMultiprocessor);
  write_box_hook(pass, "copy_a", problem.a, pipeline.m, false, false);
  write_box_hook(pass, "copy_b", problem.b, problem.b_box(pipeline), interleaves, pipeline.cluster > 1);
  const Coordinates c{{"batch", sizes.batch}, {"m", sizes.m}, {"n", sizes.n}};
  pass.store_run_hook(c.parameters(), group.anchor, 8, c.runs_along_column(8),
                      as_unit_operand(plan, group, problem.a.operand)->factor *
                          as_unit_operand(plan, group, problem.b.operand)->factor);
  Draft& draft = pass.draft;
  draft.constants = {{"BATCH", sizes.batch},
                     {"M", sizes.m},
                     {"N", sizes.n},
                     {"K", sizes.k},
                     {"TILE_M", pipeline.m},
                     {"TILE_N", pipeline.n},
                     {"TILE_K", problem.tile_k},
                     {"TEAMS", pipeline.teams},
                     {"TEAM_WARPS", pipeline.team_warps},
                     {"STAGES", stages},
                     {"EARLY_STEPS", b_is_weight ? std::min(stages, steps) : 0},
                     {"STRIP", std::gcd<int64_t>(problem.tiles_m(pipeline), 16)},
                     {"B_PARTS", problem.b_parts(pipeline)},
                     {"B_QUARTER", b_along_k ? 2 : 16 * 8},
                     {"PANEL_ENTRIES", b_along_k ? 1 : problem.tile_k * 8}};
  draft.words = {{"WGMMA", wgmma_statement(unit_dtype(plan, group), pipeline.n, b_along_k)},
                 {"B_CORNER", b_along_k ? "n, k" : "k, n"}};
  flag_matrix_units(draft, target);
  draft.flag("INTERLEAVED", interleaves);
  draft.flag("CLUSTERED", pipeline.cluster > 1);
  draft.flag("TRADES_REGISTERS", pipeline.trades_registers());
  draft.cluster_size = static_cast<int>(pipeline.cluster);
  draft.resident_workgroups = static_cast<int>(pipeline.resident);
  return pass.finish(static_cast<int>(32 * (pipeline.warps() + (pipeline.trades_registers() ? 4 : 1))),
                     round_up(divide_up(tiles, rounds), pipeline.cluster));
}

int64_t steps_after(const Graph& graph, const Group& group) {
  int64_t steps = 0;
  for (const ValueId id : group.members) {
    const bool is_curved = graph[id].is(ScalarOp::Gelu) || graph[id].is(ScalarOp::GeluTanh) ||
                           graph[id].is(ScalarOp::Erf) || graph[id].is(ScalarOp::Tanh) ||
                           graph[id].is(ScalarOp::Sigmoid);
    if (id > group.anchor && graph[id].is<Elementwise>()) steps += is_curved ? 10 : 1;
  }
  return steps;
}

std::string name_of(const Pipeline& pipeline) {
  return fmt::format("tensor copies {}x{}, {} warps{}{}{}", pipeline.m, pipeline.n, pipeline.warps(),
                     pipeline.teams > 1 ? " in two teams" : "", pipeline.resident > 1 ? ", two resident" : "",
                     pipeline.cluster > 1 ? ", in pairs" : "");
}

}  // namespace

std::vector<Variant> pipelined_variants(const Plan& plan, const Group& group, const Target& target) {
  const Value& value = plan.graph[group.anchor];
  if (target.matrix_units != MatrixUnits::Warpgroup || !value.is<MatMul>()) return {};
  const MatmulSizes sizes = matmul_sizes(plan.graph, value);
  if (sizes.n % 8 != 0) return {};
  const std::optional<Lines> a = lines_of(plan, group, target, value.inputs[0], false);
  std::optional<Lines> b = lines_of(plan, group, target, value.inputs[1], true);
  const DType dtype = unit_dtype(plan, group);
  // Only 16-bit operands can be transposed on their way to the units.
  if (!b && dtype != DType::F32) b = lines_of(plan, group, target, value.inputs[1], false);
  if (!a || !b) return {};
  const PipelinedProblem problem{sizes, *a, *b, kLineBytes * 8 / bits_of(dtype), steps_after(plan.graph, group)};

  std::vector<Pipeline> pipelines{{128, 256, 8, 1, 1, 2}, {128, 256, 8, 1},  {128, 192, 8, 1}, {64, 192, 4, 2},
                                  {128, 192, 4, 2},       {128, 128, 4, 2},  {128, 96, 4, 2},  {128, 128, 8, 1, 2},
                                  {128, 64, 8, 1, 2},     {64, 64, 4, 1, 2}, {64, 32, 4, 1, 2}};
  std::erase_if(pipelines, [&](const Pipeline& pipeline) {
    return !problem.suits(pipeline) || pipeline.fitting_stages(target) < 2 ||
           pipeline.sums_per_thread() * problem.steps_after > kMostUnrolledSteps;
  });
  std::ranges::stable_sort(pipelines, {}, [&](const Pipeline& one) { return estimate_ns(problem, one, target); });
  pipelines.resize(std::min(pipelines.size(), kMostPipelines));
  std::vector<Variant> variants;
  for (const Pipeline& pipeline : pipelines) {
    variants.push_back({name_of(pipeline),
                        [&, problem, pipeline] { return write_pipelined(plan, group, target, problem, pipeline); }});
  }
  return variants;
}

}  // namespace wg
