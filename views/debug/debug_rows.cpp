#include "views/debug/debug_rows.h"

#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace debugger;
using Role = NamedValue::Role;

Cell value_cell(const emulator::Operand& holder, uint64_t bits) {
  return {.text = qs(format_register(holder, bits)), .alarming = !is_finite(holder, bits)};
}

Row row_of(const DebuggedPass& pass, const State& state, const VariableState& variable) {
  const Cell value = variable.is_set ? value_cell(variable.holder, variable.lanes[state.lane])
                                     : Cell{.text = "not set", .muted = true};
  Row row{{{qs(variable.name)}, value, {.text = qs(name_of(variable.holder.type)), .muted = true}}};
  for (int lane = 0; variable.is_set && lane < std::ssize(state.lanes); ++lane) {
    const Cell name{.text = QString(lane == state.lane ? "lane %1 (this)" : "lane %1").arg(lane),
                    .tooltip = "Thread " + qs(format_position(pass.runner.position_of(state.lanes[lane]))) +
                               "\nDouble-click to debug it.",
                    .muted = lane != state.lane};
    row.children.push_back({{name, value_cell(variable.holder, variable.lanes[lane]), {}}});
  }
  return row;
}

Row row_of(const SharedArray& array) {
  Row row{{{qs(array.name)},
           {.text = QString("%1 shared").arg(array.size()), .muted = true},
           {.text = qs(name_of(array.element)), .muted = true}}};
  for (size_t index = 0; index < array.size(); ++index) {
    const Cell name{.text = QString("[%1]").arg(index), .muted = true};
    row.children.push_back({{name, value_cell({0, array.element}, array.bits(index)), {}}});
  }
  return row;
}

}  // namespace

std::vector<Column> variable_columns() { return {{"Variable"}, {"Value", 15, true}, {"Type", 5}}; }

std::vector<Row> variable_rows(const DebuggedPass& pass, const State& state) {
  std::vector<Row> rows;
  for (const VariableState& variable : state.variables) rows.push_back(row_of(pass, state, variable));
  for (const SharedArray& array : state.shared) rows.push_back(row_of(array));
  return rows;
}

std::vector<Column> step_columns() { return {{"This step"}, {"Value", 15, true}, {"From", 7, true}}; }

StepRows step_rows(const DebuggedPass& pass, const Trace& trace, const std::vector<Step>& steps, size_t position) {
  // Finding an operand's maker can scan the whole trace.
  constexpr size_t kMostRows = 200;
  const emulator::Program& program = pass.program();
  StepRows listed;
  if (position >= steps.size()) return listed;
  const Step& step = steps[position];
  const auto add = [&](const QString& name, const NamedValue& value, const QString& from, ValueLink link) {
    const QString tip = from.isEmpty() ? "" : "Double-click to go to the step that made this value.";
    listed.rows.push_back({{{.text = name, .muted = value.role == Role::Operand},
                            {.text = qs(value.value), .alarming = !value.is_finite},
                            {.text = from, .tooltip = tip, .muted = true}}});
    listed.links.push_back(link);
  };
  for (size_t index = step.first; index < step.end && listed.rows.size() < kMostRows; ++index) {
    const Executed& executed = trace.instructions[index];
    if (program.instructions[executed.pc].has(emulator::kHidden)) continue;
    const QString opcode = qs(program.place_of(executed.pc).opcode);
    const bool uses_memory = executed.memory.size != 0;
    const QString memory = uses_memory ? " " + qs(pass.names.describe(executed.memory, executed.pc)) : "";
    const std::vector<NamedValue> values = pass.names.registers(trace, index);
    // A copy into a register with no name says nothing: the next instruction shows the value, with its maker.
    const bool is_copy = program.instructions[executed.pc].op == emulator::Op::Move;
    if (is_copy && values.back().name.empty() && step.end - step.first > 1) continue;
    for (const NamedValue& value : values) {
      if (value.role != Role::Result) continue;
      const QString target = value.name.empty() ? "" : qs(value.name) + " = ";
      add(target + opcode + memory, value, uses_memory ? "memory" : "",
          {.load = uses_memory ? std::optional(index) : std::nullopt});
    }
    // An access's first operand is its address, which its name has told.
    for (size_t i = uses_memory ? 1 : 0; i < values.size() && values[i].role == Role::Operand; ++i) {
      const std::optional<size_t> maker = maker_of(program, trace, values[i].reg, index);
      const size_t made_at = maker ? step_holding(steps, *maker) : position;
      const bool is_stored = trace.registers_of(index).results.empty() && i == (uses_memory ? 1 : 0);
      const QString name =
          is_stored ? opcode + memory : "    " + (values[i].name.empty() ? "operand" : qs(values[i].name));
      add(name, values[i], made_at == position ? "" : QString::number(made_at + 1), {.maker = maker});
    }
  }
  return listed;
}

}  // namespace wg
