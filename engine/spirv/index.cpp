#include "engine/spirv/index.h"

#include <algorithm>
#include <cstring>

namespace wg::layer {
namespace {

constexpr size_t kHeaderWords = 5;
constexpr int kMostTypeDepth = 32;
constexpr int kMostExpressionDepth = 8;
constexpr uint64_t kMostSize = uint64_t{1} << 32;

Instruction parse(std::span<const uint32_t> words) {
  Instruction instruction{.op = words[0] & spv::OpCodeMask, .operands = words.subspan(1)};
  bool has_result = false;
  bool has_type = false;
  spv::HasResultAndType(static_cast<spv::Op>(instruction.op), &has_result, &has_type);
  has_type |= instruction.op == kOpUntypedVariable;
  has_result |= instruction.op == kOpUntypedVariable || instruction.op == kOpTypeUntypedPointer;
  if (has_type) instruction.type = instruction[0];
  if (has_result) instruction.result = instruction[has_type];
  instruction.operands = instruction.from(has_type + has_result);
  return instruction;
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

std::string Instruction::text(size_t index) const {
  const std::span<const uint32_t> words = from(index);
  const auto* first = reinterpret_cast<const char*>(words.data());
  return {first, std::find(first, first + words.size_bytes(), '\0')};
}

SpirvIndex::SpirvIndex(std::span<const uint32_t> words, const Specialisation& specialisation)
    : specialisation_(specialisation) {
  if (words.size() < kHeaderWords || words[0] != spv::MagicNumber) return;
  for (words = words.subspan(kHeaderWords); !words.empty();) {
    const size_t length = words[0] >> spv::WordCountShift;
    if (length == 0 || length > words.size()) break;
    const Instruction& at = instructions_.emplace_back(parse(words.first(length)));
    words = words.subspan(length);
    if (at.result != 0) definitions_.emplace(at.result, instructions_.size() - 1);
    if (at.op == spv::OpName) names_[{at[0], kWhole}] = at.text(1);
    if (at.op == spv::OpMemberName) names_[{at[0], at[1]}] = at.text(2);
    if (at.op == spv::OpDecorate) decorations_[{at[0], at[1], kWhole}] = at[2];
    if (at.op == spv::OpMemberDecorate) decorations_[{at[0], at[2], at[1]}] = at[3];
  }
}

const Instruction& SpirvIndex::definition(uint32_t id) const {
  static constexpr Instruction kNothing;
  const auto found = definitions_.find(id);
  return found == definitions_.end() ? kNothing : instructions_[found->second];
}

std::span<const Instruction> SpirvIndex::function(uint32_t id) const {
  const Instruction* first = &definition(id);
  if (first->op != spv::OpFunction) return {};
  const auto is_past = [](const Instruction& at) { return at.op == spv::OpFunctionEnd || at.op == spv::OpFunction; };
  return {first, std::find_if(first + 1, instructions_.data() + instructions_.size(), is_past)};
}

std::string SpirvIndex::name(uint32_t id, uint32_t member) const {
  const auto found = names_.find({id, member});
  return found == names_.end() ? "" : found->second;
}

std::optional<uint32_t> SpirvIndex::decoration(uint32_t id, spv::Decoration kind, uint32_t member) const {
  const auto found = decorations_.find({id, static_cast<uint32_t>(kind), member});
  return found == decorations_.end() ? std::nullopt : std::optional(found->second);
}

std::string SpirvIndex::bytes_of(const Instruction& constant) const {
  if (const std::optional<uint32_t> id = decoration(constant.result, spv::DecorationSpecId)) {
    if (const auto given = specialisation_.find(*id); given != specialisation_.end()) return given->second;
  }
  if (constant.op == spv::OpSpecConstantTrue || constant.op == spv::OpSpecConstantFalse) {
    return {static_cast<char>(constant.op == spv::OpSpecConstantTrue), 0, 0, 0};
  }
  const auto* first = reinterpret_cast<const char*>(constant.operands.data());
  return {first, first + std::min<uint64_t>(size_of(constant.type), constant.operands.size_bytes())};
}

std::optional<uint32_t> SpirvIndex::integer(uint32_t id, int depth) const {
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

std::string_view SpirvIndex::scalar_of(uint32_t type, int depth) const {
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

uint64_t SpirvIndex::size_of(uint32_t type, int depth) const {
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
uint64_t SpirvIndex::member_size(const Instruction& structure, uint32_t member, int depth) const {
  const Instruction& matrix = definition(structure[member]);
  const std::optional<uint32_t> stride = decoration(structure.result, spv::DecorationMatrixStride, member);
  if (matrix.op != spv::OpTypeMatrix || !stride) return size_of(structure[member], depth);
  const bool is_by_rows = decoration(structure.result, spv::DecorationRowMajor, member).has_value();
  return std::min(kMostSize, uint64_t{*stride} * (is_by_rows ? definition(matrix[0])[1] : matrix[1]));
}

}  // namespace wg::layer
