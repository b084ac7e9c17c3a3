#include "capture/recorders/vulkan/values.h"

#include <algorithm>

#include "capture/recorders/vulkan/loaded_addresses.h"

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
CopiedSlot find_copy(const Slot& slot, const Launch& recorded, const PassDetail& detail, const Staging& results) {
  CopiedSlot copied{.slot = slot, .gap = &kBoundLate};
  const auto same = std::ranges::find_if(recorded.slots, [&](const Slot& other) {
    return other.port == slot.port && other.element == slot.element && other.range == slot.range;
  });
  if (same == recorded.slots.end()) return copied;
  const Copy& copy = detail.copies.at(same - recorded.slots.begin());
  copied.gap = copy.gap;
  if (copy.before) copied.before = results.bytes(*copy.before);
  if (copy.after) copied.after = results.bytes(*copy.after);
  return copied;
}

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
  using enum spool::TypeSource;
  spool::SlotValues values{.dtype = contents.dtype, .use = use_of(contents, copied.is_sure)};
  values.type_source = contents.is_guess ? Guessed : contents.is_declared ? Stated : Inferred;
  for (const spirv::FloatMember& member : contents.members)
    values.members.push_back({member.dtype, member.offset, member.width, member.stride, member.count});
  if (const View* view = copied.slot.range.view.get(); view != nullptr && view->texel.bytes > 0) {
    values.dtype = view->texel.dtype;
    values.type_source = Stated;
    // A format can be narrower than the texels that the code writes.
    values.use.only_copies &= values.dtype == "f32";
    if (!copied.before.empty() && copied.before.size() % view->texel.bytes == 0)
      values.shape = shape_of(*view, std::ssize(copied.before));
  }
  values.is_extent_guess = copied.slot.port->kind != spirv::Port::Kind::Descriptor;
  if (copied.gap != nullptr) values.unread = copied.gap->clause;
  return values;
}

}  // namespace

PassValues read_values(Session& session, Launches& launches, const Launch& recorded, std::shared_ptr<Launch> launch,
                       const PassDetail& detail, const Staging* results, const Gap& gap) {
  const spirv::Reflection& reflection = launch->kernel->reflection();
  const auto extent = [](const Grid& grid) { return spirv::Extent{grid[0], grid[1], grid[2]}; };
  spirv::Dispatch dispatch{extent(launch->grid), extent(launch->base), launch->arguments};
  // A grid that could not be read is shown as 0, and may have been any.
  if (launch->grid == Grid{} && (results == nullptr || !detail.grid)) dispatch.grid.fill(UINT32_MAX);
  spirv::DispatchContents code(reflection, launch->kernel->accesses(), dispatch);

  std::vector<CopiedSlot> slots;
  for (const Slot& slot : launch->slots) {
    slots.push_back(results != nullptr ? find_copy(slot, recorded, detail, *results)
                                       : CopiedSlot{slot, {}, {}, {}, &gap});
    slots.back().ports = {static_cast<size_t>(slot.port - reflection.ports.data())};
    slots.back().is_sure = !slot.port->is_array;
  }
  PassValues pass{.launch = std::move(launch)};
  const Gap* unseen = pass.launch->unseen;
  if (reflection.loads_addresses()) {
    const Gap* missed =
        results == nullptr ? &gap : follow_addresses({reflection, code, launches.addresses(), detail, *results}, slots);
    if (missed != nullptr && missed != &gap) pass.losses.add(*missed);
    if (unseen == nullptr && reflection.writes_through_loaded_address()) unseen = missed;
    std::vector<Slot> all;
    for (const CopiedSlot& copied : slots) all.push_back(copied.slot);
    pass.launch = launches.with_slots(*pass.launch, std::move(all));
  }
  if (unseen != nullptr) pass.values.unseen = unseen->clause;
  if (unseen == nullptr && writes_to_unknown_address(*pass.launch, code))
    pass.values.unseen = "it may write through a pushed address that leads to no buffer that the layer knows";

  for (const CopiedSlot& copied : slots) {
    const spirv::Contents contents = code.of(copied.ports);
    spool::SlotValues& values = pass.values.slots.emplace_back(describe(copied, contents));
    values.slot = &copied - slots.data();
    values.before = session.spool.keep(copied.before, copied.slot.range.offset);
    values.after = session.spool.keep(copied.after, copied.slot.range.offset);
    if (copied.gap != nullptr && results != nullptr) pass.losses.add(*copied.gap);
    // Its other floats can still be examined.
    if (contents.has_scrambled_floats && !(contents.dtype.empty() && contents.members.empty()) && unseen == nullptr)
      pass.values.unseen = "it stores bits that it made from floats, in a format that is not known";
  }
  retype_unused(slots, pass.values.slots);
  return pass;
}

}  // namespace wg::layer
