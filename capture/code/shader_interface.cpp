#include "capture/code/shader_interface.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/spirv/reflection.h"

namespace wg::capture {
namespace {

using spirv::Instruction;
using spirv::Module;

DescriptorKind kind_of(const Module& module, uint32_t storage, const Instruction& type) {
  using enum DescriptorKind;
  constexpr uint32_t kWithoutSampler = 2;
  if (type.op == spv::OpTypeSampler) return Sampler;
  if (type.op == spv::OpTypeAccelerationStructureKHR) return AccelerationStructure;
  if (type.op == spv::OpTypeSampledImage)
    return module.definition(type[0])[1] == spv::DimBuffer ? UniformTexelBuffer : CombinedImageSampler;
  if (type.op == spv::OpTypeImage) {
    if (type[1] == spv::DimBuffer) return type[5] == kWithoutSampler ? StorageTexelBuffer : UniformTexelBuffer;
    return type[5] == kWithoutSampler ? StorageImage : SampledImage;
  }
  const bool is_uniform =
      storage == spv::StorageClassUniform && !module.decoration(type.result, spv::DecorationBufferBlock);
  return is_uniform ? UniformBuffer : StorageBuffer;
}

DescriptorVariable describe(const Module& module, const Instruction& variable, const Instruction* type) {
  DescriptorVariable descriptor{.id = variable.result,
                                .set = module.decoration(variable.result, spv::DecorationDescriptorSet).value_or(0),
                                .binding = module.decoration(variable.result, spv::DecorationBinding).value_or(0),
                                .name = module.name(variable.result)};
  if (type->op == spv::OpTypeArray || type->op == spv::OpTypeRuntimeArray) {
    descriptor.count = type->op == spv::OpTypeArray ? module.integer((*type)[1]).value_or(0) : 0;
    type = &module.definition((*type)[0]);
  }
  descriptor.kind = kind_of(module, variable[0], *type);
  if (descriptor.name.empty() && type->operands.size() == 1) descriptor.name = module.name(type->result, 0);
  if (descriptor.name.empty()) descriptor.name = module.name(type->result);
  return descriptor;
}

std::string_view name_of(DescriptorKind kind) {
  constexpr std::string_view kNames[] = {"sampler",        "image and sampler",    "sampled image",
                                         "storage image",  "uniform texel buffer", "storage texel buffer",
                                         "uniform buffer", "storage buffer"};
  return kind == DescriptorKind::AccelerationStructure ? "acceleration structure" : kNames[static_cast<size_t>(kind)];
}

std::string_view access_of(const spirv::Port& port) {
  if (port.is_read && port.is_written) return "read and written";
  return port.is_written ? "written" : port.is_read ? "read" : "";
}

}  // namespace

ShaderInterface interface_of(std::string_view spirv, const Constants& constants) {
  const std::vector<uint32_t> words = spirv::words_of(spirv);
  const Module module(words, constants);
  ShaderInterface interface { .entry_points = module.entry_points() };
  for (const Instruction& at : module.instructions()) {
    if (at.op == spv::OpExtension) interface.extensions.push_back(at.text(0));
    if (at.op != spv::OpVariable && at.op != spirv::kOpUntypedVariable) continue;
    const Instruction& type = module.definition(module.pointee_of(at.result));
    if (at[0] == spv::StorageClassPushConstant) {
      interface.push_bytes = std::clamp<uint64_t>(module.size_of(type.result), interface.push_bytes, UINT32_MAX);
    } else if (at[0] == spv::StorageClassUniformConstant || at[0] == spv::StorageClassUniform ||
               at[0] == spv::StorageClassStorageBuffer) {
      interface.descriptors.push_back(describe(module, at, &type));
    }
  }
  std::ranges::stable_sort(interface.descriptors, {},
                           [](const DescriptorVariable& at) { return std::pair(at.set, at.binding); });
  return interface;
}

std::string describe_interface(std::string_view spirv, const std::string& entry, const Constants& constants) {
  const ShaderInterface interface = interface_of(spirv, constants);
  const spirv::Reflection reflection = spirv::reflect(Module(spirv::words_of(spirv), constants), entry);
  const auto [x, y, z] = reflection.workgroup;
  std::string text = fmt::format("Entry point  {}\nWorkgroup    {} × {} × {}\n", entry, x, y, z);
  if (!interface.extensions.empty()) text += fmt::format("Extensions   {}\n", join(interface.extensions, ", "));

  std::map<std::pair<uint32_t, uint32_t>, std::string> uses;
  for (const spirv::Port& port : reflection.ports) {
    if (port.kind == spirv::Port::Kind::Descriptor)
      uses[{port.set, port.binding}] = fmt::format("{:<5} {}", port.dtype, access_of(port));
  }
  if (!interface.descriptors.empty()) text += "\nSet  Binding  Kind                  Name\n";
  for (const DescriptorVariable& at : interface.descriptors) {
    const std::string length = at.count == 1 ? "" : at.count == 0 ? "[]" : fmt::format("[{}]", at.count);
    text += fmt::format("{:>3}  {:>7}  {:<20}  {}\n", at.set, at.binding, name_of(at.kind),
                        scan::trimmed(fmt::format("{:<20} {}", (at.name.empty() ? "-" : at.name) + length,
                                                  uses[{at.set, at.binding}])));
  }
  if (!reflection.parameters.empty()) text += "\nPush constants\nOffset  Bytes  Type     Name\n";
  for (const spirv::Parameter& at : reflection.parameters)
    text += fmt::format("{:>6}  {:>5}  {:<7}  {}\n", at.offset, at.size, at.dtype, at.name);
  if (!reflection.constants.empty()) text += "\nSpecialisation constants\n" + spirv::describe(reflection.constants);
  return text;
}

}  // namespace wg::capture
