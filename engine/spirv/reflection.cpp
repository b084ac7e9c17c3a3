#include "engine/spirv/reflection.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "engine/spirv/uses.h"

namespace wg::spirv {
namespace {

constexpr uint64_t kMostPushBytes = 4096;
constexpr int kMostPushParts = 1024;

Extent find_workgroup(const Module& module, uint32_t entry) {
  const auto of_constants = [&](const Instruction& at, size_t first) {
    const auto side = [&](size_t axis) { return int64_t{module.integer(at[first + axis]).value_or(1)}; };
    return Extent{side(0), side(1), side(2)};
  };
  Extent size{1, 1, 1};
  for (const Instruction& at : module.instructions()) {
    const bool is_mode = (at.op == spv::OpExecutionMode || at.op == spv::OpExecutionModeId) && at[0] == entry;
    if (is_mode && at[1] == spv::ExecutionModeLocalSize) size = {at[2], at[3], at[4]};
    if (is_mode && at[1] == spv::ExecutionModeLocalSizeId) size = of_constants(at, 2);
    // This one overrides the modes.
    if ((at.op == spv::OpConstantComposite || at.op == spv::OpSpecConstantComposite) &&
        module.decoration(at.result, spv::DecorationBuiltIn) == uint32_t{spv::BuiltInWorkgroupSize}) {
      return of_constants(at, 0);
    }
  }
  return size;
}

template <typename Number>
Number load(std::string_view bytes) {
  Number number = 0;
  std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof number));
  return number;
}

template <typename Number>
std::string spell(Number number) {
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), number).ptr};
}

float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction == 0 ? INFINITY : NAN)
                                    : std::ldexp(static_cast<float>(fraction + (exponent == 0 ? 0 : 1024)),
                                                 std::max(exponent, 1) - 25);
  return bits >> 15 == 0 ? size : -size;
}

std::string spell_constant(const Module& module, const Instruction& constant, std::string_view bytes) {
  if (constant.op != spv::OpSpecConstant) return load<uint32_t>(bytes) != 0 ? "true" : "false";
  const std::string_view dtype = module.scalar_of(constant.type);
  if (dtype == "f16") return spell(from_half(load<uint16_t>(bytes)));
  if (dtype == "f32") return spell(load<float>(bytes));
  if (dtype == "f64") return spell(load<double>(bytes));
  if (dtype == "i8") return spell(load<int8_t>(bytes));
  if (dtype == "i16") return spell(load<int16_t>(bytes));
  if (dtype == "i32") return spell(load<int32_t>(bytes));
  return dtype == "i64" ? spell(load<int64_t>(bytes)) : spell(load<uint64_t>(bytes));
}

std::vector<Constant> list_constants(const Module& module) {
  std::map<uint32_t, Constant> by_id;
  for (const Instruction& at : module.instructions()) {
    if (at.op != spv::OpSpecConstant && at.op != spv::OpSpecConstantTrue && at.op != spv::OpSpecConstantFalse) continue;
    const std::optional<uint32_t> id = module.decoration(at.result, spv::DecorationSpecId);
    const std::string name = module.name(at.result);
    if (!id || (name.empty() && by_id.contains(*id))) continue;
    const std::string bytes = module.bytes_of(at);
    by_id[*id] = {*id, name.empty() ? "constant_" + spell(*id) : name, spell_constant(module, at, bytes), bytes};
  }
  std::vector<Constant> constants;
  for (auto& [id, constant] : by_id) constants.push_back(std::move(constant));
  return constants;
}

// Flattens the push constants into runs of one scalar type.
class PushReader {
 public:
  explicit PushReader(const Module& module) : module_(module) {}

  void read(uint32_t type, const std::string& name, uint64_t offset, uint64_t size) {
    if (--parts_left_ < 0 || size == 0 || offset + size > kMostPushBytes) return;
    const Instruction& at = module_.definition(type);
    const std::string_view scalar = module_.scalar_of(type);
    if (at.op == spv::OpTypeStruct) {
      for (uint32_t member = 0; member < at.operands.size() && parts_left_ > 0; ++member) {
        std::string part = module_.name(type, member);
        if (part.empty()) part = "member" + spell(member);
        read(at[member], name.empty() ? part : name + "." + part,
             offset + module_.decoration(type, spv::DecorationOffset, member).value_or(0),
             module_.member_size(at, member));
      }
      return;
    }
    if (at.op == spv::OpTypeArray) {
      const uint64_t stride = module_.decoration(type, spv::DecorationArrayStride).value_or(0);
      const uint64_t element_size = module_.size_of(at[0]);
      const bool is_run = stride == element_size && module_.definition(at[0]).op != spv::OpTypeStruct;
      if (!is_run || may_be_address(scalar, element_size)) {
        for (uint32_t element = 0; element < module_.integer(at[1]).value_or(0) && parts_left_ > 0; ++element) {
          read(at[0], name + "[" + spell(element) + "]", offset + element * stride, element_size);
        }
        return;
      }
    } else if (may_be_address(scalar, size)) {
      candidates.push_back(offset);
    }
    parameters.push_back({name, std::string(scalar), static_cast<int64_t>(offset), static_cast<int64_t>(size)});
  }

  std::vector<Parameter> parameters;
  std::vector<uint32_t> candidates;

 private:
  static bool may_be_address(std::string_view scalar, uint64_t size) {
    return size == sizeof(uint64_t) && (scalar == "pointer" || scalar == "u64" || scalar == "i64" || scalar == "u32");
  }

  const Module& module_;
  int parts_left_ = kMostPushParts;
};

std::string dtype_of(const Module& module, uint32_t type) {
  const std::string_view scalar = module.scalar_of(type);
  return std::string(scalar == "pointer" ? "u64" : scalar);
}

// Nothing for a sampler or an acceleration structure, which hold no values.
std::optional<Port> describe_variable(const Module& module, uint32_t id, const Use& use) {
  const Instruction& variable = module.definition(id);
  Port port{.set = module.decoration(id, spv::DecorationDescriptorSet).value_or(0),
            .binding = module.decoration(id, spv::DecorationBinding).value_or(0),
            .name = module.name(id)};
  const Instruction* type = &module.definition(module.pointee_of(id));
  if (type->op == spv::OpTypeArray || type->op == spv::OpTypeRuntimeArray) {
    port.is_array = true;
    port.length = type->op == spv::OpTypeArray ? module.integer((*type)[1]).value_or(0) : 0;
    type = &module.definition((*type)[0]);
  }
  if (type->op == spv::OpTypeSampler || type->op == spv::OpTypeAccelerationStructureKHR) return std::nullopt;
  if (port.name.empty() && type->op == spv::OpTypeStruct && type->operands.size() == 1) {
    port.name = module.name(type->result, 0);
  }
  if (port.name.empty()) port.name = module.name(type->result);
  port.dtype = dtype_of(module, type->result);
  port.is_image = type->op == spv::OpTypeImage || type->op == spv::OpTypeSampledImage;
  port.is_uniform =
      variable[0] == spv::StorageClassUniform && !module.decoration(type->result, spv::DecorationBufferBlock);

  const auto is_all = [&](spv::Decoration kind) {
    size_t members = 0;
    while (module.decoration(type->result, kind, members)) ++members;
    return module.decoration(id, kind) || (members > 0 && members == type->operands.size());
  };
  port.is_read = use.is_read || (use.is_unclear && !is_all(spv::DecorationNonReadable));
  port.is_written = use.is_written || (use.is_unclear && !port.is_uniform && !is_all(spv::DecorationNonWritable));
  port.is_unclear = use.is_unclear;
  return port;
}

// Several variables can lie over one binding. One that is written says best what the binding will hold.
void merge_alias(Port& port, const Port& alias) {
  port.is_guess |= alias.dtype != port.dtype;
  if (alias.is_written && !port.is_written) {
    port.name = alias.name;
    port.dtype = alias.dtype;
  }
  port.is_array |= alias.is_array;
  port.length = port.length == 0 || alias.length == 0 ? 0 : std::max(port.length, alias.length);
  port.is_read |= alias.is_read;
  port.is_written |= alias.is_written;
  port.is_unclear |= alias.is_unclear;
}

using PortsOfUses = std::map<const Use*, size_t>;

void add_descriptors(const Module& module, const Uses& uses, Reflection& reflection, PortsOfUses& ports_of_uses) {
  std::map<std::pair<uint32_t, uint32_t>, std::vector<std::pair<Port, const Use*>>> by_place;
  for (const auto& [id, use] : uses.variables) {
    if (const std::optional<Port> port = describe_variable(module, id, use))
      by_place[{port->set, port->binding}].emplace_back(*port, &use);
  }
  for (const auto& [place, aliases] : by_place) {
    Port& port = reflection.ports.emplace_back(aliases.front().first);
    for (const auto& [alias, use] : aliases) {
      merge_alias(port, alias);
      ports_of_uses[use] = reflection.ports.size() - 1;
    }
  }
}

Port describe_address(const Module& module, Port port, const Use& use) {
  port.is_read = use.is_read || use.is_unclear;
  port.is_written = use.is_written || use.is_unclear;
  port.is_unclear = use.is_unclear;
  for (const uint32_t type : use.pointed_types) {
    if (type == *use.pointed_types.begin()) port.dtype = dtype_of(module, type);
    port.is_guess |= dtype_of(module, type) != port.dtype;
  }
  return port;
}

// The name of the member that a load reads.
std::string name_of_load(const Module& module, uint32_t load) {
  const Instruction& chain = module.definition(module.definition(load)[0]);
  std::string name;
  if (chain.op != spv::OpAccessChain && chain.op != spv::OpInBoundsAccessChain) return name;
  const Instruction* type = &module.definition(module.pointee_of(chain[0]));
  for (const uint32_t index : chain.from(1)) {
    const uint32_t member = type->op == spv::OpTypeStruct ? module.integer(index).value_or(0) : 0;
    if (type->op == spv::OpTypeStruct) name = module.name(type->result, member);
    type = &module.definition((*type)[member]);
  }
  return name;
}

void add_addresses(const Module& module, const Uses& uses, Reflection& reflection, PortsOfUses& ports_of_uses) {
  const auto add = [&](Port::Kind kind, uint32_t number, const std::string& name, const Use& use) {
    ports_of_uses[&use] = reflection.ports.size();
    reflection.ports.push_back(describe_address(module, {.kind = kind, .binding = number, .name = name}, use));
  };
  for (Parameter& parameter : reflection.parameters) {
    const auto found = uses.addresses.find(parameter.offset);
    if (found == uses.addresses.end()) continue;
    parameter.dtype = "pointer";
    add(Port::Kind::PushedAddress, found->first, parameter.name, found->second);
  }
  for (const auto& [load, use] : uses.loaded_addresses)
    add(Port::Kind::LoadedAddress, load, name_of_load(module, load), use);
}

}  // namespace

bool Reflection::loads_addresses() const { return !ports.empty() && ports.back().kind == Port::Kind::LoadedAddress; }

bool Reflection::writes_through_loaded_address() const {
  return std::ranges::any_of(
      ports, [](const Port& port) { return port.kind == Port::Kind::LoadedAddress && port.is_written; });
}

Reflection reflect(const Module& module, std::string_view entry) {
  const uint32_t function = module.entry_function(entry);
  if (function == 0) return {};
  const auto functions = reachable_functions(module, function);
  const uint32_t push_block = find_push_block(module, functions);
  const uint32_t push_type = module.pointee_of(push_block);
  PushReader pushed(module);
  pushed.read(push_type, "", 0, module.size_of(push_type));
  const Uses uses = find_uses(module, functions, push_block, pushed.candidates);

  Reflection reflection{.function = function,
                        .workgroup = find_workgroup(module, function),
                        .constants = list_constants(module),
                        .parameters = std::move(pushed.parameters)};
  for (const Parameter& parameter : reflection.parameters) {
    reflection.push_bytes = std::max<uint32_t>(reflection.push_bytes, parameter.offset + parameter.size);
  }
  PortsOfUses ports_of_uses;
  add_descriptors(module, uses, reflection, ports_of_uses);
  add_addresses(module, uses, reflection, ports_of_uses);
  for (const auto& [pointer, targets] : uses.targets) {
    for (const Use* use : targets) {
      const auto port = ports_of_uses.find(use);
      if (port != ports_of_uses.end()) reflection.ports_of_pointers.emplace(pointer, port->second);
    }
  }
  return reflection;
}

std::string describe(const std::vector<Constant>& constants) {
  std::string text;
  for (const Constant& constant : constants) {
    text += spell(constant.id) + " " + constant.name + " = " + constant.value + " (";
    for (const unsigned char byte : constant.bytes)
      text += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    text += ")\n";
  }
  return text;
}

}  // namespace wg::spirv
