#include "engine/spirv/reflection.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "engine/spirv/uses.h"

namespace wg::layer {
namespace {

constexpr uint64_t kMostPushBytes = 4096;
constexpr int kMostPushParts = 1024;

spool::Extent find_workgroup(const SpirvIndex& index, uint32_t entry) {
  const auto of_constants = [&](const Instruction& at, size_t first) {
    const auto side = [&](size_t axis) { return int64_t{index.integer(at[first + axis]).value_or(1)}; };
    return spool::Extent{side(0), side(1), side(2)};
  };
  spool::Extent size;
  for (const Instruction& at : index.instructions()) {
    const bool is_mode = (at.op == spv::OpExecutionMode || at.op == spv::OpExecutionModeId) && at[0] == entry;
    if (is_mode && at[1] == spv::ExecutionModeLocalSize) size = {at[2], at[3], at[4]};
    if (is_mode && at[1] == spv::ExecutionModeLocalSizeId) size = of_constants(at, 2);
    // This one overrides the modes.
    if ((at.op == spv::OpConstantComposite || at.op == spv::OpSpecConstantComposite) &&
        index.decoration(at.result, spv::DecorationBuiltIn) == uint32_t{spv::BuiltInWorkgroupSize}) {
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

std::string spell_constant(const SpirvIndex& index, const Instruction& constant, std::string_view bytes) {
  if (constant.op != spv::OpSpecConstant) return load<uint32_t>(bytes) != 0 ? "true" : "false";
  const std::string_view dtype = index.scalar_of(constant.type);
  if (dtype == "f16") return spell(from_half(load<uint16_t>(bytes)));
  if (dtype == "f32") return spell(load<float>(bytes));
  if (dtype == "f64") return spell(load<double>(bytes));
  if (dtype == "i8") return spell(load<int8_t>(bytes));
  if (dtype == "i16") return spell(load<int16_t>(bytes));
  if (dtype == "i32") return spell(load<int32_t>(bytes));
  return dtype == "i64" ? spell(load<int64_t>(bytes)) : spell(load<uint64_t>(bytes));
}

std::string list_constants(const SpirvIndex& index) {
  std::map<uint32_t, std::string> lines;
  for (const Instruction& at : index.instructions()) {
    if (at.op != spv::OpSpecConstant && at.op != spv::OpSpecConstantTrue && at.op != spv::OpSpecConstantFalse) continue;
    const std::optional<uint32_t> id = index.decoration(at.result, spv::DecorationSpecId);
    std::string name = index.name(at.result);
    if (!id || (name.empty() && lines.contains(*id))) continue;
    // A name is one word, so that the line can be read back.
    std::ranges::replace_if(
        name, [](unsigned char letter) { return letter <= ' '; }, '_');
    const std::string bytes = index.bytes_of(at);
    std::string& line = lines[*id];
    line = spell(*id) + " " + (name.empty() ? "constant_" + spell(*id) : name) + " = " +
           spell_constant(index, at, bytes) + " (";
    for (const unsigned char byte : bytes) line += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    line += ")\n";
  }
  std::string text;
  for (const auto& [id, line] : lines) text += line;
  return text;
}

// Flattens the push constants into runs of one scalar type.
class PushReader {
 public:
  explicit PushReader(const SpirvIndex& index) : index_(index) {}

  void read(uint32_t type, const std::string& name, uint64_t offset, uint64_t size) {
    if (--parts_left_ < 0 || size == 0 || offset + size > kMostPushBytes) return;
    const Instruction& at = index_.definition(type);
    const std::string_view scalar = index_.scalar_of(type);
    if (at.op == spv::OpTypeStruct) {
      for (uint32_t member = 0; member < at.operands.size() && parts_left_ > 0; ++member) {
        std::string part = index_.name(type, member);
        if (part.empty()) part = "member" + spell(member);
        read(at[member], name.empty() ? part : name + "." + part,
             offset + index_.decoration(type, spv::DecorationOffset, member).value_or(0),
             index_.member_size(at, member));
      }
      return;
    }
    if (at.op == spv::OpTypeArray) {
      const uint64_t stride = index_.decoration(type, spv::DecorationArrayStride).value_or(0);
      const uint64_t element_size = index_.size_of(at[0]);
      const bool is_run = stride == element_size && index_.definition(at[0]).op != spv::OpTypeStruct;
      if (!is_run || may_be_address(scalar, element_size)) {
        for (uint32_t element = 0; element < index_.integer(at[1]).value_or(0) && parts_left_ > 0; ++element) {
          read(at[0], name + "[" + spell(element) + "]", offset + element * stride, element_size);
        }
        return;
      }
    } else if (may_be_address(scalar, size)) {
      candidates.push_back(offset);
    }
    parameters.push_back({name, std::string(scalar), static_cast<int64_t>(offset), static_cast<int64_t>(size)});
  }

  std::vector<spool::Parameter> parameters;
  std::vector<uint32_t> candidates;

 private:
  static bool may_be_address(std::string_view scalar, uint64_t size) {
    return size == sizeof(uint64_t) && (scalar == "pointer" || scalar == "u64" || scalar == "i64" || scalar == "u32");
  }

  const SpirvIndex& index_;
  int parts_left_ = kMostPushParts;
};

std::string dtype_of(const SpirvIndex& index, uint32_t type) {
  const std::string_view scalar = index.scalar_of(type);
  return std::string(scalar == "pointer" ? "u64" : scalar);
}

// Nothing for a sampler or an acceleration structure, which hold no values.
std::optional<Port> describe_variable(const SpirvIndex& index, uint32_t id, const Use& use) {
  const Instruction& variable = index.definition(id);
  Port port{.set = index.decoration(id, spv::DecorationDescriptorSet).value_or(0),
            .binding = index.decoration(id, spv::DecorationBinding).value_or(0),
            .name = index.name(id)};
  const Instruction* type = &index.definition(variable.op == spv::OpVariable ? index.type_of(id)[1] : variable[1]);
  if (type->op == spv::OpTypeArray || type->op == spv::OpTypeRuntimeArray) {
    port.is_array = true;
    port.length = type->op == spv::OpTypeArray ? index.integer((*type)[1]).value_or(0) : 0;
    type = &index.definition((*type)[0]);
  }
  if (type->op == spv::OpTypeSampler || type->op == spv::OpTypeAccelerationStructureKHR) return std::nullopt;
  if (port.name.empty() && type->op == spv::OpTypeStruct && type->operands.size() == 1) {
    port.name = index.name(type->result, 0);
  }
  if (port.name.empty()) port.name = index.name(type->result);
  port.dtype = dtype_of(index, type->result);
  port.is_uniform =
      variable[0] == spv::StorageClassUniform && !index.decoration(type->result, spv::DecorationBufferBlock);

  const auto is_all = [&](spv::Decoration kind) {
    size_t members = 0;
    while (index.decoration(type->result, kind, members)) ++members;
    return index.decoration(id, kind) || (members > 0 && members == type->operands.size());
  };
  port.is_read = use.is_read || (use.is_unclear && !is_all(spv::DecorationNonReadable));
  port.is_written = use.is_written || (use.is_unclear && !port.is_uniform && !is_all(spv::DecorationNonWritable));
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
}

void add_descriptors(const SpirvIndex& index, const Uses& uses, Reflection& reflection) {
  std::map<std::pair<uint32_t, uint32_t>, Port> ports;
  for (const auto& [id, use] : uses.variables) {
    const std::optional<Port> port = describe_variable(index, id, use);
    if (!port) continue;
    const auto [known, is_new] = ports.try_emplace({port->set, port->binding}, *port);
    if (!is_new) merge_alias(known->second, *port);
  }
  for (auto& [place, port] : ports) reflection.ports.push_back(std::move(port));
}

void add_addresses(const SpirvIndex& index, const Uses& uses, Reflection& reflection) {
  for (spool::Parameter& parameter : reflection.parameters) {
    const auto found = uses.addresses.find(parameter.offset);
    if (found == uses.addresses.end()) continue;
    const Use& use = found->second;
    Port port{.is_address = true,
              .binding = found->first,
              .name = parameter.name,
              .is_read = use.is_read || use.is_unclear,
              .is_written = use.is_written || use.is_unclear};
    for (const uint32_t type : use.pointed_types) {
      if (type == *use.pointed_types.begin()) port.dtype = dtype_of(index, type);
      port.is_guess |= dtype_of(index, type) != port.dtype;
    }
    parameter.dtype = "pointer";
    reflection.ports.push_back(std::move(port));
  }
}

}  // namespace

Reflection reflect(std::span<const uint32_t> spirv, std::string_view entry, const Specialisation& specialisation) {
  const SpirvIndex index(spirv, specialisation);
  const auto point = std::ranges::find_if(index.instructions(), [&](const Instruction& at) {
    return at.op == spv::OpEntryPoint && at[0] == spv::ExecutionModelGLCompute && at.text(2) == entry;
  });
  if (point == index.instructions().end()) return {};
  const auto functions = reachable_functions(index, (*point)[1]);
  const uint32_t push_block = find_push_block(index, functions);
  const uint32_t push_type = index.type_of(push_block)[1];
  PushReader pushed(index);
  pushed.read(push_type, "", 0, index.size_of(push_type));
  const Uses uses = find_uses(index, functions, push_block, pushed.candidates);

  Reflection reflection{.is_readable = true,
                        .workgroup = find_workgroup(index, (*point)[1]),
                        .constants = list_constants(index),
                        .parameters = std::move(pushed.parameters),
                        .has_hidden_pointers = uses.has_hidden_pointers};
  for (const spool::Parameter& parameter : reflection.parameters) {
    reflection.push_bytes = std::max<uint32_t>(reflection.push_bytes, parameter.offset + parameter.size);
  }
  add_descriptors(index, uses, reflection);
  add_addresses(index, uses, reflection);
  return reflection;
}

}  // namespace wg::layer
