// What a launch's code says of each of its buffers: the types of the values, and whether it reads or writes them.
#pragma once

#include "capture/recorders/vulkan/launch.h"
#include "capture/recorders/vulkan/statistics/plan.h"
#include "engine/spirv/contents.h"

namespace wg::layer {

// One slot of a pass, with its bytes once they are known.
struct CopiedSlot {
  Slot slot;
  std::vector<size_t> ports;  // all that lead to it
  std::span<const std::byte> before;
  std::span<const std::byte> after;
  const Gap* gap = nullptr;  // why the bytes are missing or short
  bool is_sure = true;       // The kernel's accesses of these ports are of this buffer, and not only perhaps.
};

struct LaunchCode {
  std::vector<spool::SlotValues> slots;  // without their values
  const char* unseen = nullptr;          // why the code may write values that are in none of them
  std::vector<std::optional<SummaryPlan>> plans;

  // Null where the device cannot take the slot's statistics.
  const SummaryPlan* plan_of(size_t slot) const { return plans[slot] ? &*plans[slot] : nullptr; }
};

// A grid that is not known is shown as 0, and may be any.
spirv::Dispatch dispatch_of(const Launch& launch, bool is_grid_known);
// Without bytes.
std::vector<CopiedSlot> slots_of(const Launch& launch);
LaunchCode describe_slots(const Launch& launch, spirv::DispatchContents& code, const std::vector<CopiedSlot>& slots);
// The same of its own slots, with a grid of 0 taken as unknown. It is worked out once, and lasts as long as the launch.
const LaunchCode& code_of(const Launch& launch);

}  // namespace wg::layer
