#include "engine/kernels/kernel.h"

#include <fmt/core.h>

#include <array>

#include "engine/kernels/anchors.h"
#include "engine/kernels/hooks.h"
#include "engine/kernels/scalar.h"

namespace wg {

std::string_view name_of(Role role) {
  constexpr std::array kNames{"input", "scales", "zero_points", "stats", "output"};
  return kNames.at(static_cast<size_t>(role));
}

PassSource elementwise_pass(const Plan& plan, const Group& group, const Target& target, ValueId id) {
  constexpr int kWorkgroupSize = 256;
  PassWriter pass(plan, group, target, "elementwise.kernel");
  const int64_t count = plan.graph[id].count();
  const std::string type(computed_type(plan.graph[id].dtype));
  pass.load_hook("compute", "uint i", id, [&] { return variable("i", count); });
  pass.begin(fmt::format("void store(uint i, {} result)", type));
  pass.write(group.output, variable("i", count), "result");
  pass.end();
  const int64_t items = !target.is_cpu && count >= target.limits.busy_workgroups * kWorkgroupSize * 8 ? 4 : 1;
  pass.draft.constants = {{"COUNT", count}, {"ITEMS", items}};
  pass.draft.words["T"] = type;
  return pass.finish(kWorkgroupSize, divide_up(count, kWorkgroupSize * items));
}

GroupSource generate(const Plan& plan, const Group& group, const Target& target) {
  if (group.anchor == kNoValue) return {{elementwise_pass(plan, group, target, group.output)}};
  if (group.softmax != kNoValue) return generate_attention(plan, group, target);
  const Value& anchor = plan.graph[group.anchor];
  if (anchor.is<MatMul>() || anchor.is<Conv>()) return generate_product(plan, group, target);
  if (anchor.is<Softmax>() || anchor.is<Normalize>()) return generate_softmax_or_norm(plan, group, target);
  if (anchor.is<Scan>()) return generate_scan(plan, group, target);
  if (anchor.is<Scatter>()) return generate_scatter(plan, group, target);
  if (anchor.is<Reduce>() && anchor.as<Reduce>()->kind < Reduce::Kind::ArgMin)
    return generate_reduce(plan, group, target);
  return generate_selection(plan, group, target);
}

}  // namespace wg
