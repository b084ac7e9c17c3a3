// Attention of under four queries, as in a decoder's step.
#include <algorithm>

#include "engine/kernels/attention.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

// The keys are a cache and a few new ones, where they are joined in the group.
class DecodingWriter {
 public:
  DecodingWriter(const Plan& plan, const Group& group, const Target& target)
      : plan_(plan), group_(group), target_(target), axes_(plan.graph, group), old_keys_(axes_.key.size) {
    const Value& keys = plan.graph[stored_under(plan, group, plan.graph[group.scores].inputs[1])];
    const auto* concat = keys.as<Concat>();
    if (concat == nullptr || keys.shape[concat->axis] != axes_.key.size) return;
    const int64_t cached = plan.graph[keys.inputs[0]].shape[concat->axis];
    if (cached > 0 && axes_.key.size - cached <= kMostNewKeys) old_keys_ = cached;
  }

  // Few rows with many keys take two passes, so that they spread over the device.
  GroupSource write() const {
    const int64_t keys = axes_.key.size;
    const int64_t busy = target_.limits.busy_workgroups;
    const bool is_short = keys <= (target_.is_cpu ? 64 : 384);
    if (is_short || (2 * rows() >= busy && keys <= kMostHeldScores))
      return {{write_pass(true, true, axes_.value_head.size)}};
    int64_t slice = axes_.value_head.size;
    while (slice % 16 == 0 && rows() * axes_.value_head.size / slice < busy / 2) slice /= 2;
    return {{write_pass(true, false, 0), write_pass(false, true, slice)}, stats_shape()};
  }

 private:
  static constexpr int64_t kMostNewKeys = 4;
  static constexpr int64_t kMostHeldScores = 2048;

  int64_t rows() const { return axes_.batch.size * axes_.query.size; }
  Shape stats_shape() const { return {rows(), axes_.key.size}; }

  // With `key_count` under all the keys, the hook has less to choose from.
  void write_keys(PassWriter& pass, const char* name, int64_t key_count) const {
    pass.load_run_hook(name, "uint batch, uint d, uint k", plan_.graph[group_.scores].inputs[1], 8, [&](int64_t lane) {
      const Index line = variable("batch", axes_.batch.size) * axes_.head.size + lane_of_run(axes_.head, 8, lane);
      return line * axes_.key.size + variable("k", key_count);
    });
  }

  void write_values(PassWriter& pass, const char* name, int64_t key_count) const {
    pass.load_run_hook(name, "uint batch, uint k, uint d", plan_.graph[group_.anchor].inputs[1], 8, [&](int64_t lane) {
      const Index line = variable("batch", axes_.batch.size) * axes_.key.size + variable("k", key_count);
      return line * axes_.value_head.size + lane_of_run(axes_.value_head, 8, lane);
    });
  }

  // Whether the hooks so far read nothing that a pass writes.
  bool reads_only_given(PassWriter pass) const {
    return std::ranges::all_of(pass.finish(1, 1).kernel.slots,
                               [&](const Slot& slot) { return plan_.graph[slot.value].inputs.empty(); });
  }

  PassSource write_pass(bool scores, bool mixes, int64_t slice) const {
    const int64_t lanes = target_.is_cpu ? 128 : 256;
    const int64_t workgroup_size = std::max(lanes, round_up(slice, 128));
    const int64_t runs = old_keys_ * std::max(scores ? axes_.head.size : 0, slice) / 8;
    const int64_t items =
        std::clamp<int64_t>(divide_up(runs, workgroup_size), 1, target_.is_cpu ? 1 : (scores && mixes ? 4 : 8));
    const int64_t new_keys = axes_.key.size - old_keys_;
    PassWriter pass(plan_, group_, target_, "decoding_attention.kernel");
    if (scores) write_keys(pass, "load_old_key", old_keys_);
    if (mixes) write_values(pass, "load_old_value", old_keys_);
    pass.draft.flag("STARTS_EARLY", reads_only_given(pass));
    if (scores && new_keys > 0) write_keys(pass, "load_key", axes_.key.size);
    if (mixes && new_keys > 0) write_values(pass, "load_value", axes_.key.size);
    if (scores) {
      const Coordinates at{axes_.batch, axes_.query, axes_.head};
      pass.load_run_hook("load_query", at.parameters(), plan_.graph[group_.scores].inputs[0], 8,
                         at.runs_along_column(8));
      write_score_hook(pass, axes_, 1);
    }
    if (mixes) {
      const Coordinates at{axes_.batch, axes_.query, axes_.value_head};
      write_weight_hook(pass, axes_);
      pass.store_hook(at.parameters(), at);
    }
    if (scores != mixes) pass.stats_hook(scores, stats_shape());
    const int64_t parts =
        mixes ? axes_.value_head.size / slice : divide_up(old_keys_, workgroup_size / (axes_.head.size / 8) * items);
    pass.draft.flag("SCORES", scores);
    pass.draft.flag("MIXES", mixes);
    pass.draft.flag("ONE_PASS", scores && mixes);
    pass.draft.flag("HAS_NEW", new_keys > 0);
    pass.draft.words["FIRST_KEY"] = mixes ? "0u" : "part * CHUNK";
    pass.draft.constants = {{"QUERIES", axes_.query.size},
                            {"OLD", old_keys_},
                            {"NEW", new_keys},
                            {"HEAD", axes_.head.size},
                            {"SLICE", slice},
                            {"ITEMS", items},
                            {"PARTS", parts}};
    return pass.finish(static_cast<int>(workgroup_size), rows() * parts);
  }

  const Plan& plan_;
  const Group& group_;
  const Target& target_;
  AttentionAxes axes_;
  int64_t old_keys_;
};

}  // namespace

GroupSource generate_decoding_attention(const Plan& plan, const Group& group, const Target& target) {
  return DecodingWriter(plan, group, target).write();
}

}  // namespace wg
