#include "engine/kernels/fp16_matmul.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "engine/base/text.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

struct MatrixTiling {
  int64_t m, n, k;
  int64_t warps_m, warps_n, warps_k;
  int64_t stages;  // tiles in shared memory at once
  int64_t ahead;   // tiles on their way from memory; wgmma may still be reading the stages that this leaves over
  bool is_warpgroup = false;
  bool is_early = false;  // in GLSL, a tile is replaced before its last fragments are multiplied

  int64_t warps() const { return warps_m * warps_n * warps_k; }
};

// In entries of 16 bytes.
struct Memory {
  int64_t b_lines, b_pieces, a_entries, stage_entries, stages, entries;

  Memory(const Fp16Problem& problem, const MatrixTiling& tiling)
      : b_lines(problem.b_along_k ? tiling.n : tiling.k),
        b_pieces((problem.b_along_k ? tiling.k : tiling.n) / kFp16Piece),
        a_entries(tiling.m * (tiling.k / kFp16Piece + (tiling.is_warpgroup ? 0 : 1))),
        stage_entries(a_entries + b_lines * (b_pieces + (tiling.is_warpgroup ? 0 : 1))),
        stages(std::min(tiling.stages, divide_up(problem.sizes.k, tiling.k))),
        entries(std::max(stages * stage_entries, tiling.warps_k * tiling.warps_m * 16 * (tiling.n / 4 + 2))) {}
};

std::vector<MatrixTiling> tilings_of(const Target& target) {
  if (target.matrix_units == MatrixUnits::Emulated) return {{32, 32, 32, 2, 1, 1, 1, 1}, {32, 32, 32, 1, 2, 2, 1, 2}};
  if (target.language == Language::Glsl) {
    std::vector<MatrixTiling> tilings{{128, 256, 32, 2, 4, 1, 1, 1}, {128, 128, 64, 2, 4, 1, 1, 1},
                                      {128, 128, 32, 2, 4, 1, 1, 1}, {128, 128, 32, 2, 2, 1, 1, 1},
                                      {64, 64, 64, 2, 2, 1, 1, 1},   {64, 64, 128, 2, 2, 2, 1, 1}};
    for (MatrixTiling& tiling : tilings) tiling.is_early = true;
    tilings.insert(tilings.end(), {{128, 192, 64, 2, 4, 1, 1, 1},
                                   {128, 128, 64, 2, 4, 1, 1, 1},
                                   {128, 128, 64, 4, 4, 1, 1, 1},
                                   {256, 64, 64, 8, 2, 1, 1, 1},
                                   {64, 64, 64, 2, 2, 1, 1, 2},
                                   {64, 32, 128, 2, 1, 4, 1, 2},
                                   {32, 32, 256, 1, 1, 8, 1, 1},
                                   {16, 32, 256, 1, 1, 8, 1, 1},
                                   {16, 16, 512, 1, 1, 16, 1, 1},
                                   {32, 32, 64, 2, 2, 1, 1, 2}});
    return tilings;
  }
  std::vector<MatrixTiling> tilings{{128, 128, 32, 2, 4, 1, 2, 1}, {128, 64, 32, 2, 2, 1, 3, 2},
                                    {64, 64, 32, 2, 2, 1, 4, 3},   {64, 32, 128, 2, 1, 4, 4, 3},
                                    {32, 32, 128, 1, 1, 8, 5, 4},  {32, 32, 64, 2, 1, 2, 4, 3},
                                    {16, 32, 256, 1, 1, 8, 4, 3},  {16, 16, 256, 1, 1, 8, 6, 5}};
  if (target.matrix_units != MatrixUnits::Warpgroup) return tilings;
  tilings.front() = {128, 256, 64, 8, 1, 1, 4, 2, true};
  tilings.insert(tilings.end(), {{128, 192, 64, 8, 1, 1, 5, 3, true},
                                 {128, 128, 64, 8, 1, 1, 3, 2, true},
                                 {128, 128, 64, 8, 1, 1, 6, 4, true},
                                 {128, 64, 64, 8, 1, 1, 4, 3, true},
                                 {128, 64, 64, 4, 1, 1, 3, 2, true},
                                 {64, 128, 64, 4, 1, 1, 4, 3, true},
                                 {64, 64, 64, 4, 1, 1, 4, 3, true},
                                 {64, 64, 128, 4, 1, 1, 5, 3, true}});
  return tilings;
}

// A rough model of one multiprocessor, fitted to an H100, which only has to put the likely winners first. Every
// workgroup takes its share of the units, and those that are resident together wait for memory together.
int64_t estimate_ns(const Fp16Problem& problem, const MatrixTiling& tiling, const Target& target) {
  const MatmulSizes& sizes = problem.sizes;
  const bool is_cuda = target.language == Language::Cuda;
  const int64_t steps = divide_up(sizes.k, tiling.k);
  const int64_t sums = tiling.m * tiling.n * tiling.warps_k;
  const int64_t threads = 32 * tiling.warps();
  const int64_t loading_ns = (tiling.m + tiling.n) * tiling.k / (is_cuda ? 52 : 30);
  const int64_t multiplying_ns = tiling.m * tiling.n * tiling.k / (tiling.is_warpgroup ? 2300 : (is_cuda ? 650 : 1500));
  const int64_t busy_ns = steps * std::max(loading_ns, multiplying_ns) + sums / 6;
  const int64_t waiting_ns = (is_cuda ? 360 + 80 * steps : 1500 + 300 * steps) + 6 * tiling.m * tiling.n / threads;

  const int64_t workgroups = sizes.batch * divide_up(sizes.m, tiling.m) * divide_up(sizes.n, tiling.n);
  const int64_t waves = divide_up(workgroups, target.limits.busy_workgroups / 2 + 4);
  const int64_t resident =
      std::min(target.shared_bytes / (16 * Memory(problem, tiling).entries), 65536 / (70 * threads + sums));
  return waves * busy_ns + divide_up(waves, std::max<int64_t>(resident, 1)) * waiting_ns;
}

// The tests that put a piece's lane outside a matrix that the tiles overhang.
std::string outside_matrix(const Axis& line, int64_t tile_lines, const Axis& piece, int64_t tile_length, int64_t lane,
                           const std::string& also = {}) {
  std::vector<std::string> tests;
  if (line.size % tile_lines != 0) tests.push_back(fmt::format("{} >= {}u", line.name, line.size));
  if (piece.size % tile_length != 0)
    tests.push_back(fmt::format("{} >= {}u", piece.name, divide_up(piece.size - lane, kFp16Piece)));
  if (!also.empty()) tests.push_back(also);
  return join(tests, " || ");
}

void write_conv_pieces(PassWriter& pass, const Fp16Problem& problem, const Fp16Tile& tiling, bool is_async) {
  const Value& value = problem.value;
  const MatmulSizes& sizes = problem.sizes;
  const int64_t channels = pass.graph[value.inputs[1]].shape[1];
  const Index batch = variable("batch", sizes.batch);
  const Axis piece{"piece", sizes.k};
  const char* parameters = "uint batch, uint line, uint piece";
  pass.piece_hook("piece_a", parameters, value.inputs[0], is_async, [&](int64_t lane) {
    const Index k = lane_of_run(piece, kFp16Piece, lane);
    const Index channel = batch * channels + pass.code.remainder(k, channels);
    const PassWriter::Spot spot =
        under_window(pass, value, channel, pass.code.quotient(k, channels), variable("line", sizes.m));
    return PassWriter::Spot{spot.flat,
                            outside_matrix({"line", sizes.m}, tiling.m, piece, tiling.k, lane, spot.outside)};
  });
  pass.piece_hook("piece_b", parameters, value.inputs[1], is_async, [&](int64_t lane) {
    const Index k = lane_of_run(piece, kFp16Piece, lane);
    const Index row = (batch * sizes.n + variable("line", sizes.n)) * channels + pass.code.remainder(k, channels);
    return PassWriter::Spot{row * (sizes.k / channels) + pass.code.quotient(k, channels),
                            outside_matrix({"line", sizes.n}, tiling.n, piece, tiling.k, lane)};
  });
}

void write_store(PassWriter& pass, const Fp16Problem& problem, int64_t run) {
  const Value& value = problem.value;
  const MatmulSizes& sizes = problem.sizes;
  const int64_t places = value.is<Conv>() ? sizes.m / value.shape[0] : 1;
  const Coordinates c{{"batch", sizes.batch}, {"m", sizes.m}, {"n", sizes.n}};
  const PassWriter::RunIndex in_image = [&](int64_t lane) {
    const Index m = variable("m", sizes.m);
    const Index channel = variable("batch", sizes.batch) * sizes.n + lane_of_run(c.column, run, lane);
    const Index row = pass.code.quotient(m, places) * value.shape[1] + channel;
    return row * places + pass.code.remainder(m, places);
  };
  const double factor = as_unit_operand(pass.plan, pass.group, value.inputs[0])->factor *
                        as_unit_operand(pass.plan, pass.group, value.inputs[1])->factor;
  pass.store_run_hook(c.parameters(), pass.group.anchor, run, value.is<Conv>() ? in_image : c.runs_along_column(run),
                      factor);
}

PassSource write_fp16(const Plan& plan, const Group& group, const Target& target, const MatrixTiling& tiling) {
  const Fp16Problem problem(plan, group);
  const Memory memory(problem, tiling);
  const MatmulSizes& sizes = problem.sizes;
  const bool is_cuda = target.language == Language::Cuda;
  PassWriter pass(plan, group, target, "fp16_matmul.kernel");
  Draft& draft = pass.draft;
  const Fp16Tile tile{tiling.m, tiling.n, tiling.k};
  const int64_t run = problem.longest_run();
  write_fp16_hooks(pass, problem, tile, run);
  draft.constants.insert(draft.constants.end(), {{"WARPS_M", tiling.warps_m},
                                                 {"WARPS_N", tiling.warps_n},
                                                 {"WARPS_K", tiling.warps_k},
                                                 {"B_LINES", memory.b_lines},
                                                 {"B_PIECES", memory.b_pieces},
                                                 {"A_ENTRIES", memory.a_entries},
                                                 {"STAGE_ENTRIES", memory.stage_entries},
                                                 {"STAGES", memory.stages},
                                                 {"ENTRIES", memory.entries}});
  const int64_t steps = divide_up(sizes.k, tiling.k);
  // Registers hold GLSL's tiles on their way, so its loop takes a whole set at a time.
  draft.constants.emplace_back("AHEAD", is_cuda ? std::min(tiling.ahead, steps) : std::gcd(tiling.ahead, steps));
  if (tiling.is_warpgroup) draft.constants.emplace_back("PENDING", tiling.stages - 1 - tiling.ahead);
  draft.flag("BF16", unit_dtype(plan, group) == DType::BF16);
  draft.flag("WARPGROUP", tiling.is_warpgroup);
  draft.flag("EARLY", tiling.is_early);
  draft.flag("A_ACROSS", !problem.a_along_k);
  draft.flag("STORE_ACROSS", problem.stores_across);
  draft.words.insert(
      {{"ALIGNED", tiling.is_warpgroup ? "__align__(1024) " : ""},
       {"SOME_UNROLLED", is_cuda ? "_Pragma(\"unroll 4\") " : (run == kFp16Piece && !target.is_cpu ? "UNROLL " : "")},
       {"WGMMA", tiling.is_warpgroup ? wgmma_statement(unit_dtype(plan, group), tiling.n, problem.b_along_k) : ""},
       {"B_PLACE",
        problem.b_along_k ? "first_n + line, tile * B_PIECES + piece" : "tile * TILE_K + line, first_n / 8u + piece"}});
  return pass.finish(static_cast<int>(32 * tiling.warps()), tile_count(problem, tile));
}

std::string name_of(const MatrixTiling& tiling, const Target& target) {
  const char* unit = target.language == Language::Cuda
                         ? (tiling.is_warpgroup ? "wgmma" : "mma")
                         : (target.matrix_units == MatrixUnits::Warp ? "cooperative" : "emulated");
  const std::string feeding = target.language == Language::Cuda
                                  ? counted(tiling.stages, "stage", "stages")
                                  : (tiling.is_early ? "replaced early" : fmt::format("{} ahead", tiling.ahead));
  return fmt::format("{} {}x{}x{}, {} warps{}, {}", unit, tiling.m, tiling.n, tiling.k, tiling.warps(),
                     tiling.warps_k > 1 ? fmt::format(", k split by {}", tiling.warps_k) : "", feeding);
}

}  // namespace

Fp16Problem::Fp16Problem(const Plan& plan, const Group& group)
    : value(plan.graph[group.anchor]), sizes(matmul_sizes(plan.graph, value)) {
  const int64_t last_axis = std::ssize(value.shape) - 1;
  a_along_k = step_along(plan, group, value.inputs[0], value.is<Conv>() ? 1 : last_axis) == 1;
  if (value.is<Conv>()) {
    std::swap(sizes.m, sizes.n);
    stores_across = sizes.m > value.shape[0] && !plan.stored.at(group.output).moved;
  } else {
    b_along_k = step_along(plan, group, value.inputs[1], last_axis) != 1;
  }
}

int64_t tile_count(const Fp16Problem& problem, const Fp16Tile& tile) {
  return problem.sizes.batch * divide_up(problem.sizes.m, tile.m) * divide_up(problem.sizes.n, tile.n);
}

void write_fp16_hooks(PassWriter& pass, const Fp16Problem& problem, const Fp16Tile& tile, int64_t run) {
  const MatmulSizes& sizes = problem.sizes;
  const bool is_async = pass.target.language == Language::Cuda;
  if (problem.value.is<Conv>()) {
    write_conv_pieces(pass, problem, tile, is_async);
  } else {
    const bool along_k = problem.b_along_k;
    write_matrix_pieces(pass, "piece_a", problem.value.inputs[0], false, tile.m, tile.k, is_async);
    write_matrix_pieces(pass, "piece_b", problem.value.inputs[1], along_k, along_k ? tile.n : tile.k,
                        along_k ? tile.k : tile.n, is_async);
  }
  write_store(pass, problem, run);
  const int64_t strip = std::gcd<int64_t>(divide_up(sizes.m, tile.m), divide_up(sizes.n, tile.n) >= 16 ? 8 : 1);
  pass.draft.constants = {{"M", sizes.m},     {"N", sizes.n},     {"K", sizes.k},   {"TILE_M", tile.m},
                          {"TILE_N", tile.n}, {"TILE_K", tile.k}, {"STRIP", strip}, {"RUN", run}};
  pass.draft.flag("B_ALONG_K", problem.b_along_k);
  flag_matrix_units(pass.draft, pass.target);
}

void flag_matrix_units(Draft& draft, const Target& target) {
  const bool is_emulated = target.matrix_units == MatrixUnits::Emulated;
  draft.flag(target.language == Language::Cuda ? "CUDA" : (is_emulated ? "EMULATED" : "COOPERATIVE"), true);
  const CooperativeMatrices& matrices = target.cooperative;
  draft.flag("KHR", matrices.is_khr);
  draft.flag("IN_PARTS", matrices.rows < 16 || matrices.columns < 16);
  draft.words["PART_ROWS"] = std::to_string(matrices.rows);
  draft.words["PART_COLUMNS"] = std::to_string(matrices.columns);
}

void write_matrix_pieces(PassWriter& pass, const std::string& name, ValueId operand, bool transposed, int64_t tile_rows,
                         int64_t tile_length, bool is_async) {
  const Shape& shape = pass.graph[operand].shape;
  const Axis batch{"batch", element_count(std::span(shape).first(shape.size() - 2))};
  const Axis line{"line", shape[shape.size() - (transposed ? 1 : 2)]};
  const Axis piece{"piece", shape[shape.size() - (transposed ? 2 : 1)]};
  const PassWriter::RunIndex flat = transposed ? Coordinates{batch, piece, line}.runs_along_row(kFp16Piece)
                                               : Coordinates{batch, line, piece}.runs_along_column(kFp16Piece);
  pass.piece_hook(name, Coordinates{batch, line, piece}.parameters(), operand, is_async, [&](int64_t lane) {
    return PassWriter::Spot{flat(lane), outside_matrix(line, tile_rows, piece, tile_length, lane)};
  });
}

std::vector<Variant> fp16_variants(const Plan& plan, const Group& group, const Target& target) {
  // The estimate knows less of what a Vulkan driver will make of a tiling.
  size_t most = target.language == Language::Glsl && group.flops >= 2'000'000'000 ? 9 : 6;
  const Fp16Problem problem(plan, group);
  std::vector<MatrixTiling> tilings = tilings_of(target);
  std::erase_if(tilings,
                [&](const MatrixTiling& tiling) { return 16 * Memory(problem, tiling).entries > target.shared_bytes; });
  std::ranges::stable_sort(tilings, {},
                           [&](const MatrixTiling& tiling) { return estimate_ns(problem, tiling, target); });
  std::vector<Variant> variants = mma_matmul_variants(plan, group, target);
  if (!variants.empty()) most = 1;
  for (const MatrixTiling& tiling : std::span(tilings).first(std::min(tilings.size(), most)))
    variants.push_back({name_of(tiling, target), [&, tiling] { return write_fp16(plan, group, target, tiling); }});
  return variants;
}

}  // namespace wg
