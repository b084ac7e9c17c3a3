#include "capture/code/shader_interface.h"

#include <fmt/core.h>

#include <cstring>

#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/spirv/index.h"

namespace wg::capture {
namespace {

using namespace scan;
using layer::Instruction;
using layer::SpirvIndex;

DescriptorKind kind_of(const SpirvIndex& index, uint32_t storage, const Instruction& type) {
  using enum DescriptorKind;
  constexpr uint32_t kWithoutSampler = 2;
  if (type.op == spv::OpTypeSampler) return Sampler;
  if (type.op == spv::OpTypeAccelerationStructureKHR) return AccelerationStructure;
  if (type.op == spv::OpTypeSampledImage)
    return index.definition(type[0])[1] == spv::DimBuffer ? UniformTexelBuffer : CombinedImageSampler;
  if (type.op == spv::OpTypeImage) {
    if (type[1] == spv::DimBuffer) return type[5] == kWithoutSampler ? StorageTexelBuffer : UniformTexelBuffer;
    return type[5] == kWithoutSampler ? StorageImage : SampledImage;
  }
  const bool is_uniform =
      storage == spv::StorageClassUniform && !index.decoration(type.result, spv::DecorationBufferBlock);
  return is_uniform ? UniformBuffer : StorageBuffer;
}

DescriptorVariable describe(const SpirvIndex& index, const Instruction& variable, const Instruction* type) {
  DescriptorVariable descriptor{.id = variable.result,
                                .set = index.decoration(variable.result, spv::DecorationDescriptorSet).value_or(0),
                                .binding = index.decoration(variable.result, spv::DecorationBinding).value_or(0),
                                .name = index.name(variable.result)};
  if (type->op == spv::OpTypeArray || type->op == spv::OpTypeRuntimeArray) {
    descriptor.count = type->op == spv::OpTypeArray ? index.integer((*type)[1]).value_or(0) : 0;
    type = &index.definition((*type)[0]);
  }
  descriptor.kind = kind_of(index, variable[0], *type);
  if (descriptor.name.empty() && type->operands.size() == 1) descriptor.name = index.name(type->result, 0);
  if (descriptor.name.empty()) descriptor.name = index.name(type->result);
  return descriptor;
}

std::string_view name_of(DescriptorKind kind) {
  constexpr std::string_view kNames[] = {"sampler",        "image and sampler",    "sampled image",
                                         "storage image",  "uniform texel buffer", "storage texel buffer",
                                         "uniform buffer", "storage buffer"};
  return kind == DescriptorKind::AccelerationStructure ? "acceleration structure" : kNames[static_cast<size_t>(kind)];
}

std::string_view access_of(const layer::Port& port) {
  if (port.is_read && port.is_written) return "read and written";
  return port.is_written ? "written" : port.is_read ? "read" : "";
}

}  // namespace

Constants parse_constants(std::string_view text) {
  Constants constants;
  while (!text.empty()) {
    std::string_view line = next_line(text);
    const size_t open = line.rfind('(');
    if (open == std::string_view::npos) continue;
    std::string bytes;
    for (size_t at = open + 1; at + 2 < line.size(); at += 2) {
      uint8_t byte = 0;
      std::from_chars(&line[at], &line[at + 2], byte, 16);
      bytes += static_cast<char>(byte);
    }
    uint32_t id = 0;
    std::from_chars(line.data(), line.data() + open, id);
    constants[id] = std::move(bytes);
  }
  return constants;
}

std::vector<uint32_t> spirv_words(std::string_view spirv) {
  std::vector<uint32_t> words(spirv.size() / sizeof(uint32_t));
  if (!words.empty()) std::memcpy(words.data(), spirv.data(), words.size() * sizeof(uint32_t));
  return words;
}

ShaderInterface interface_of(std::string_view spirv, const Constants& constants) {
  const std::vector<uint32_t> words = spirv_words(spirv);
  const SpirvIndex index(words, constants);
  ShaderInterface interface;
  for (const Instruction& at : index.instructions()) {
    if (at.op == spv::OpEntryPoint && at[0] == spv::ExecutionModelGLCompute)
      interface.entry_points.push_back(at.text(2));
    if (at.op == spv::OpExtension) interface.extensions.push_back(at.text(0));
    if (at.op != spv::OpVariable && at.op != layer::kOpUntypedVariable) continue;
    const Instruction& type = index.definition(at.op == spv::OpVariable ? index.definition(at.type)[1] : at[1]);
    if (at[0] == spv::StorageClassPushConstant) {
      interface.push_bytes = std::clamp<uint64_t>(index.size_of(type.result), interface.push_bytes, UINT32_MAX);
    } else if (at[0] == spv::StorageClassUniformConstant || at[0] == spv::StorageClassUniform ||
               at[0] == spv::StorageClassStorageBuffer) {
      interface.descriptors.push_back(describe(index, at, &type));
    }
  }
  std::ranges::stable_sort(interface.descriptors, {},
                           [](const DescriptorVariable& at) { return std::pair(at.set, at.binding); });
  return interface;
}

std::string describe_interface(std::string_view spirv, const std::string& entry, const Constants& constants) {
  const ShaderInterface interface = interface_of(spirv, constants);
  const layer::Reflection reflection = layer::reflect(spirv_words(spirv), entry, constants);
  const auto [x, y, z] = reflection.workgroup;
  std::string text = fmt::format("Entry point  {}\nWorkgroup    {} × {} × {}\n", entry, x, y, z);
  if (!interface.extensions.empty()) text += fmt::format("Extensions   {}\n", join(interface.extensions, ", "));

  std::map<std::pair<uint32_t, uint32_t>, std::string> uses;
  for (const layer::Port& port : reflection.ports) {
    if (!port.is_address) uses[{port.set, port.binding}] = fmt::format("{:<5} {}", port.dtype, access_of(port));
  }
  if (!interface.descriptors.empty()) text += "\nSet  Binding  Kind                  Name\n";
  for (const DescriptorVariable& at : interface.descriptors) {
    const std::string length = at.count == 1 ? "" : at.count == 0 ? "[]" : fmt::format("[{}]", at.count);
    text += fmt::format(
        "{:>3}  {:>7}  {:<20}  {}\n", at.set, at.binding, name_of(at.kind),
        trimmed(fmt::format("{:<20} {}", (at.name.empty() ? "-" : at.name) + length, uses[{at.set, at.binding}])));
  }
  if (!reflection.parameters.empty()) text += "\nPush constants\nOffset  Bytes  Type     Name\n";
  for (const spool::Parameter& at : reflection.parameters)
    text += fmt::format("{:>6}  {:>5}  {:<7}  {}\n", at.offset, at.size, at.dtype, at.name);
  if (!reflection.constants.empty()) text += "\nSpecialisation constants\n" + reflection.constants;
  return text;
}

}  // namespace wg::capture
