// Splits SPIR-V into instructions. SPIRV-Tools' parser stops at the first opcode that it does not know, and programs
// bring modules that are newer than it, so this is done here.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#define SPV_ENABLE_UTILITY_CODE
#include <spirv/unified1/spirv.hpp>

namespace wg::spirv {

using Words = std::vector<uint32_t>;

constexpr size_t kHeaderWords = 5;

// Newer than the oldest headers that this builds with.
constexpr uint32_t kOpTypeUntypedPointer = 4417;
constexpr uint32_t kOpUntypedVariable = 4418;
constexpr uint32_t kOpTypeCooperativeMatrix = 4456;
constexpr uint32_t kOpCooperativeMatrixLoad = 4457;
constexpr uint32_t kOpCooperativeMatrixStore = 4458;
constexpr uint32_t kOpCooperativeMatrixMulAdd = 4459;
constexpr uint32_t kOpCooperativeMatrixLength = 4460;
constexpr uint32_t kOpCooperativeMatrixLoadTensor = 5367;
constexpr uint32_t kOpCooperativeMatrixStoreTensor = 5368;
constexpr uint32_t kOpCooperativeMatrixPerElement = 5369;

struct Instruction {
  uint32_t op = spv::OpNop;
  uint32_t type = 0;
  uint32_t result = 0;
  std::span<const uint32_t> operands;  // after those two, where the opcode is known
  std::span<const uint32_t> words;     // all of it

  // An operand, or 0 past the last.
  uint32_t operator[](size_t index) const { return index < operands.size() ? operands[index] : 0; }
  std::span<const uint32_t> from(size_t index) const { return operands.subspan(std::min(index, operands.size())); }
  // The string that starts at an operand.
  std::string text(size_t index) const;
};

struct Instructions {
  std::vector<Instruction> list;  // They point into the words.
  bool is_whole = false;          // There is a header, and the lengths add up. If not, the list ends early.
};

// Both take any input at all.
Words words_of(std::string_view binary);
Instructions split(std::span<const uint32_t> words);

inline bool is_within(uint32_t op, spv::Op first, spv::Op last) { return op >= first && op <= last; }

void append(Words& module, uint32_t op, const Words& operands);

}  // namespace wg::spirv
