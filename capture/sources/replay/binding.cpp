#include "capture/sources/replay/binding.h"

#include <algorithm>
#include <bit>
#include <sstream>

#include "capture/code/shader_interface.h"
#include "engine/base/error.h"
#include "engine/spirv/index.h"

namespace wg::capture {
namespace {

std::array<int64_t, 3> sides_of(const auto& extent) { return {extent.x, extent.y, extent.z}; }

BufferRange range_of(const Scene::Slot& slot) {
  return {static_cast<int>(slot.region), slot.offset, slot.binding.size};
}

// The layer names a kernel after its entry point, unless that is "main".
std::string choose_entry(const layer::SpirvIndex& index, const std::string& kernel) {
  std::vector<std::string> entries;
  for (const layer::Instruction& at : index.instructions()) {
    if (at.op == spv::OpEntryPoint && at[0] == spv::ExecutionModelGLCompute) entries.push_back(at.text(2));
  }
  if (entries.size() == 1) return entries.front();
  for (const std::string& entry : entries) {
    if (kernel == entry || kernel.ends_with(":" + entry) || kernel.substr(0, kernel.rfind('_')) == entry) return entry;
  }
  if (entries.empty()) throw bad_input("the code has no compute entry point");
  if (std::ranges::find(entries, "main") != entries.end()) return "main";
  throw bad_input(
      "the module has {} entry points, and the kernel's name '{}' does not say which ran; give one alone "
      "with --source",
      entries.size(), kernel);
}

// As the layer writes it.
std::string place_of(const layer::Port& port) {
  return port.is_address ? fmt::format("push constants +{}", port.binding)
                         : fmt::format("set {}, binding {}", port.set, port.binding);
}

// A model's tensor that is longer than a binding may be lies in pages, whose size is a power of two.
void bind_tensor(const Scene& scene, const layer::Port& port, std::vector<ForeignBinding>& bindings) {
  if (port.is_address || port.set != 0 || port.binding >= scene.slots.size() || port.length == 0) {
    throw bad_input("the code uses '{}' at {}, and the pass has only the bindings 0 to {} of set 0", port.name,
                    place_of(port), scene.slots.size() - 1);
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

void bind_recorded(const Scene& scene, const layer::Port& port, std::vector<ForeignBinding>& bindings) {
  const std::string place = place_of(port);
  const auto find = [&](const std::string& wanted) {
    return std::ranges::find(scene.slots, wanted,
                             [](const Scene::Slot& slot) { return describe(slot.binding.location); });
  };
  uint32_t element = 0;
  for (; port.length == 0 || element < port.length; ++element) {
    auto slot = find(fmt::format("{}[{}]", place, element));
    if (slot == scene.slots.end() && element == 0) slot = find(place);
    if (slot == scene.slots.end()) break;
    bindings.push_back({range_of(*slot), port.set, port.binding, element, port.is_uniform, port.is_address});
  }
  // A null address was recorded as no binding, and stays null.
  const std::string& pushed = scene.arguments.bytes;
  if (port.is_address && pushed.substr(std::min<size_t>(port.binding, pushed.size()), 8) == std::string(8, 0)) return;
  if (element < std::max(port.length, 1U))
    throw bad_input("the code uses '{}' at {}, where the capture holds no buffer", port.name, place);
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

Bound bind_spirv(const Scene& scene, std::string spirv, std::string_view constants) {
  const std::vector<uint32_t> words = spirv_words(spirv);
  Bound bound{{.code = std::move(spirv), .grid = sides_of(scene.launch.grid), .constants = parse_constants(constants)}};
  ForeignLaunch& launch = bound.launch;
  const layer::SpirvIndex index(words, launch.constants);
  for (const layer::Instruction& at : index.instructions()) {
    if (at.op == spv::OpTypeImage || at.op == spv::OpTypeSampler || at.op == spv::OpTypeAccelerationStructureKHR)
      throw bad_input("the kernel {} binds images or texel buffers, and only plain buffers can be replayed",
                      scene.kernel.name);
    bound.measures_bindings |= at.op == spv::OpArrayLength;
  }
  launch.entry = choose_entry(index, scene.kernel.name);
  const layer::Reflection reflection = layer::reflect(words, launch.entry, launch.constants);
  if (reflection.has_hidden_pointers)
    throw bad_input("the kernel {} follows addresses that lie in memory, which the capture lacks", scene.kernel.name);
  if (reflection.push_bytes > scene.arguments.bytes.size()) {
    throw bad_input("the code takes {} bytes of push constants, and the pass had {}", reflection.push_bytes,
                    scene.arguments.bytes.size());
  }
  launch.workgroup = sides_of(reflection.workgroup);
  launch.push_constants = scene.arguments.bytes;
  for (const layer::Port& port : reflection.ports)
    (scene.is_recorded ? bind_recorded : bind_tensor)(scene, port, launch.bindings);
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
