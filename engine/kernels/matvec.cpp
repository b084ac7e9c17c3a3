// Matmuls of under four rows, which stream their right operand along k.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "engine/kernels/matmul.h"
#include "engine/kernels/scalar.h"
#include "engine/plan/layout.h"
#include "engine/plan/vector_fusion.h"

namespace wg {
namespace {

// The reads of 16 bytes that an invocation has in flight.
constexpr int64_t kHeldPieces = 8;

struct Stream {
  MatmulSizes sizes;
  std::vector<ValueId> matmuls;  // the anchor, and its twin if it has one
  int64_t run = 4;               // as many elements of the right operand as 16 bytes hold
  bool holds = true;             // the right operands are plain fp16, and wait in registers as they are stored
  bool is_given = true;          // no pass writes them

  Stream(const Plan& plan, const Group& group)
      : sizes(matmul_sizes(plan.graph, plan.graph[group.anchor])), matmuls{group.anchor} {
    if (const ValueId twin = twin_in(plan.graph, group); twin != kNoValue) matmuls.push_back(twin);
    for (const ValueId matmul : matmuls) {
      const ValueId operand = plan.graph[matmul].inputs[1];
      const ValueId under = stored_under(plan, group, operand);
      if (const auto stored = plan.stored.find(under); stored != plan.stored.end())
        run = std::max<int64_t>(run, 128 / bits_of(stored->second.dtype));
      const std::optional<Fp16Operand> fp16 = as_fp16(plan, group, operand);
      holds &= fp16 && fp16->factor == 1;
      is_given &= plan.graph[under].inputs.empty();
    }
  }

  int64_t steps(int64_t lanes) const { return divide_up(sizes.k / run, lanes); }
};

struct StreamShape {
  int64_t lanes, columns;

  bool operator==(const StreamShape&) const = default;
};

// load_a() then takes the row's `centre` and `factor`.
void write_norm(PassWriter& pass, const Value& value, const Coordinates& at, int64_t run) {
  const Normalize& norm = *value.as<Normalize>();
  pass.load_run_hook("load_unnormalised", at.parameters(), value.inputs[0], run, at.runs_along_column(run));
  pass.draft.flag("NORM", true);
  pass.draft.words["CENTRE"] = norm.centre ? "divide(row_sum(batch, m, lane, 0.0f, false), float(K))" : "0.0f";
  pass.draft.words["EPSILON"] = float_literal(norm.epsilon);
}

PassSource write_matvec(const Plan& plan, const Group& group, const Target& target, const StreamShape& shape) {
  const Graph& graph = plan.graph;
  const Stream stream(plan, group);
  const auto [batches, m, n, k] = stream.sizes;
  const Coordinates a{{"batch", batches}, {"m", m}, {"k", k}};
  const Coordinates b{a.batch, a.column, {"n", n}};
  const Coordinates c{a.batch, a.row, b.column};
  const bool is_cuda = target.language == Language::Cuda;
  PassWriter pass(plan, group, target, "vector.kernel");
  const ValueId norm = norm_in(graph, group);
  if (norm != kNoValue) write_norm(pass, graph[norm], a, stream.run);
  pass.draft.flag("CUDA", is_cuda);
  pass.draft.words["STATISTICS"] = norm == kNoValue ? "" : "centre, factor, ";
  pass.load_run_hook("load_a", a.parameters() + (norm == kNoValue ? "" : ", float centre, float factor"),
                     graph[group.anchor].inputs[0], stream.run, a.runs_along_column(stream.run));
  for (const ValueId matmul : stream.matmuls) {
    const std::string name = matmul == group.anchor ? "b" : "twin";
    const ValueId operand = graph[matmul].inputs[1];
    if (stream.holds) {
      write_matrix_pieces(pass, "piece_" + name, operand, true, 1, stream.run, is_cuda);
    } else {
      pass.load_run_hook("load_" + name, b.parameters(), operand, stream.run, b.runs_along_row(stream.run));
    }
  }
  pass.begin(fmt::format("void store({}, float results[{}])", c.parameters(), stream.matmuls.size()));
  for (size_t i = 0; i < stream.matmuls.size(); ++i) pass.given(stream.matmuls[i], fmt::format("results[{}]", i));
  pass.write(group.output, c(), pass.evaluate(group.output, c()));
  pass.end();

  const int64_t sums = shape.columns * std::ssize(stream.matmuls);
  const int64_t steps = stream.steps(shape.lanes);
  const int64_t rounds = divide_up(steps, std::max<int64_t>((target.is_cpu ? 2 : kHeldPieces) / sums, 1));
  pass.draft.flag("HOLDS", stream.holds);
  pass.draft.flag("STARTS_EARLY", stream.holds && stream.is_given);
  pass.draft.flag("TWIN", stream.matmuls.size() > 1);
  pass.draft.constants = {{"M", m},
                          {"N", n},
                          {"K", k},
                          {"RUN", stream.run},
                          {"COLUMNS", shape.columns},
                          {"SUMS", sums},
                          {"HELD", divide_up(steps, rounds)},
                          {"MOST_SUBGROUPS", is_cuda ? shape.lanes / 32 : shape.lanes}};
  return pass.finish(static_cast<int>(shape.lanes), batches * m * divide_up(n, shape.columns));
}

// Each invocation holds all its weights at once where it can, and there are workgroups for every multiprocessor.
std::vector<StreamShape> holding_shapes(const Stream& stream, const Limits& limits) {
  const auto runs = static_cast<uint64_t>(stream.sizes.k / stream.run);
  const auto shape_for = [&](int64_t lanes, int64_t pieces) {
    const int64_t steps = stream.steps(lanes) * std::ssize(stream.matmuls);
    const int64_t most = std::max<int64_t>(2 * stream.sizes.n / limits.busy_workgroups, 1);
    const int64_t columns = std::min(std::max<int64_t>(pieces / steps, 2), most);
    return StreamShape{lanes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(columns)))};
  };
  const auto lanes = std::clamp<int64_t>(static_cast<int64_t>(std::bit_floor(runs)), 32, 256);
  return {shape_for(lanes, kHeldPieces), shape_for(std::max<int64_t>(lanes / 2, 32), kHeldPieces),
          shape_for(lanes, kHeldPieces / 2), shape_for(std::max<int64_t>(lanes / 2, 32), 2 * kHeldPieces)};
}

std::vector<StreamShape> decoding_shapes(const Stream& stream, const Limits& limits) {
  const auto runs = static_cast<uint64_t>(stream.sizes.k / stream.run);
  const auto lanes = std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(runs / 2)), 32, 128);
  const bool is_wide = stream.sizes.n >= 16 * limits.busy_workgroups;
  std::vector<StreamShape> shapes{{lanes, is_wide ? 4 : 1}, {lanes, 2}, {2 * lanes, is_wide ? 4 : 1}};
  if (is_wide) shapes.push_back({2 * lanes, 2});
  if (is_wide && lanes > 32) shapes.insert(shapes.end(), {{lanes / 2, 2}, {lanes / 2, 4}, {32, 2}});
  return shapes;
}

}  // namespace

std::vector<Variant> matvec_variants(const Plan& plan, const Group& group, const Target& target) {
  const Stream stream(plan, group);
  std::vector<StreamShape> shapes{{32, 1}, {32, 2}};
  if (!target.is_cpu) shapes = (stream.holds ? holding_shapes : decoding_shapes)(stream, target.limits);
  std::vector<Variant> variants;
  for (const StreamShape& shape : shapes) {
    if (&*std::ranges::find(shapes, shape) != &shape) continue;
    variants.push_back({fmt::format("vector, {} lanes to {} columns", shape.lanes, shape.columns),
                        [&, shape] { return write_matvec(plan, group, target, shape); }});
  }
  return variants;
}

}  // namespace wg
