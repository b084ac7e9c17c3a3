#include "capture/analysis/diff/results.h"

#include <algorithm>

#include "capture/analysis/memory/range_map.h"
#include "capture/analysis/values/pass_role.h"
#include "capture/store/snapshot_hashes.h"

namespace wg::capture {

namespace {

Result::Product product_in(const Reader& reader, Id scope) {
  const std::string name = scope == 0 ? "" : reader.scope(scope).name;
  if (name == "aten::mm") return Result::Product::WithoutBias;
  return name == "aten::addmm" ? Result::Product::WithBias : Result::Product::None;
}

}  // namespace

std::vector<Result> list_results(const Reader& reader, std::vector<PassPairs::Step> steps, const Progress& progress) {
  constexpr int64_t kPassesPerReport = 1024;
  constexpr int64_t kSuperseded = -1;
  std::ranges::sort(steps, {}, &PassPairs::Step::pass);
  SnapshotHashes hashes(reader);
  HeldValues values(reader);
  PassRoles roles(reader);
  std::vector<Result> results;
  RangeMap<size_t> held;  // Which result lies where.
  int64_t done = 0;
  for (const PassPairs::Step& step : steps) {
    if (done++ % kPassesPerReport == 0) progress(kComparingStage, done, std::ssize(steps));
    const std::vector<SnapshotHash> snapshots = hashes.of(step.pass);
    if (snapshots.empty()) continue;
    const Pass pass = reader.pass(step.pass);
    // A compiler's trials far outnumber a short program's own passes.
    if (roles.of(pass).is_trial || roles.is_tuning_trial(pass)) continue;
    const std::vector<Binding> bindings = reader.bindings(pass);
    for (const Binding& binding : bindings) {
      if (binding.role == "output") continue;
      held.for_each_over(range_of(binding), [&](const MemoryRange& /*stretch*/, size_t result) {
        if (results[result].first_reader == 0) results[result].first_reader = pass.id;
      });
    }
    for (const SnapshotHash& snapshot : snapshots) {
      const auto binding = std::ranges::find(bindings, snapshot.slot, &Binding::slot);
      if (snapshot.moment != Moment::After || binding == bindings.end() || !binding->written) continue;
      const ValuePlace place{step.launch, step.pass, snapshot.slot};
      const HeldValue output = values.at(place, snapshot.value);
      const Value& value = output.value;
      const Result::Product product = product_in(reader, pass.scope);
      // cuBLAS may zero its output, sum into it and add the bias with a kernel each. Only the last is the result.
      held.for_each_over(range_of(*binding), [&](const MemoryRange& /*stretch*/, size_t earlier) {
        const Id writer = results[earlier].place.pass;
        const bool is_near = product != Result::Product::None && writer != pass.id && pass.id - writer <= 2;
        if (is_near && reader.pass(writer).scope == pass.scope && binding->role != "output")
          results[earlier].count = kSuperseded;
      });
      held.set(range_of(*binding), results.size());
      results.push_back({.place = place,
                         .value = value.id,
                         .count = output.count(),
                         .is_float = is_float(value.dtype),
                         .stats = value.stats,
                         .rms = output.rms,
                         .product = product});
    }
  }
  std::erase_if(results, [](const Result& result) { return result.count == kSuperseded; });
  // What is left of a tuner's emptying of the cache.
  std::erase_if(results, [](const Result& result) {
    constexpr int64_t kLarge = int64_t{1} << 18;
    return result.first_reader == 0 && result.count >= kLarge && result.stats.zero_count == result.count;
  });
  return results;
}

double distance_between(const Result& one, const Result& other) {
  const TensorStats& a = one.stats;
  const TensorStats& b = other.stats;
  constexpr double kWeightOfScale = 0.1;
  const bool has_rms = one.rms > 0 && other.rms > 0;
  const auto largest = [](const TensorStats& stats) { return std::max(-stats.min, stats.max); };
  const double scale_a = has_rms ? one.rms : largest(a);
  const double scale_b = has_rms ? other.rms : largest(b);
  if (!(scale_a > 0 && scale_b > 0)) return scale_a > 0 || scale_b > 0 ? 1 : 0;
  const auto gap = [&](double TensorStats::*figure) { return std::abs(a.*figure / scale_a - b.*figure / scale_b); };
  const double extremes = std::max(gap(&TensorStats::min), gap(&TensorStats::max)) * scale_a / largest(a);
  return std::max(extremes, gap(&TensorStats::mean)) + kWeightOfScale * std::abs(std::log(scale_b / scale_a));
}

}  // namespace wg::capture
