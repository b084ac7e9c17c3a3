// Which descriptors and pushed addresses an entry point reads and writes, found by following pointers through its
// calls.
#pragma once

#include <set>

#include "engine/spirv/index.h"

namespace wg::layer {

struct Use {
  bool is_read = false;
  bool is_written = false;
  bool is_unclear = false;           // an instruction that is not known took it
  std::set<uint32_t> pointed_types;  // of an address
};

struct Uses {
  std::map<uint32_t, Use> variables;  // by id
  std::map<uint32_t, Use> addresses;  // by offset in the push constants
  bool has_hidden_pointers = false;
};

// The instructions of the function and of all that it calls.
std::vector<std::span<const Instruction>> reachable_functions(const SpirvIndex& index, uint32_t entry);
// The push constant variable that they use, or 0.
uint32_t find_push_block(const SpirvIndex& index, std::span<const std::span<const Instruction>> functions);

// `candidates` are the offsets of the push constants that are wide enough to be addresses.
Uses find_uses(const SpirvIndex& index, std::span<const std::span<const Instruction>> functions, uint32_t push_block,
               const std::vector<uint32_t>& candidates);

}  // namespace wg::layer
