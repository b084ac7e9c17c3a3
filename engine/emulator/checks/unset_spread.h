// Finds which results of an instruction across lanes depend on unset bits, by running it again with others there.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator {

// Some bits of a register in one lane.
struct UnsetBits {
  Operand operand;
  int lane = 0;
  uint64_t bits = 0;
};

class UnsetSpread {
 public:
  // Before the instruction runs.
  void start(const Subgroup& subgroup, const Custom& custom);
  void add(const UnsetBits& operand) { operands_.push_back(operand); }
  void add(std::byte* unset_byte) { bytes_.push_back(unset_byte); }
  // After it has run. Registers and memory are left as they are.
  std::vector<UnsetBits> finish(Subgroup& subgroup, const Custom& custom, Mask lanes);

 private:
  std::vector<uint64_t> old_results_;  // Which may be operands too.
  std::vector<UnsetBits> operands_;
  std::vector<std::byte*> bytes_;
};

}  // namespace wg::emulator
