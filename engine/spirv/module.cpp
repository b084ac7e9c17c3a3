#include "engine/spirv/module.h"

#include <algorithm>
#include <cstring>

namespace wg::spirv {
namespace {

constexpr int kMostTypeDepth = 32;
constexpr int kMostExpressionDepth = 8;
constexpr uint64_t kMostSize = uint64_t{1} << 32;

bool is_compute_entry(const Instruction& at) {
  return at.op == spv::OpEntryPoint && at[0] == spv::ExecutionModelGLCompute;
}

std::string_view number_type(const Instruction& type) {
  const uint32_t bits = type[0];
  if (type.op == spv::OpTypeInt) {
    if (type[1] != 0) return bits == 8 ? "i8" : bits == 16 ? "i16" : bits == 32 ? "i32" : bits == 64 ? "i64" : "";
    return bits == 8 ? "u8" : bits == 16 ? "u16" : bits == 32 ? "u32" : bits == 64 ? "u64" : "";
  }
  if (type.operands.size() == 1) return bits == 16 ? "f16" : bits == 32 ? "f32" : bits == 64 ? "f64" : "";
  // The encodings of SPV_KHR_bfloat16 and SPV_EXT_float8.
  return type[1] == 0 ? "bf16" : type[1] == 4214 ? "f8e4m3" : type[1] == 4215 ? "f8e5m2" : "";
}

}  // namespace

Module::Module(std::span<const uint32_t> words, Specialisation specialisation)
    : specialisation_(std::move(specialisation)), instructions_(split(words).list) {
  for (const Instruction& at : instructions_) {
    if (at.result != 0) definitions_.emplace(at.result, &at - instructions_.data());
    if (at.op == spv::OpName) names_[{at[0], kWhole}] = at.text(1);
    if (at.op == spv::OpMemberName) names_[{at[0], at[1]}] = at.text(2);
    if (at.op == spv::OpDecorate) decorations_[{at[0], at[1], kWhole}] = at[2];
    if (at.op == spv::OpMemberDecorate) decorations_[{at[0], at[2], at[1]}] = at[3];
  }
}

const Instruction& Module::definition(uint32_t id) const {
  static constexpr Instruction kNothing;
  const auto found = definitions_.find(id);
  return found == definitions_.end() ? kNothing : instructions_[found->second];
}

std::span<const Instruction> Module::function(uint32_t id) const {
  const Instruction* first = &definition(id);
  if (first->op != spv::OpFunction) return {};
  const auto is_past = [](const Instruction& at) { return at.op == spv::OpFunctionEnd || at.op == spv::OpFunction; };
  return {first, std::find_if(first + 1, instructions_.data() + instructions_.size(), is_past)};
}

std::vector<std::string> Module::entry_points() const {
  std::vector<std::string> names;
  for (const Instruction& at : instructions_) {
    if (is_compute_entry(at)) names.push_back(at.text(2));
  }
  return names;
}

uint32_t Module::entry_function(std::string_view name) const {
  for (const Instruction& at : instructions_) {
    if (is_compute_entry(at) && at.text(2) == name) return at[1];
  }
  return 0;
}

uint32_t Module::pointee_of(uint32_t pointer) const {
  const Instruction& at = definition(pointer);
  return at.op == kOpUntypedVariable ? at[1] : definition(at.type)[1];
}

std::string Module::name(uint32_t id, uint32_t member) const {
  const auto found = names_.find({id, member});
  return found == names_.end() ? "" : found->second;
}

std::optional<uint32_t> Module::decoration(uint32_t id, spv::Decoration kind, uint32_t member) const {
  const auto found = decorations_.find({id, static_cast<uint32_t>(kind), member});
  return found == decorations_.end() ? std::nullopt : std::optional(found->second);
}

std::string Module::bytes_of(const Instruction& constant) const {
  if (const std::optional<uint32_t> id = decoration(constant.result, spv::DecorationSpecId)) {
    if (const auto given = specialisation_.find(*id); given != specialisation_.end()) return given->second;
  }
  if (constant.op == spv::OpSpecConstantTrue || constant.op == spv::OpSpecConstantFalse) {
    return {static_cast<char>(constant.op == spv::OpSpecConstantTrue), 0, 0, 0};
  }
  const auto* first = reinterpret_cast<const char*>(constant.operands.data());
  return {first, first + std::min<uint64_t>(size_of(constant.type), constant.operands.size_bytes())};
}

std::optional<uint32_t> Module::integer(uint32_t id, int depth) const {
  const Instruction& at = definition(id);
  if (at.op == spv::OpConstant) return at[0];
  if (at.op == spv::OpSpecConstant) {
    const std::string bytes = bytes_of(at);
    uint32_t value = 0;
    std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
    return value;
  }
  if (at.op != spv::OpSpecConstantOp || depth > kMostExpressionDepth) return std::nullopt;
  const std::optional<uint32_t> left = integer(at[1], depth + 1);
  const std::optional<uint32_t> right = integer(at[2], depth + 1);
  if (!left || !right) return std::nullopt;
  switch (at[0]) {
    case spv::OpIAdd: return *left + *right;
    case spv::OpISub: return *left - *right;
    case spv::OpIMul: return *left * *right;
    case spv::OpUDiv:
    case spv::OpSDiv: return *right == 0 ? std::nullopt : std::optional(*left / *right);
    default: return std::nullopt;
  }
}

std::string_view Module::scalar_of(uint32_t type, int depth) const {
  if (const auto [known, is_new] = scalars_.try_emplace(type); !is_new || depth > kMostTypeDepth) return known->second;
  const Instruction& at = definition(type);
  std::string_view scalar;
  switch (at.op) {
    case spv::OpTypeInt:
    case spv::OpTypeFloat: scalar = number_type(at); break;
    case spv::OpTypePointer:
    case kOpTypeUntypedPointer: scalar = "pointer"; break;
    case spv::OpTypeVector:
    case spv::OpTypeMatrix:
    case spv::OpTypeArray:
    case spv::OpTypeCooperativeMatrixNV:
    case kOpTypeCooperativeMatrix:
    case spv::OpTypeRuntimeArray: scalar = scalar_of(at[0], depth + 1); break;
    case spv::OpTypeStruct:
      scalar = scalar_of(at[0], depth + 1);
      for (const uint32_t member : at.operands) {
        if (scalar_of(member, depth + 1) != scalar) scalar = "";
      }
      break;
    default: break;
  }
  return scalars_[type] = scalar;
}

uint64_t Module::size_of(uint32_t type, int depth) const {
  if (const auto [known, is_new] = sizes_.try_emplace(type); !is_new || depth > kMostTypeDepth) return known->second;
  const Instruction& at = definition(type);
  uint64_t size = 0;
  switch (at.op) {
    case spv::OpTypeInt:
    case spv::OpTypeFloat: size = at[0] / 8; break;
    case spv::OpTypePointer:
    case kOpTypeUntypedPointer: size = sizeof(uint64_t); break;
    case spv::OpTypeVector:
    case spv::OpTypeMatrix: size = size_of(at[0], depth + 1) * at[1]; break;
    case spv::OpTypeArray:
      size = uint64_t{decoration(type, spv::DecorationArrayStride).value_or(0)} *
                 (std::max(1U, integer(at[1]).value_or(1)) - 1) +
             size_of(at[0], depth + 1);
      break;
    case spv::OpTypeStruct:
      for (uint32_t member = 0; member < at.operands.size(); ++member) {
        size = std::max(
            size, decoration(type, spv::DecorationOffset, member).value_or(0) + member_size(at, member, depth + 1));
      }
      break;
    default: break;
  }
  return sizes_[type] = std::min(size, kMostSize);
}

// A matrix's layout is told by the structure that holds it.
uint64_t Module::member_size(const Instruction& structure, uint32_t member, int depth) const {
  const Instruction& matrix = definition(structure[member]);
  const std::optional<uint32_t> stride = decoration(structure.result, spv::DecorationMatrixStride, member);
  if (matrix.op != spv::OpTypeMatrix || !stride) return size_of(structure[member], depth);
  const bool is_by_rows = decoration(structure.result, spv::DecorationRowMajor, member).has_value();
  return std::min(kMostSize, uint64_t{*stride} * (is_by_rows ? definition(matrix[0])[1] : matrix[1]));
}

}  // namespace wg::spirv
