#include "capture/recorders/vulkan/values.h"

#include <algorithm>

#include "capture/recorders/vulkan/loaded_addresses.h"
#include "capture/recorders/vulkan/statistics/changes.h"

namespace wg::layer {
namespace {

std::vector<int64_t> shape_of(const View& view, int64_t size) {
  std::vector<int64_t> shape;
  if (view.resource->image == VK_NULL_HANDLE) {
    shape = {size / view.texel.bytes};
  } else {
    const int64_t slices = int64_t{view.extent.depth} * view.subresource.layerCount;
    if (slices > 1) shape.push_back(slices);
    shape.insert(shape.end(), {view.extent.height, view.extent.width});
  }
  if (view.texel.channels > 1) shape.push_back(view.texel.channels);
  return shape;
}

// Descriptors that were written late, and buffers that were destroyed, make the two launches differ.
std::optional<size_t> find_recorded(const Slot& slot, const Launch& recorded) {
  const auto same = std::ranges::find_if(recorded.slots, [&](const Slot& other) {
    return other.port == slot.port && other.element == slot.element && other.range == slot.range;
  });
  return same == recorded.slots.end() ? std::nullopt : std::optional<size_t>(same - recorded.slots.begin());
}

bool holds_nan_or_inf(const spool::Summary& summary) {
  return std::ranges::any_of(summary.runs, [](const auto& run) { return run.kind != capture::Special::NearLimit; });
}

class ValueReader {
 public:
  ValueReader(Session& session, Launches& launches, const RecordedPass& recorded, std::shared_ptr<Launch> launch)
      : session_(session),
        launches_(launches),
        recorded_(recorded),
        slots_(slots_of(*launch)),
        pass_{.launch = std::move(launch)} {}

  PassValues read() {
    for (CopiedSlot& copied : slots_) find_bytes(copied);
    describe();
    std::vector<spool::SlotValues>& all = pass_.values.slots;
    for (spool::SlotValues& values : all) add_summaries(values);
    // Bytes that were copied beside statistics are wanted only of a pass that may have a fault.
    const bool may_be_faulty = std::ranges::any_of(all, [&](const spool::SlotValues& values) {
      const bool is_copied_output = values.before_summary.size == 0 && !slots_[values.slot].after.empty();
      return is_copied_output || holds_nan_or_inf(values.after_summary);
    });
    for (spool::SlotValues& values : all) add_bytes(values, may_be_faulty);
    return std::move(pass_);
  }

 private:
  void find_bytes(CopiedSlot& copied) const {
    copied.gap = &recorded_.gap;
    if (recorded_.results == nullptr) return;
    const std::optional<size_t> index = find_recorded(copied.slot, recorded_.launch);
    copied.gap = &kBoundLate;
    if (!index) return;
    const Copy& copy = recorded_.detail.copies.at(*index);
    copied.gap = copy.gap;
    if (copy.before) copied.before = recorded_.results->bytes(*copy.before);
    if (copy.after) copied.after = recorded_.results->bytes(*copy.after);
  }

  // Adds the slots that addresses in memory lead to. Returns why some that are written may be missing.
  const Gap* add_loaded_slots(spirv::DispatchContents& code) {
    const spirv::Reflection& reflection = pass_.launch->kernel->reflection();
    const Gap* missed = &recorded_.gap;
    if (recorded_.results != nullptr) {
      missed =
          follow_addresses({reflection, code, launches_.addresses(), recorded_.detail, *recorded_.results}, slots_);
      if (missed != nullptr) pass_.losses.add(*missed);
    }
    std::vector<Slot> all;
    all.reserve(slots_.size());
    for (const CopiedSlot& copied : slots_) all.push_back(copied.slot);
    pass_.launch = launches_.with_slots(*pass_.launch, std::move(all));
    return reflection.writes_through_loaded_address() ? missed : nullptr;
  }

  void describe() {
    const std::shared_ptr<Launch> launch = pass_.launch;
    Kernel& kernel = *launch->kernel;
    const Gap* unseen = launch->unseen;
    const auto take = [&](const LaunchCode& code) {
      pass_.values.slots = code.slots;
      if (code.unseen != nullptr) pass_.values.unseen = code.unseen;
      if (unseen != nullptr) pass_.values.unseen = unseen->clause;
    };
    if (launch->grid != Grid{} && !kernel.reflection().loads_addresses()) return take(code_of(*launch));
    const bool is_grid_known = launch->grid != Grid{} || (recorded_.results != nullptr && recorded_.detail.grid);
    const spirv::Dispatch dispatch = dispatch_of(*launch, is_grid_known);
    spirv::DispatchContents code(kernel.reflection(), kernel.accesses(), dispatch);
    const Gap* missed = kernel.reflection().loads_addresses() ? add_loaded_slots(code) : nullptr;
    if (unseen == nullptr) unseen = missed;
    take(describe_slots(*pass_.launch, code, slots_));
  }

  void add_summaries(spool::SlotValues& values) {
    CopiedSlot& copied = slots_[values.slot];
    const std::optional<size_t> index = find_recorded(copied.slot, recorded_.launch);
    if (recorded_.results == nullptr || !index) return;
    const Copy& copy = recorded_.detail.copies.at(*index);
    if (!copy.summary_before) return;
    // The types were settled before an indirect grid was known.
    const LaunchCode& code = code_of(recorded_.launch);
    values.dtype = code.slots[*index].dtype;
    values.members = code.slots[*index].members;
    values.type_source = code.slots[*index].type_source;

    const SummaryPlan& plan = *code.plan_of(*index);
    const Staging& staging = *recorded_.results;
    const Place& place = *copy.summary_before;
    const Blocks before(plan,
                        recorded_.cargo != nullptr ? recorded_.cargo->results(staging, place) : staging.bytes(place));
    values.before_summary = before.summary();
    if (copy.summary_after) {
      const Blocks after(plan, staging.bytes(*copy.summary_after));
      values.after_summary = after.summary();
      values.changes = compare_blocks(before, after, values.use);
    }
    if (std::ssize(copied.before) < plan.size) copied.before = copied.after = {};
    copied.gap = plan.size + plan.element->bytes <= copied.slot.range.size ? &kCut : nullptr;
  }

  void add_bytes(spool::SlotValues& values, bool may_be_faulty) {
    const CopiedSlot& copied = slots_[values.slot];
    const Range& range = copied.slot.range;
    if (may_be_faulty || values.before_summary.size == 0) {
      // The store takes a slot's statistics and changes from its bytes, which are exact.
      if (!copied.before.empty()) {
        values.before_summary = values.after_summary = {};
        values.changes = {};
      }
      values.before = session_.spool.keep(copied.before, range.offset);
      values.after = session_.spool.keep(copied.after, range.offset);
    }
    const int64_t size = std::max(std::ssize(copied.before), values.before_summary.size);
    if (range.view && range.view->texel.bytes > 0 && size > 0 && size % range.view->texel.bytes == 0)
      values.shape = shape_of(*range.view, size);
    if (copied.gap == nullptr) return;
    values.unread = copied.gap->clause;
    if (recorded_.results != nullptr) pass_.losses.add(*copied.gap);
  }

  Session& session_;
  Launches& launches_;
  const RecordedPass& recorded_;
  std::vector<CopiedSlot> slots_;
  PassValues pass_;
};

}  // namespace

PassValues read_values(Session& session, Launches& launches, const RecordedPass& recorded,
                       std::shared_ptr<Launch> launch) {
  return ValueReader(session, launches, recorded, std::move(launch)).read();
}

}  // namespace wg::layer
