#include "capture/sources/replay/binding.h"

#include <algorithm>
#include <bit>
#include <sstream>
#include <utility>

#include "engine/base/error.h"
#include "engine/spirv/reflection.h"

namespace wg::capture {
namespace {

std::array<int64_t, 3> sides_of(const auto& extent) { return {extent.x, extent.y, extent.z}; }

BufferRange range_of(const Scene::Slot& slot) {
  return {static_cast<int>(slot.region), slot.offset, slot.binding.size};
}

// An edit may call its one entry point anything.
std::string choose_entry(const spirv::Module& module, const std::string& captured) {
  const std::vector<std::string> entries = module.entry_points();
  if (entries.empty()) throw bad_input("the code has no compute entry point");
  if (entries.size() == 1) return entries.front();
  std::string wanted = captured.empty() ? "main" : captured;
  if (std::ranges::count(entries, wanted) > 0) return wanted;
  throw bad_input("the module has {} entry points, and none is '{}'; give one alone with --source", entries.size(),
                  wanted);
}

bool is_address(const spirv::Port& port) { return port.kind != spirv::Port::Kind::Descriptor; }

Location location_of(const spirv::Port& port) {
  if (is_address(port)) return {.kind = Location::Kind::PushConstant, .offset = port.binding};
  return {Location::Kind::Descriptor, port.set, port.binding};
}

// Slots with no location are the bindings of set 0, in order.
// A tensor that is longer than a binding may be lies in pages, whose size is a power of two.
void bind_by_order(const Scene& scene, const spirv::Port& port, std::vector<ForeignBinding>& bindings) {
  if (is_address(port) || port.set != 0 || port.binding >= scene.slots.size() || port.length == 0) {
    throw bad_input("the code uses '{}' at {}, and the pass has only the bindings 0 to {} of set 0", port.name,
                    describe(location_of(port)), scene.slots.size() - 1);
  }
  const BufferRange whole = range_of(scene.slots[port.binding]);
  const auto page_bytes = static_cast<int64_t>(std::bit_ceil<uint64_t>(divide_up(whole.size, port.length)));
  if (divide_up(whole.size, page_bytes) != port.length)
    throw bad_input("'{}' is an array of {} bindings, which does not fit its tensor", port.name, port.length);
  for (uint32_t page = 0; page < port.length; ++page) {
    const int64_t start = page * page_bytes;
    bindings.push_back({{whole.buffer, whole.offset + start, std::min(page_bytes, whole.size - start)},
                        0,
                        port.binding,
                        page,
                        port.is_uniform});
  }
}

void bind_by_location(const Scene& scene, const spirv::Port& port, std::vector<ForeignBinding>& bindings) {
  uint32_t element = 0;
  for (; port.length == 0 || element < port.length; ++element) {
    const auto slot = std::ranges::find_if(scene.slots, [&](const Scene::Slot& one) {
      Location location = one.binding.location;
      const int64_t own_element = std::max<int64_t>(0, std::exchange(location.element, Location::kNone));
      return own_element == element && location == location_of(port);
    });
    if (slot == scene.slots.end()) break;
    bindings.push_back({range_of(*slot), port.set, port.binding, element, port.is_uniform, is_address(port)});
  }
  // A null address was recorded as no binding, and stays null.
  const std::string& pushed = scene.arguments.bytes;
  if (is_address(port) && pushed.substr(std::min<size_t>(port.binding, pushed.size()), 8) == std::string(8, 0)) return;
  if (element < std::max(port.length, 1U))
    throw bad_input("the code uses '{}' at {}, where the capture holds no buffer", port.name,
                    describe(location_of(port)));
}

struct PtxEntry {
  std::string name;
  size_t parameters = 0;
  std::optional<std::array<int64_t, 3>> block;
};

std::vector<PtxEntry> entries_of(const std::string& ptx) {
  std::vector<PtxEntry> entries;
  for (size_t at = ptx.find(".entry"); at != std::string::npos; at = ptx.find(".entry", at + 1)) {
    std::string heading = ptx.substr(at, ptx.find('{', at) - at);
    std::ranges::replace_if(
        heading, [](char c) { return c == '(' || c == ')' || c == ','; }, ' ');
    std::istringstream words(heading);
    PtxEntry& entry = entries.emplace_back();
    for (std::string word; words >> word;) {
      if (word == ".entry") words >> entry.name;
      if (word == ".param") ++entry.parameters;
      if (word != ".maxntid" && word != ".reqntid") continue;
      entry.block = {1, 1, 1};
      for (int64_t& side : *entry.block) {
        if (std::isdigit((words >> std::ws).peek()) != 0) words >> side;
      }
    }
  }
  return entries;
}

}  // namespace

Bound bind_spirv(const Scene& scene, std::string binary) {
  const std::vector<uint32_t> words = spirv::words_of(binary);
  Bound bound{{.code = std::move(binary), .grid = sides_of(scene.launch.grid), .constants = scene.kernel.constants}};
  ForeignLaunch& launch = bound.launch;
  const spirv::Module module(words, launch.constants);
  for (const spirv::Instruction& at : module.instructions()) {
    if (at.op == spv::OpTypeImage || at.op == spv::OpTypeSampler || at.op == spv::OpTypeAccelerationStructureKHR)
      throw bad_input("the kernel {} binds images or texel buffers, and only plain buffers can be replayed",
                      scene.kernel.name);
    bound.measures_bindings |= at.op == spv::OpArrayLength;
  }
  launch.entry = choose_entry(module, scene.kernel.entry);
  const spirv::Reflection reflection = spirv::reflect(module, launch.entry);
  if (reflection.loads_addresses())
    throw bad_input("the kernel {} follows addresses that lie in memory, which a replay cannot move",
                    scene.kernel.name);
  if (reflection.push_bytes > scene.arguments.bytes.size()) {
    throw bad_input("the code takes {} bytes of push constants, and the pass had {}", reflection.push_bytes,
                    scene.arguments.bytes.size());
  }
  launch.workgroup = reflection.workgroup;
  const auto attribute = [&](const char* name) {
    const auto found = scene.arguments.attributes.find(name);
    return found == scene.arguments.attributes.end() ? 0 : found->second;
  };
  launch.base = {attribute("base_x"), attribute("base_y"), attribute("base_z")};
  launch.push_constants = scene.arguments.bytes;
  for (const spirv::Port& port : reflection.ports)
    (scene.has_locations() ? bind_by_location : bind_by_order)(scene, port, launch.bindings);
  return bound;
}

Bound bind_cubin(const Scene& scene, std::string cubin, const std::string& ptx) {
  ForeignLaunch launch{std::move(cubin), scene.kernel.name, sides_of(scene.launch.grid),
                       sides_of(scene.kernel.workgroup)};
  for (const Scene::Slot& slot : scene.slots) launch.bindings.push_back({range_of(slot)});
  if (ptx.empty()) return {launch};
  const std::vector<PtxEntry> entries = entries_of(ptx);
  const auto entry = entries.size() == 1 ? entries.begin() : std::ranges::find(entries, launch.entry, &PtxEntry::name);
  if (entry == entries.end())
    throw bad_input("the code has {} kernels, and none is called {}", entries.size(), launch.entry);
  if (entry->parameters != scene.slots.size())
    throw bad_input("the kernel takes {} parameters, and the pass has {} bindings", entry->parameters,
                    scene.slots.size());
  launch.entry = entry->name;
  launch.workgroup = entry->block.value_or(launch.workgroup);
  return {launch};
}

}  // namespace wg::capture
