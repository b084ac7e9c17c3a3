// Which global memory the threads of a launch may race on.
#pragma once

#include <unordered_set>

#include "engine/emulator/program.h"

namespace wg::emulator {

constexpr uint64_t kPageBytes = 1024;
// Pages, by number, in which several workgroups reach one byte.
using SharedPages = std::unordered_set<uint64_t>;
// The race check forgets earlier workgroups once they have touched this much, but for such pages.
constexpr uint64_t kRememberedBytes = 32 << 20;

bool may_write_global(const Program& program, const Instruction& at);
// By object: whether it is global, and nothing writes to any of it.
std::vector<bool> find_read_only(const Program& program);

inline bool is_atomic(const Instruction& at) { return at.op == Op::Atomic || at.has(kCoherent); }

}  // namespace wg::emulator
