// Which descriptors and device addresses an entry point reads and writes, found by following pointers through its
// calls.
#pragma once

#include <set>

#include "engine/spirv/module.h"

namespace wg::spirv {

struct Use {
  bool is_read = false;
  bool is_written = false;
  bool is_unclear = false;           // an instruction that is not known took it
  std::set<uint32_t> pointed_types;  // of an address
};

struct Uses {
  std::map<uint32_t, Use> variables;  // by id
  std::map<uint32_t, Use> addresses;  // by offset in the push constants
  // Addresses that lay in a buffer, by the id of their load. Those of no known origin are under 0.
  std::map<uint32_t, Use> loaded_addresses;
  // By the id of a pointer or an image: the uses above that it may belong to.
  std::unordered_map<uint32_t, std::vector<const Use*>> targets;
};

bool is_access_chain(uint32_t op);
bool is_atomic_update(uint32_t op);
bool is_image_read(uint32_t op);
// The variable or the address at which a chain of indices starts.
uint32_t base_of(const Module& module, uint32_t pointer);
// The function that an instruction calls, or 0. Some cooperative matrix instructions take one as an operand.
uint32_t callee_of(const Module& module, const Instruction& at);

// The instructions of the function and of all that it calls.
std::vector<std::span<const Instruction>> reachable_functions(const Module& module, uint32_t entry);
// The push constant variable that they use, or 0.
uint32_t find_push_block(const Module& module, std::span<const std::span<const Instruction>> functions);

// `candidates` are the offsets of the push constants that are wide enough to be addresses.
Uses find_uses(const Module& module, std::span<const std::span<const Instruction>> functions, uint32_t push_block,
               const std::vector<uint32_t>& candidates);

}  // namespace wg::spirv
