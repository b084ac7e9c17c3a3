#include "engine/spirv/instructions.h"

#include <algorithm>
#include <cstring>

namespace wg::spirv {
namespace {

Instruction parse(std::span<const uint32_t> words) {
  Instruction instruction{.op = words[0] & spv::OpCodeMask, .operands = words.subspan(1), .words = words};
  bool has_result = false;
  bool has_type = false;
  spv::HasResultAndType(static_cast<spv::Op>(instruction.op), &has_result, &has_type);
  switch (instruction.op) {
    case kOpTypeUntypedPointer:
    case kOpTypeCooperativeMatrix: has_result = true; break;
    case kOpUntypedVariable:
    case kOpCooperativeMatrixLoad:
    case kOpCooperativeMatrixMulAdd:
    case kOpCooperativeMatrixLength:
    case kOpCooperativeMatrixLoadTensor:
    case kOpCooperativeMatrixPerElement: has_result = has_type = true; break;
    default: break;
  }
  if (has_type) instruction.type = instruction[0];
  if (has_result) instruction.result = instruction[has_type];
  instruction.operands = instruction.from(has_type + has_result);
  return instruction;
}

}  // namespace

std::string Instruction::text(size_t index) const {
  const std::span<const uint32_t> rest = from(index);
  const auto* first = reinterpret_cast<const char*>(rest.data());
  return {first, std::find(first, first + rest.size_bytes(), '\0')};
}

Words words_of(std::string_view binary) {
  Words words(binary.size() / sizeof(uint32_t));
  if (!words.empty()) std::memcpy(words.data(), binary.data(), words.size() * sizeof(uint32_t));
  return words;
}

Instructions split(std::span<const uint32_t> words) {
  Instructions instructions;
  if (words.size() < kHeaderWords || words[0] != spv::MagicNumber) return instructions;
  for (words = words.subspan(kHeaderWords); !words.empty();) {
    const size_t length = words[0] >> spv::WordCountShift;
    if (length == 0 || length > words.size()) return instructions;
    instructions.list.push_back(parse(words.first(length)));
    words = words.subspan(length);
  }
  instructions.is_whole = true;
  return instructions;
}

void append(Words& module, uint32_t op, const Words& operands) {
  module.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  module.insert(module.end(), operands.begin(), operands.end());
}

}  // namespace wg::spirv
