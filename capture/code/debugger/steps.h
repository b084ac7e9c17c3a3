// Cuts a trace into steps, each a visit to one line, and moves among them as a debugger does.
#pragma once

#include <set>

#include "capture/code/debugger/trace.h"

namespace wg::debugger {

enum class Level { Source, Assembly };

// A line of one of the program's files, or with the file kAssembly, an instruction as Place::assembly counts them.
struct Line {
  static constexpr uint32_t kAssembly = emulator::kNone;

  uint32_t file = kAssembly;
  uint32_t number = 0;

  auto operator<=>(const Line&) const = default;
};

struct Step {
  uint32_t first = 0;  // Its instructions in the trace, up to but not including `end`.
  uint32_t end = 0;
  Line line;
  uint32_t place = 0;  // One of Program::places.
  uint32_t depth = 0;  // Of calls.
};

bool has_source_lines(const emulator::Program& program);
// Instructions with no line, and a front end's hidden ones, go with the step before them.
std::vector<Step> cut_into_steps(const emulator::Program& program, const Trace& trace, Level level);
// The step that holds an instruction of the trace. Past the last instruction it is the number of steps.
size_t step_holding(const std::vector<Step>& steps, size_t index);

enum class Move { Into, Over, Out, ToBreakpoint };

// A position is a step that is about to run, or the number of steps for the end. A direction of -1 goes back.
size_t move(const std::vector<Step>& steps, size_t position, Move how, int direction,
            const std::set<Line>& breakpoints = {});

}  // namespace wg::debugger
