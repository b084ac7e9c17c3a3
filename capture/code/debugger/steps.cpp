#include "capture/code/debugger/steps.h"

#include <algorithm>

namespace wg::debugger {

using namespace emulator;

bool has_source_lines(const Program& program) {
  return std::ranges::any_of(program.places, [](const Place& place) { return place.file != kNone && place.line != 0; });
}

std::vector<Step> cut_into_steps(const Program& program, const Trace& trace, Level level) {
  std::vector<Step> steps;
  // By Pc: how many steps there were when it last ran.
  std::vector<size_t> last_runs(program.instructions.size());
  for (uint32_t index = 0; index < trace.instructions.size(); ++index) {
    const Pc pc = trace.instructions[index].pc;
    const Instruction& instruction = program.instructions[pc];
    const Place& place = program.places[instruction.place];
    const Line line = level == Level::Source ? Line{place.file, place.line} : Line{Line::kAssembly, place.assembly};
    const bool has_line = line.number != 0 && (level == Level::Assembly || place.file != kNone);
    if (instruction.has(kHidden) || !has_line) continue;
    // Each turn of a loop is a step, also where the loop is on one line.
    const bool goes_on = !steps.empty() && steps.back().line == line && last_runs[pc] != steps.size() &&
                         program.places[steps.back().place].call == place.call;
    if (!goes_on) {
      if (!steps.empty()) steps.back().end = index;
      steps.push_back({index, 0, line, instruction.place, program.calls[place.call].depth});
    }
    last_runs[pc] = steps.size();
  }
  if (!steps.empty()) steps.back().end = static_cast<uint32_t>(trace.instructions.size());
  return steps;
}

size_t step_holding(const std::vector<Step>& steps, size_t index) {
  return std::ranges::upper_bound(steps, index, {}, &Step::end) - steps.begin();
}

size_t move(const std::vector<Step>& steps, size_t position, Move how, int direction,
            const std::set<Line>& breakpoints) {
  const Step from = position < steps.size() ? steps[position] : Step{};
  const auto stops_at = [&](const Step& step) {
    if (how == Move::Into || breakpoints.contains(step.line)) return true;
    if (how == Move::Over) return step.depth <= from.depth;
    return how == Move::Out && step.depth < from.depth;
  };
  while (direction > 0 ? position < steps.size() : position > 0) {
    position += direction;
    if (position == steps.size() || stops_at(steps[position])) break;
  }
  return position;
}

}  // namespace wg::debugger
