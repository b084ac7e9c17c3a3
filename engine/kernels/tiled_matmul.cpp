// Matmuls of any type, from scalar hooks. A convolution is one whose right operand is implicit.
#include <fmt/core.h>

#include <algorithm>

#include "engine/kernels/matmul.h"
#include "engine/kernels/scalar.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

void write_matmul_hooks(PassWriter& pass, const Value& value, const MatmulSizes& sizes) {
  const Axis batch{"batch", sizes.batch};
  const Coordinates a{batch, {"m", sizes.m}, {"k", sizes.k}};
  const Coordinates b{batch, {"k", sizes.k}, {"n", sizes.n}};
  const Coordinates c{batch, {"m", sizes.m}, {"n", sizes.n}};
  pass.load_hook("load_a", a.parameters(), value.inputs[0], a);
  pass.load_hook("load_b", b.parameters(), value.inputs[1], b);
  pass.store_hook(c.parameters(), c);
  const int64_t last = std::ssize(value.shape) - 1;
  pass.draft.flag("A_ALONG_K", step_along(pass.plan, pass.group, value.inputs[0], last) <= 1);
  pass.draft.flag("B_ALONG_K", step_along(pass.plan, pass.group, value.inputs[1], last) > 1);
}

// The matmul's batch is the convolution's group, m its output channel, and n its image and place.
void write_conv_hooks(PassWriter& pass, const Value& value, const MatmulSizes& sizes) {
  const Coordinates a{{"batch", sizes.batch}, {"m", sizes.m}, {"k", sizes.k}};
  const Index batch = variable("batch", sizes.batch);
  const Index m = variable("m", sizes.m);
  const Index k = variable("k", sizes.k);
  const Index n = variable("n", sizes.n);
  const int64_t taps = std::max<int64_t>(element_count(std::span(pass.graph[value.inputs[1]].shape).subspan(2)), 1);
  const auto channel = [&] { return batch * (sizes.k / taps) + pass.code.quotient(k, taps); };
  pass.load_hook("load_a", a.parameters(), value.inputs[1], [&] {
    if (!value.as<Conv>()->transposed) return a();
    const Index row = channel() * sizes.m + m;
    return row * taps + pass.code.remainder(k, taps);
  });
  const std::string_view type = computed_type(value.dtype);
  pass.begin(fmt::format("{} load_b(uint batch, uint k, uint n)", type));
  const PassWriter::Spot spot = under_window(pass, value, channel(), k, n);
  if (!spot.outside.empty()) pass.code.line(fmt::format("if ({}) return {}(0);", spot.outside, type));
  pass.code.line("return " + pass.evaluate(value.inputs[0], spot.flat) + ";");
  pass.end();
  pass.store_hook("uint batch, uint m, uint n", [&] {
    const int64_t places = sizes.n / value.shape[0];
    const Index image = pass.code.quotient(n, places);
    return (image * value.shape[1] + batch * sizes.m + m) * places + pass.code.remainder(n, places);
  });
  pass.draft.flag("A_ALONG_K", true);
}

struct Tiling {
  int64_t m, n, k, items_m, items_n;

  int workgroup_size() const { return static_cast<int>(m / items_m * n / items_n); }
  int64_t workgroups(const MatmulSizes& sizes) const {
    return sizes.batch * divide_up(sizes.m, m) * divide_up(sizes.n, n);
  }
};

// The largest tile that still keeps the device busy and is not mostly overhang, and then its neighbours.
std::vector<Tiling> tilings_for(const MatmulSizes& sizes, DType dtype, const Target& target) {
  if (target.is_cpu) return {{sizes.m <= 16 ? 16 : 32, 32, 8, 4, 4}, {16, 16, 16, 2, 2}};
  std::vector<Tiling> all{{64, 64, 16, 4, 4}, {32, 32, 32, 2, 2}, {16, 16, 64, 1, 1}};
  if (bits_of(dtype) <= 32) all.insert(all.begin(), {128, 128, 16, 8, 8});
  const auto best = std::find_if(all.begin(), all.end() - 1, [&](const Tiling& tiling) {
    return tiling.workgroups(sizes) * 2 >= target.limits.busy_workgroups && 2 * sizes.m > tiling.m &&
           2 * sizes.n > tiling.n;
  });
  std::vector<Tiling> tilings{*best};
  if (best + 1 != all.end()) tilings.push_back(best[1]);
  if (best != all.begin()) tilings.push_back(best[-1]);
  return tilings;
}

PassSource write_matmul(const Plan& plan, const Group& group, const Target& target,
                        const std::optional<Tiling>& tiling) {
  const Value& value = plan.graph[group.anchor];
  const MatmulSizes sizes = matmul_sizes(plan.graph, value);
  PassWriter pass(plan, group, target, tiling ? "tiled_matmul.kernel" : "dot.kernel");
  pass.require_iterations(sizes.k * 3 / 2);
  value.is<Conv>() ? write_conv_hooks(pass, value, sizes) : write_matmul_hooks(pass, value, sizes);
  pass.draft.words["T"] = computed_type(value.dtype);
  auto& constants = pass.draft.constants;
  constants = {{"BATCH", sizes.batch}, {"M", sizes.m}, {"N", sizes.n}, {"K", sizes.k}};
  if (!tiling) return pass.finish(256, divide_up(value.count(), 256));
  constants.insert(constants.end(), {{"TILE_M", tiling->m},
                                     {"TILE_N", tiling->n},
                                     {"TILE_K", tiling->k},
                                     {"ITEMS_M", tiling->items_m},
                                     {"ITEMS_N", tiling->items_n}});
  return pass.finish(tiling->workgroup_size(), tiling->workgroups(sizes));
}

}  // namespace

std::vector<Variant> tiled_variants(const Plan& plan, const Group& group, const Target& target) {
  const Value& value = plan.graph[group.anchor];
  const MatmulSizes sizes = matmul_sizes(plan.graph, value);
  if (sizes.m < 4 && sizes.k <= 256) return {{"dots", [&] { return write_matmul(plan, group, target, std::nullopt); }}};
  std::vector<Variant> variants;
  for (const Tiling& tiling : tilings_for(sizes, value.dtype, target)) {
    variants.push_back({fmt::format("scalar {}x{}x{}", tiling.m, tiling.n, tiling.k),
                        [&, tiling] { return write_matmul(plan, group, target, tiling); }});
  }
  return variants;
}

}  // namespace wg
