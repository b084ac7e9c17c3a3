// Matmuls and convolutions in fp16 on Vulkan, where it is known which lane holds which element of a fragment. Drivers
// have no asynchronous copies and little shared memory, so as much as possible goes straight to registers.
#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/fp16_matmul.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

struct MmaTiling {
  Fp16Tile tile;
  int64_t warps_m, warps_k;

  int64_t lanes() const { return 32 * warps_m * warps_k; }
  // Whether the right operand goes through shared memory, which otherwise serves to add up the warps' sums.
  bool is_staged() const { return warps_k == 1; }
};

// A staged tile has a multiple of 32 columns, and the same number of the right operand's pieces for each lane.
constexpr MmaTiling kMmaTilings[] = {
    {{256, 128, 64}, 8, 1}, {{256, 96, 64}, 8, 1}, {{128, 128, 32}, 4, 1}, {{128, 64, 32}, 4, 1}, {{128, 64, 64}, 4, 1},
    {{64, 48, 256}, 2, 4},  {{32, 32, 768}, 1, 8}, {{32, 32, 256}, 1, 8},  {{16, 16, 512}, 1, 8}, {{32, 32, 64}, 2, 2}};

// In entries of 16 bytes.
struct MmaMemory {
  int64_t b_pieces, stage_entries, entries;

  MmaMemory(const Fp16Problem& problem, const MmaTiling& tiling)
      : b_pieces((problem.b_along_k ? tiling.tile.k : tiling.tile.n) / kFp16Piece),
        stage_entries(problem.b_along_k ? tiling.tile.n * b_pieces : tiling.tile.k * (b_pieces + 1)),
        entries(tiling.is_staged() ? (problem.sizes.k > tiling.tile.k ? 2 : 1) * stage_entries
                                   : tiling.warps_k * tiling.tile.m * tiling.tile.n / 4) {}
};

bool suits(const Fp16Problem& problem, const MmaTiling& tiling, const Target& target) {
  const MmaMemory memory(problem, tiling);
  if (16 * memory.entries > target.shared_bytes) return false;
  if (!tiling.is_staged()) return problem.b_along_k;
  return tiling.lanes() % memory.b_pieces == 0;
}

// The tiles of the busiest multiprocessor.
int64_t waves_of(const Fp16Problem& problem, const MmaTiling& tiling, const Target& target) {
  return divide_up(tile_count(problem, tiling.tile), target.multiprocessors);
}

// A rough model of one multiprocessor, fitted to an H200, which only has to put the likely winners first.
int64_t estimate_ns(const Fp16Problem& problem, const MmaTiling& tiling, const Target& target) {
  const auto [m, n, k] = tiling.tile;
  const int64_t bytes = 2 * k * (m + (tiling.is_staged() ? 1 : tiling.warps_m) * n);
  const int64_t step_ns = m * n * k / 2750 + bytes / 95;
  const int64_t steps = divide_up(problem.sizes.k, k);
  const int64_t waves = waves_of(problem, tiling, target);
  const int64_t registers = m * n * tiling.warps_k + bytes / 2 + 40 * tiling.lanes();
  const int64_t resident =
      std::clamp<int64_t>(std::min(65536 / registers, 4000 / MmaMemory(problem, tiling).entries), 1, waves);
  const int64_t waiting_ns = 1500 + steps * std::max<int64_t>(600 - resident * step_ns, 0);
  return waves * (steps * step_ns + m * n * tiling.warps_k / 24) + divide_up(waves, resident) * waiting_ns;
}

// Only such a store is unrolled. The driver's compiler unrolls only so much of a kernel, and a layer's kernels should
// fit the instruction cache together.
bool has_short_store(const Plan& plan, const Group& group) {
  using enum ScalarOp;
  constexpr int64_t kMostSteps = 12;
  constexpr ScalarOp kShortOps[] = {Add, Sub, Mul, Relu, Min, Max, Cast};
  int64_t steps = 0;
  for (const ValueId id : group.members) {
    const Value& value = plan.graph[id];
    if (id <= group.anchor || value.is<View>()) continue;
    steps += std::ranges::any_of(kShortOps, [&](ScalarOp op) { return value.is(op); }) ? 1 : kMostSteps;
  }
  return steps < kMostSteps && bits_of(plan.stored.at(group.output).dtype) >= 16;
}

// A workgroup that fills its multiprocessor takes all of that one's tiles, and reads for the next while it stores.
int64_t repeats_of(const Fp16Problem& problem, const MmaTiling& tiling, const Target& target) {
  const int64_t waves = waves_of(problem, tiling, target);
  return tiling.tile.m == 256 && tile_count(problem, tiling.tile) % waves == 0 ? waves : 1;
}

PassSource write_mma_matmul(const Plan& plan, const Group& group, const Target& target, const MmaTiling& tiling) {
  const Fp16Problem problem(plan, group);
  const MmaMemory memory(problem, tiling);
  const int64_t repeats = repeats_of(problem, tiling, target);
  const bool is_loop = divide_up(problem.sizes.k, tiling.tile.k) > (tiling.is_staged() ? 2 : 4);
  const bool has_long_runs = tiling.is_staged() && problem.b_along_k;
  PassWriter pass(plan, group, target, "mma_matmul.kernel");
  write_fp16_hooks(pass, problem, tiling.tile, has_long_runs ? 8 : 4);
  Draft& draft = pass.draft;
  draft.constants.insert(draft.constants.end(), {{"WARPS_M", tiling.warps_m},

                                                 {"WARPS_K", tiling.warps_k},
                                                 {"B_PIECES", memory.b_pieces},
                                                 {"STAGE_ENTRIES", memory.stage_entries},
                                                 {"ENTRIES", memory.entries},
                                                 {"IS_LOOP", is_loop ? 1 : 0},
                                                 {"REPEATS", repeats}});
  draft.flag("MMA_LAYOUT", true);
  draft.flag("STAGED", tiling.is_staged());
  draft.flag("SHORT_STORE", has_short_store(plan, group));
  draft.words["EACH_TILE"] = is_loop ? "ROLLED " : "UNROLL ";
  for (const ValueId operand : problem.value.inputs) {
    if (tiling.is_staged() && is_loop) draft.ordered_reads.insert(stored_under(plan, group, operand));
  }
  return pass.finish(static_cast<int>(tiling.lanes()), tile_count(problem, tiling.tile) / repeats);
}

// Whether both operands are read, and the result is written, in whole pieces.
bool has_whole_pieces(const Plan& plan, const Fp16Problem& problem) {
  const Value& value = problem.value;
  const int64_t length = value.is<Conv>() ? plan.graph[value.inputs[1]].shape[1] : problem.sizes.k;
  return problem.a_along_k && length % kFp16Piece == 0 && problem.longest_run() == kFp16Piece;
}

}  // namespace

std::vector<Variant> mma_matmul_variants(const Plan& plan, const Group& group, const Target& target) {
  constexpr size_t kMostVariants = 4;
  const Fp16Problem problem(plan, group);
  if (!target.cooperative.has_mma_layout || !has_whole_pieces(plan, problem)) return {};
  std::vector<MmaTiling> tilings(std::begin(kMmaTilings), std::end(kMmaTilings));
  std::erase_if(tilings, [&](const MmaTiling& tiling) { return !suits(problem, tiling, target); });
  std::ranges::stable_sort(tilings, {}, [&](const MmaTiling& tiling) { return estimate_ns(problem, tiling, target); });
  std::vector<Variant> variants;
  for (const MmaTiling& tiling : std::span(tilings).first(std::min(tilings.size(), kMostVariants))) {
    const auto [m, n, k] = tiling.tile;
    variants.push_back(
        {fmt::format("{} {}x{}x{}, {} warps{}", tiling.is_staged() ? "half staged" : "direct", m, n, k,
                     tiling.lanes() / 32, tiling.warps_k > 1 ? fmt::format(", k split by {}", tiling.warps_k) : ""),
         [&, tiling] { return write_mma_matmul(plan, group, target, tiling); }});
  }
  return variants;
}

}  // namespace wg
