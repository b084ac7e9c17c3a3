#include "capture/recorders/vulkan/launch_code.h"

#include <algorithm>

namespace wg::layer {
namespace {

// One buffer is often bound under several types, of which a specialisation constant chooses one.
// Read as one of the others, it would seem to hold NaNs.
void retype_unused(const std::vector<CopiedSlot>& slots, std::vector<spool::SlotValues>& all) {
  const auto is_used = [](const spool::SlotValues& values) {
    return values.use.reads != spool::Access::No || values.use.writes != spool::Access::No;
  };
  for (spool::SlotValues& unused : all) {
    const Range& range = slots[unused.slot].slot.range;
    if (is_used(unused) || range.view) continue;
    const auto alias = std::ranges::find_if(
        all, [&](const spool::SlotValues& other) { return is_used(other) && slots[other.slot].slot.range == range; });
    unused.type_source = alias == all.end() ? spool::TypeSource::Guessed : alias->type_source;
    if (alias == all.end()) continue;
    unused.dtype = alias->dtype;
    unused.members = alias->members;
  }
}

// An offset that is added to an address looks like one too, so this asks that no pushed address explains the writes.
bool writes_to_unknown_address(const Launch& launch, spirv::DispatchContents& code) {
  const auto is_pushed_target = [](const spirv::Port& port) {
    return port.kind == spirv::Port::Kind::PushedAddress && port.is_written;
  };
  if (!launch.has_unknown_address) return false;
  if (std::ranges::any_of(launch.slots, [&](const Slot& slot) { return is_pushed_target(*slot.port); })) return false;
  const std::vector<spirv::Port>& ports = launch.kernel->reflection().ports;
  for (size_t port = 0; port < ports.size(); ++port) {
    if (is_pushed_target(ports[port]) && code.of({&port, 1}).is_written) return true;
  }
  return false;
}

spool::CodeUse use_of(const spirv::Contents& contents, bool is_sure) {
  const auto access = [&](bool is_made) {
    return !is_made ? spool::Access::No : is_sure && contents.is_traced ? spool::Access::Yes : spool::Access::Maybe;
  };
  return {.reads = access(contents.is_read),
          .writes = access(contents.is_written),
          .has_traced_stores = contents.is_traced,
          .stores_nan = contents.stores_nan,
          .stores_inf = contents.stores_inf,
          .stores_negative_inf = contents.stores_negative_inf,
          .only_copies = contents.only_copies,
          .written_begin = is_sure ? contents.written_begin : 0,
          .written_end = is_sure ? contents.written_end : -1};
}

spool::SlotValues describe(const CopiedSlot& copied, const spirv::Contents& contents) {
  using enum capture::Certainty;
  spool::SlotValues values{.dtype = contents.dtype, .use = use_of(contents, copied.is_sure)};
  values.type_source = contents.is_guess ? Guessed : contents.is_declared ? Stated : Inferred;
  for (const spirv::FloatMember& member : contents.members)
    values.members.push_back({member.dtype, member.offset, member.width, member.stride, member.count});
  if (const View* view = copied.slot.range.view.get(); view != nullptr && view->texel.bytes > 0) {
    values.dtype = view->texel.dtype;
    values.type_source = Stated;
    // A format can be narrower than the texels that the code writes.
    values.use.only_copies &= values.dtype == "f32";
  }
  values.is_extent_guess = copied.slot.port->kind != spirv::Port::Kind::Descriptor;
  return values;
}

// What follows an address may be many other tensors.
int64_t summarised_bytes(const Slot& slot) {
  const bool is_address = slot.port->kind != spirv::Port::Kind::Descriptor;
  return is_address ? std::min(slot.range.size, spool::Request::kMostBindingBytes) : slot.range.size;
}

}  // namespace

spirv::Dispatch dispatch_of(const Launch& launch, bool is_grid_known) {
  const auto extent = [](const Grid& grid) { return spirv::Extent{grid[0], grid[1], grid[2]}; };
  spirv::Dispatch dispatch{extent(launch.grid), extent(launch.base), launch.arguments};
  if (!is_grid_known) dispatch.grid.fill(UINT32_MAX);
  return dispatch;
}

std::vector<CopiedSlot> slots_of(const Launch& launch) {
  const spirv::Port* first_port = launch.kernel->reflection().ports.data();
  std::vector<CopiedSlot> slots;
  slots.reserve(launch.slots.size());
  for (const Slot& slot : launch.slots)
    slots.push_back(
        {.slot = slot, .ports = {static_cast<size_t>(slot.port - first_port)}, .is_sure = !slot.port->is_array});
  return slots;
}

LaunchCode describe_slots(const Launch& launch, spirv::DispatchContents& code, const std::vector<CopiedSlot>& slots) {
  LaunchCode described;
  for (const CopiedSlot& copied : slots) {
    const spirv::Contents contents = code.of(copied.ports);
    described.slots.emplace_back(describe(copied, contents)).slot = &copied - slots.data();
    // Its other floats can still be examined.
    if (contents.has_scrambled_floats && !(contents.dtype.empty() && contents.members.empty()))
      described.unseen = "it stores bits that it made from floats, in a format that is not known";
  }
  if (described.unseen == nullptr && writes_to_unknown_address(launch, code))
    described.unseen = "it may write through a pushed address that leads to no buffer that the layer knows";
  retype_unused(slots, described.slots);
  for (const spool::SlotValues& values : described.slots)
    described.plans.push_back(plan_summary(values, summarised_bytes(slots[values.slot].slot)));
  return described;
}

const LaunchCode& code_of(const Launch& launch) {
  std::call_once(launch.code_once, [&] {
    const spirv::Dispatch dispatch = dispatch_of(launch, launch.grid != Grid{});
    spirv::DispatchContents code(launch.kernel->reflection(), launch.kernel->accesses(), dispatch);
    launch.code = std::make_shared<LaunchCode>(describe_slots(launch, code, slots_of(launch)));
  });
  return *launch.code;
}

}  // namespace wg::layer
