#include "capture/sources/replay/binding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "engine/base/error.h"
#include "engine/cubin/cubin.h"
#include "engine/emulator/ptx/engine_parameters.h"
#include "engine/ptx/module.h"
#include "engine/ptx/syntax.h"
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

std::optional<ForeignTexels> texels_of(const Scene& scene, const Scene::Slot& slot) {
  const auto& attributes = scene.arguments.attributes;
  const auto name_of = [&](const char* name) { return name + std::to_string(slot.binding.slot); };
  const auto attribute = [&](const char* name) {
    const auto found = attributes.find(name_of(name));
    return found == attributes.end() ? 0 : static_cast<uint32_t>(found->second);
  };
  if (attribute("format_") == 0) return std::nullopt;
  ForeignTexels texels{attribute("format_"), {attribute("width_"), attribute("height_"), attribute("depth_")}};
  const double count = 1.0 * texels.extent[0] * texels.extent[1] * texels.extent[2];
  if (texels.extent[0] != 0 && (count == 0 || std::fmod(static_cast<double>(slot.binding.size), count) != 0))
    throw bad_input("the snapshot of '{}' does not fit its image", slot.name);
  if (attributes.contains(name_of("filter_")))
    texels.sampling = {attribute("filter_"), attribute("wrap_"), attribute("border_"), attribute("unnormalized_") != 0};
  return texels;
}

void bind_by_location(const Scene& scene, const spirv::Port& port, const Location& wanted,
                      std::vector<ForeignBinding>& bindings) {
  uint32_t element = 0;
  for (; port.length == 0 || element < port.length; ++element) {
    const auto slot = std::ranges::find_if(scene.slots, [&](const Scene::Slot& one) {
      Location location = one.binding.location;
      const int64_t own_element = std::max<int64_t>(0, std::exchange(location.element, Location::kNone));
      return own_element == element && location == wanted;
    });
    if (slot == scene.slots.end()) break;
    bindings.push_back(
        {range_of(*slot), port.set, port.binding, element, port.is_uniform, is_address(port), texels_of(scene, *slot)});
  }
  // A null address was recorded as no binding, and stays null.
  const std::string& pushed = scene.arguments.bytes;
  if (is_address(port) && pushed.substr(std::min<size_t>(port.binding, pushed.size()), 8) == std::string(8, 0)) return;
  if (element < std::max(port.length, 1U))
    throw bad_input("the code uses '{}' at {}, where the capture holds no buffer", port.name,
                    describe(location_of(port)));
}

// Where exactly one of the pass's descriptors has the port's name.
std::optional<Location> location_by_name(const Scene& scene, const spirv::Port& port) {
  std::optional<Location> found;
  for (const Scene::Slot& slot : scene.slots) {
    const Location& at = slot.binding.location;
    if (port.name.empty() || slot.binding.name != port.name || at.kind != Location::Kind::Descriptor) continue;
    const Location whole{at.kind, at.set, at.number};
    if (found && *found != whole) return std::nullopt;
    found = whole;
  }
  return found;
}

// An edit may call its one kernel anything. The symbol of a static kernel depends on the name of its file.
std::string choose_symbol(const Kernel& kernel, const std::string& cubin) {
  const std::vector<CubinKernel> kernels = cubin_kernels(cubin);
  if (kernels.size() == 1) return kernels.front().symbol;
  if (std::ranges::count(kernels, kernel.entry, &CubinKernel::symbol) > 0) return kernel.entry;
  for (const CubinKernel& each : kernels) {
    if (is_named(each.symbol, kernel.name)) return each.symbol;
  }
  throw bad_input("the code has {} kernels, and none is called {}", kernels.size(), kernel.name);
}

std::optional<PtxFunction> find_entry(const std::string& ptx, const std::string& symbol) {
  for (PtxFunction& entry : read_ptx_entries(ptx)) {
    if (entry.name == symbol) return std::move(entry);
  }
  return std::nullopt;
}

void require_parameters(const Scene& scene, const PtxFunction& edit, const std::optional<PtxFunction>& original,
                        size_t maps) {
  // The launch adds the tensor maps that the code declares.
  if (!scene.takes_addresses() && edit.parameters.size() != scene.slots.size() + maps) {
    throw bad_input("the kernel takes {} parameters, and the pass has {} bindings{}", edit.parameters.size(),
                    scene.slots.size(), maps == 0 ? "" : fmt::format(" and {} tensor maps", maps));
  }
  if (scene.takes_addresses() && original &&
      !std::ranges::equal(edit.parameters, original->parameters, {}, &PtxVariable::bytes, &PtxVariable::bytes))
    throw bad_input(
        "the edit gets the captured arguments, so it must keep the original's {} parameters and their sizes",
        original->parameters.size());
}

// A program may launch a smaller block than its kernel's launch bounds allow.
bool keeps_block(const Scene& scene, const PtxFunction& edit, const std::optional<PtxFunction>& original) {
  if (!edit.block) return true;
  if (original) return edit.block == original->block;
  const auto [x, y, z] = *edit.block;
  const Extent& block = scene.kernel.workgroup;
  return scene.takes_addresses() && static_cast<double>(block.x) * static_cast<double>(block.y * block.z) <=
                                        static_cast<double>(x) * static_cast<double>(y) * static_cast<double>(z);
}

}  // namespace

BoundBuffers bind_spirv(const Scene& scene, std::string binary, bool prefers_names) {
  std::optional<ShaderPrints> prints = find_prints(binary);
  if (prints) binary = prints->silent;
  const std::vector<uint32_t> words = spirv::words_of(binary);
  BoundBuffers bound{
      {.code = std::move(binary), .grid = sides_of(scene.launch.grid), .constants = scene.kernel.constants}};
  bound.prints = std::move(prints);
  ForeignLaunch& launch = bound.launch;
  const spirv::Module module(words, launch.constants);
  for (const spirv::Instruction& at : module.instructions()) {
    if (at.op == spv::OpTypeSampler || at.op == spv::OpTypeAccelerationStructureKHR)
      throw bad_input("the kernel {} binds a separate sampler or an acceleration structure, which cannot be replayed",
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
  launch.base = {scene.attribute("base_x"), scene.attribute("base_y"), scene.attribute("base_z")};
  launch.push_constants = scene.arguments.bytes;
  for (const spirv::Port& port : reflection.ports) {
    const std::optional<Location> named = prefers_names ? location_by_name(scene, port) : std::nullopt;
    if (scene.has_locations()) {
      bind_by_location(scene, port, named.value_or(location_of(port)), launch.bindings);
    } else {
      bind_by_order(scene, port, launch.bindings);
    }
  }
  return bound;
}

BoundBuffers bind_cubin(const Scene& scene, std::string cubin, const std::string& ptx,
                        const std::string& original_ptx) {
  ForeignLaunch launch{
      .entry = choose_symbol(scene.kernel, cubin),
      .grid = sides_of(scene.launch.grid),
      .workgroup = sides_of(scene.kernel.workgroup),
      .dynamic_shared_bytes = scene.attribute("dynamic_shared_bytes"),
      .cluster = {scene.attribute("cluster_x"), scene.attribute("cluster_y"), scene.attribute("cluster_z")},
      .is_cooperative = scene.attribute("cooperative") != 0,
      .variables = scene.variables};
  launch.code = std::move(cubin);
  if (scene.takes_addresses()) launch.argument_bytes = scene.arguments.bytes;
  for (const Scene::Slot& slot : scene.slots) launch.bindings.push_back({range_of(slot)});
  if (const std::optional<PtxFunction> edit = find_entry(ptx, launch.entry)) {
    const std::optional<PtxFunction> original = find_entry(original_ptx, scene.kernel.entry);
    require_parameters(scene, *edit, original, emulator::declared_tensor_maps(read_ptx(ptx)).size());
    if (!keeps_block(scene, *edit, original)) launch.workgroup = edit->block.value_or(launch.workgroup);
  }
  return {launch};
}

}  // namespace wg::capture
