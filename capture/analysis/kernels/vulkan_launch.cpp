#include "capture/analysis/kernels/vulkan_launch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "capture/analysis/kernels/captured_memory.h"
#include "engine/base/error.h"
#include "engine/emulator/spirv/lower.h"
#include "engine/emulator/spirv/texels.h"
#include "engine/spirv/reflection.h"

namespace wg::capture {
namespace {

std::optional<int64_t> attribute_of(const Arguments& arguments, const std::string& name) {
  const auto found = arguments.attributes.find(name);
  return found == arguments.attributes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<uint64_t> device_address(const Arguments& arguments, const Binding& binding) {
  const Location& location = binding.location;
  uint64_t address = 0;
  if (location.kind != Location::Kind::PushConstant)
    return attribute_of(arguments, fmt::format("address_{}", binding.slot));
  if (location.offset < 0 || location.offset + sizeof address > arguments.bytes.size()) return std::nullopt;
  std::memcpy(&address, &arguments.bytes[location.offset], sizeof address);
  return address;
}

// A buffer that the kernel reaches by address lies at its true one, for its descriptors too.
void place_buffers(const Arguments& arguments, CapturedLaunch& captured) {
  std::map<Id, uint64_t> starts;
  for (const CapturedLaunch::Slot& slot : captured.slots) {
    if (const auto address = device_address(arguments, slot.binding))
      starts[slot.binding.buffer] = *address - slot.binding.offset;
  }
  for (size_t index = 0; index < captured.slots.size(); ++index) {
    const Binding& binding = captured.slots[index].binding;
    if (starts.contains(binding.buffer))
      captured.launch.bindings[index].address = starts[binding.buffer] + binding.offset;
  }
}

std::optional<emulator::Image> image_of(const Arguments& arguments, const Binding& binding) {
  const auto number = [&](std::string_view name) {
    return attribute_of(arguments, fmt::format("{}_{}", name, binding.slot));
  };
  const auto side = [&](std::string_view name, int64_t usual) {
    return static_cast<uint32_t>(number(name).value_or(usual));
  };
  if (!number("format")) return std::nullopt;
  emulator::Image image{side("format", 0), {side("width", 0), side("height", 1), side("depth", 1)}};
  if (number("filter"))
    image.sampler = {side("filter", 0), side("wrap", 0), side("border", 0), side("unnormalized", 0) != 0};
  // A texel buffer is as wide as its range.
  const std::optional<emulator::TexelFormat> format = emulator::texel_format(image.format);
  if (!number("width") && format) image.size[0] = static_cast<uint32_t>(binding.size / format->bytes);
  return image;
}

void describe_binding(const Arguments& arguments, const Binding& stored, emulator::Binding& binding) {
  const Location& location = stored.location;
  const auto number = [](int64_t value) { return static_cast<uint32_t>(std::max<int64_t>(value, 0)); };
  if (location.kind == Location::Kind::Descriptor)
    binding.descriptor = {number(location.set), number(location.number), number(location.element)};
  if (location.kind == Location::Kind::Unknown) binding.descriptor = {0, number(stored.slot), 0};
  if (location.kind == Location::Kind::PushConstant) binding.parameter_offset = number(location.offset);
  // An address says where a range starts, but not that the kernel may not step back from it, nor where it ends.
  binding.is_size_guessed = !binding.descriptor && stored.offset != 0;
  binding.image = image_of(arguments, stored);
  // A model's tensors are bound as whole words.
  if (stored.tensor != 0) binding.size = round_up(stored.size, 4);
}

// A model's tensor that is longer than a binding may be is bound as an array of pages, whose size is a power of two.
void split_into_pages(CapturedLaunch& captured) {
  const spirv::Words words = spirv::words_of(captured.code);
  const spirv::Module module(words, captured.kernel.constants);
  std::vector<emulator::Binding>& bindings = captured.launch.bindings;
  for (const spirv::Port& port : spirv::reflect(module, "main").ports) {
    if (!port.is_array || port.length == 0 || port.binding >= captured.slots.size()) continue;
    emulator::Binding page = bindings[port.binding];
    bindings[port.binding].descriptor.reset();
    const uint64_t end = page.address + page.size;
    const uint64_t page_bytes = std::bit_ceil((page.size + port.length - 1) / port.length);
    for (uint32_t number = 0; page.address < end; ++number, page.address += page_bytes) {
      page.descriptor = {port.set, port.binding, number};
      page.size = std::min(page_bytes, end - page.address);
      bindings.push_back(page);
    }
  }
}

std::optional<uint32_t> stated_subgroup_size(const Kernel& kernel) {
  for (const auto& [name, value] : kernel.properties) {
    if (name == "subgroup_size" && value > 0) return static_cast<uint32_t>(value);
  }
  return std::nullopt;
}

bool uses_subgroups(const emulator::Program& program) {
  using emulator::Op;
  return std::ranges::any_of(program.instructions, [](const emulator::Instruction& at) {
    const bool asks_for_lane = at.op == Op::Builtin && at.mode >= mode_of(emulator::Builtin::Lane);
    return asks_for_lane || at.op == Op::Shuffle || at.op == Op::Ballot || at.op == Op::Reduce || at.op == Op::Converge;
  });
}

}  // namespace

void load_vulkan_launch(const Reader& reader, CapturedLaunch& captured) {
  const Arguments arguments = reader.arguments(captured.pass);
  emulator::Launch& launch = captured.launch;
  for (size_t axis = 0; axis < 3; ++axis)
    launch.first_workgroup[axis] =
        static_cast<uint32_t>(attribute_of(arguments, fmt::format("base_{}", "xyz"[axis])).value_or(0));
  const std::optional<uint32_t> subgroup_size = stated_subgroup_size(captured.kernel);
  launch.subgroup_size = subgroup_size.value_or(reader.info("device").starts_with("llvmpipe") ? 8 : 32);
  for (size_t index = 0; index < captured.slots.size(); ++index)
    describe_binding(arguments, captured.slots[index].binding, launch.bindings[index]);
  const auto is_not_robust = [](const auto& property) { return property.first == "lacks_robust_image_access"; };
  for (emulator::Binding& binding : launch.bindings) {
    // A texel buffer has no width.
    if (binding.image && attribute_of(arguments, fmt::format("width_{}", binding.slot)))
      binding.image->is_undefined_outside = std::ranges::any_of(captured.kernel.properties, is_not_robust);
  }
  place_buffers(arguments, captured);
  load_memory(reader, captured);
  const bool has_planned_tensors = !captured.slots.empty() && captured.slots[0].binding.tensor != 0;
  if (has_planned_tensors) split_into_pages(captured);
  captured.program = emulator::lower_spirv(captured.code, launch);

  // A model's kernels give the same with any size.
  if (!subgroup_size && !has_planned_tensors && uses_subgroups(captured.program))
    captured.program.assumptions.push_back(fmt::format("subgroups are taken to have {} threads", launch.subgroup_size));
}

}  // namespace wg::capture
