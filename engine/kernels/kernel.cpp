#include "engine/kernels/kernel.h"

#include <array>

#include "engine/kernels/anchors.h"
#include "engine/kernels/hooks.h"
#include "engine/kernels/scalar.h"
#include "engine/plan/vector_fusion.h"

namespace wg {

std::string_view name_of(Role role) {
  constexpr std::array kNames{"input", "scales", "zero_points", "stats", "output"};
  return kNames.at(static_cast<size_t>(role));
}

PassSource elementwise_pass(const Plan& plan, const Group& group, const Target& target, ValueId id) {
  constexpr int kWorkgroupSize = 256;
  PassWriter pass(plan, group, target, "elementwise.kernel");
  const int64_t count = plan.graph[id].count();
  const std::optional<Rows>& moved = plan.stored.at(group.output).moved;
  const int64_t run = run_length(plan, group, moved ? moved->length : count);
  const auto flat = [&](int64_t lane) {
    return pass.from_memory(group.output, variable("i", count / run) * run + Index{.offset = lane});
  };
  pass.load_run_hook("compute", "uint i", id, run, flat);
  pass.store_run_hook("uint i", group.output, run, flat);
  const bool is_long = !target.is_cpu && count / run >= target.limits.busy_workgroups * kWorkgroupSize * 8;
  const int64_t items = is_long ? (run == 1 ? 4 : 2) : 1;
  pass.draft.constants = {{"RUNS", count / run}, {"RUN", run}, {"ITEMS", items}};
  pass.draft.words["T"] = computed_type(plan.graph[id].dtype);
  return pass.finish(kWorkgroupSize, divide_up(count / run, kWorkgroupSize * items));
}

int64_t run_length(const Plan& plan, const Group& group, int64_t length) {
  constexpr int64_t kLeastCount = 4096;
  const int bits = bits_of(plan.stored.at(group.output).dtype);
  const int64_t run = bits <= 16 ? 8 : 4;
  // Each lane repeats the group's steps in the code.
  const bool is_short = std::ssize(group.members) * run <= 256;
  return bits <= 32 && length % run == 0 && plan.graph[group.output].count() >= kLeastCount && is_short ? run : 1;
}

std::vector<std::string> variants_of(const Plan& plan, const Group& group, const Target& target) {
  std::vector<std::string> names;
  for (Variant& variant : matmul_variants(plan, group, target)) names.push_back(std::move(variant.name));
  if (names.size() == 1) names.clear();
  return names;
}

GroupSource generate(const Plan& plan, const Group& group, const Target& target, size_t variant) {
  if (group.anchor == kNoValue) return {{elementwise_pass(plan, group, target, group.output)}};
  if (is_decoding_attention(plan.graph, group)) return generate_decoding_attention(plan, group, target);
  if (const std::vector<Variant> variants = matmul_variants(plan, group, target); !variants.empty())
    return {{variants.at(variant).write()}};
  const Value& anchor = plan.graph[group.anchor];
  if (anchor.is<Softmax>() || anchor.is<Normalize>()) return generate_softmax_or_norm(plan, group, target);
  if (anchor.is<Scan>()) return generate_scan(plan, group, target);
  if (anchor.is<Scatter>()) return generate_scatter(plan, group, target);
  if (anchor.is<Reduce>() && anchor.as<Reduce>()->kind < Reduce::Kind::ArgMin)
    return generate_reduce(plan, group, target);
  return generate_selection(plan, group, target);
}

}  // namespace wg
