#include "capture/sources/replay/scene.h"

#include <algorithm>
#include <utility>

#include "capture/store/addresses.h"
#include "capture/store/fact_reader.h"
#include "capture/store/module_variables.h"
#include "engine/base/error.h"
#include "engine/tensor/transpose.h"

namespace wg::capture {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kMostBytes = int64_t{1} << 36;

// A kernel that stores through a table of addresses may seem to write the table too, which is then read only after it.
bool is_known_from_after(const SlotFacts& slot) {
  return slot.is_scratch && slot.use.writes == Access::Maybe && !(slot.before && slot.before->value.has_bytes) &&
         slot.after && slot.after->value.has_bytes;
}

Scene::Slot load_slot(const Reader& reader, const Scene& scene, const Binding& binding, const SlotFacts& facts) {
  Scene::Slot slot{binding, binding.name.empty() ? describe(binding.location) : binding.name};
  if (binding.tensor != 0) slot.name = reader.tensor(binding.tensor).name;
  if (const auto before = reader.snapshot(scene.pass.id, binding.slot, Moment::Before)) slot.before = before->value;
  if (const auto after = reader.snapshot(scene.pass.id, binding.slot, Moment::After)) slot.after = after->value;
  if (is_known_from_after(facts)) slot.before = slot.after;
  // A pass writes all of a planned tensor, so what lay there before does not matter.
  slot.is_write_only = binding.role == "output" || (binding.written && binding.tensor != 0 && !slot.before);
  // It may write only a part of any other binding, which a hash of the whole could not judge.
  const bool knows_output = slot.is_write_only && slot.after && (binding.tensor != 0 || slot.after->has_bytes);
  slot.is_scratch = facts.is_scratch;
  slot.view = facts.view;
  // Zeros serve for memory that held nothing yet.
  const bool may_start_empty =
      facts.is_scratch || (facts.is_fresh && (!binding.written || (slot.after && slot.after->has_bytes)));
  if (!knows_output && !may_start_empty && !(slot.before && slot.before->has_bytes)) {
    throw bad_input(
        "the capture does not hold the bytes of '{}' at pass {}; make it again with --buffers all, and with --only "
        "or a larger --budget if they did not fit",
        slot.name, scene.pass.id);
  }
  slot.layout = slot.after.value_or(slot.before.value_or(Value{.dtype = DType::U8, .shape = {binding.size}}));
  slot.binding.size = slot.layout.size();
  if (binding.offset < 0 || binding.offset > int64_t{1} << 50 || slot.binding.size <= 0 ||
      slot.binding.size > kMostBytes || slot.binding.size > binding.size ||
      (slot.before && slot.before->size() != slot.binding.size))
    throw bad_input("the snapshot of '{}' at pass {} does not fit its binding", slot.name, scene.pass.id);
  return slot;
}

bool is_tensor(const Binding& binding) { return binding.tensor != 0; }

bool overlap(const Binding& a, const Binding& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

void place_slots(Scene& scene) {
  // With addresses, all slots lie in one space, and a region's guards must not reach another region.
  const bool has_addresses = scene.takes_addresses();
  const int64_t least_gap = has_addresses ? 2 * (Scene::kGuardBytes + kAlignment) : 0;
  const auto place_of = [&](const Scene::Slot* slot) {
    return has_addresses ? std::pair(Id{0}, static_cast<int64_t>(slot->address))
                         : std::pair(slot->binding.buffer, slot->binding.offset);
  };
  std::vector<Scene::Slot*> order;
  for (Scene::Slot& slot : scene.slots) order.push_back(&slot);
  std::ranges::sort(order, {}, place_of);
  Id space = -1;
  int64_t origin = 0;  // The place of the last region's first byte.
  for (Scene::Slot* slot : order) {
    const auto [own_space, start] = place_of(slot);
    if (std::exchange(space, own_space) != own_space || start >= origin + scene.regions.back().end + least_gap) {
      const int64_t first = Scene::kGuardBytes + start % kAlignment;
      origin = start - first;
      scene.regions.push_back({.first = first, .address = has_addresses ? static_cast<uint64_t>(origin) : 0});
    }
    slot->region = scene.regions.size() - 1;
    slot->offset = start - origin;
    scene.regions.back().end = std::max(scene.regions.back().end, slot->offset + slot->binding.size);
  }
}

void find_addresses(const Reader& reader, Scene& scene) {
  constexpr uint64_t kAddressLimit = uint64_t{1} << 57;
  for (Scene::Slot& slot : scene.slots) {
    const uint64_t start = buffer_address(reader, slot.binding.buffer);
    if (start < Scene::kGuardBytes || start >= kAddressLimit)
      throw bad_input("the capture does not say where the memory of pass {} lay; record the program again",
                      scene.pass.id);
    slot.address = start + slot.binding.offset;
  }
}

std::vector<std::string> gaps_of(const PassFacts& facts) {
  std::vector<std::string> gaps;
  if (!facts.unseen.empty()) gaps.push_back(facts.unseen);
  for (const SlotFacts& slot : facts.slots) {
    if (!slot.unread.empty()) gaps.push_back(fmt::format("slot {} is not whole: {}", slot.binding.slot, slot.unread));
    if (slot.is_scratch && slot.use.reads != Access::No && !(slot.before && slot.before->value.has_bytes) &&
        !is_known_from_after(slot))
      gaps.push_back(
          fmt::format("it reads slot {}, a library's workspace whose bytes were not kept", slot.binding.slot));
    if (slot.is_shared)
      gaps.push_back(fmt::format("slot {} was read only around several launches of the kernel", slot.binding.slot));
  }
  return gaps;
}

SlotFacts facts_of(const PassFacts& facts, const Binding& binding) {
  const auto found =
      std::ranges::find(facts.slots, binding.slot, [](const SlotFacts& slot) { return slot.binding.slot; });
  return found != facts.slots.end() ? *found : SlotFacts();
}

void load_bytes(const Reader& reader, const Value& value, const MemoryOrder& order, std::span<std::byte> place) {
  reader.read_bytes(value, 0, place);
  const Tensor moved = transpose_bytes({value.dtype, value.shape, {place, nullptr}}, order.length, order.inner);
  if (moved.bytes.span.data() != place.data()) std::ranges::copy(moved.bytes.span, place.begin());
}

}  // namespace

Tensor Scene::Slot::value_in(ByteSpan memory) const {
  const ByteSpan bytes = memory.subspan(offset, binding.size);
  return transpose_bytes(tensor_from_bytes(layout.dtype, layout.shape, {bytes.begin(), bytes.end()}), order.inner,
                         order.length);
}

int64_t Scene::Slot::place_of(int64_t element) const {
  if (order.inner == 1) return element;
  const int64_t row = element / order.inner;
  return (row / order.length * order.inner + element % order.inner) * order.length + row % order.length;
}

int64_t Scene::attribute(const std::string& name) const {
  const auto found = arguments.attributes.find(name);
  return found == arguments.attributes.end() ? 0 : found->second;
}

bool Scene::has_locations() const {
  return std::ranges::any_of(slots, [](const Slot& slot) { return slot.binding.location != Location(); });
}

bool Scene::has_exact_bindings() const { return std::ranges::all_of(slots, is_tensor, &Slot::binding); }

Scene load_scene(const Reader& reader, Id pass, const Progress& progress) {
  Scene scene{reader.pass(pass)};
  scene.launch = reader.launch(scene.pass.launch);
  scene.kernel = reader.kernel(scene.launch.kernel);
  scene.arguments = reader.arguments(scene.pass);
  const std::vector<Binding> bindings = reader.bindings(scene.pass);
  if (scene.kernel.api == "cpu") throw bad_input("the reference has no kernels to replay; run with a GPU's --device");
  if (scene.kernel.api == "cuda" && bindings.empty()) {
    throw bad_input("the capture holds no memory of pass {}; record it with --buffers all", pass);
  }
  std::map<Id, MemoryOrder> orders = read_memory_orders(reader);
  const PassFacts facts = FactReader(reader).facts(pass).value_or(PassFacts());
  for (const Binding& binding : bindings)
    scene.slots.emplace_back(load_slot(reader, scene, binding, facts_of(facts, binding))).order =
        orders[binding.tensor];
  if (std::ranges::none_of(bindings, &Binding::written))
    throw bad_input("pass {} writes no buffer that the capture knows of, so a replay would show nothing", pass);

  if (scene.takes_addresses()) {
    find_addresses(reader, scene);
    scene.gaps = gaps_of(facts);
    scene.variables = module_variables(reader, pass);
  }
  for (const auto& [name, value] : scene.kernel.properties) {
    if (name == "required_subgroup_size")
      scene.gaps.push_back(
          fmt::format("the pass had subgroups of {}, and a replay has the device's usual size", value));
  }
  place_slots(scene);
  for (Scene::Region& region : scene.regions) region.bytes.resize(round_up(region.end, 4) + Scene::kGuardBytes);
  const std::vector<Scene::Slot> given = scene.slots;
  for (Scene::Slot& slot : scene.slots) {
    progress("Reading the pass's buffers", slot.binding.slot, std::ssize(given));
    Scene::Region& region = scene.regions[slot.region];
    if (slot.before && slot.before->has_bytes)
      load_bytes(reader, *slot.before, slot.order, std::span(region.bytes).subspan(slot.offset, slot.binding.size));
    slot.is_write_only &= std::ranges::none_of(
        given, [&](const Scene::Slot& other) { return !other.is_write_only && overlap(other.binding, slot.binding); });
    region.is_read_and_written |= slot.binding.written && !slot.is_write_only;
  }
  return scene;
}

}  // namespace wg::capture
