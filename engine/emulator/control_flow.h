// Where a program's instructions lead. The Pc past the last instruction stands for the exit.
#pragma once

#include "engine/emulator/program.h"

namespace wg::emulator {

// The second is kNone unless the instruction is a branch.
std::array<Pc, 2> successors_of(const Program& program, Pc pc);

// By Pc.
std::vector<bool> reachable_from(const Program& program, Pc pc);

// By Pc: the first instruction after it that lies on every way to the exit. It is kNone where there is no such way.
std::vector<Pc> post_dominators(const Program& program);

}  // namespace wg::emulator
