#include "app/cli/debug_output.h"

#include <algorithm>

#include "app/cli/output.h"
#include "capture/code/debugger/state.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace debugger;
using Role = NamedValue::Role;

// Steps are shown counted from 1.
Json step_number(std::optional<size_t> step) { return step ? Json(*step + 1) : Json(); }

Json position_json(const emulator::Dim3& position) {
  return Json::array(std::vector<int64_t>(position.begin(), position.end()));
}

Json named_value_json(const NamedValue& value) {
  return Json::object({{"role", name_of(value.role)}, {"name", value.name}, {"value", value.value}});
}

Json step_json(const Debugged& debugged, size_t number) {
  const DebuggedPass& pass = debugged.pass;
  const Step& step = debugged.steps[number];
  std::vector<Json> values;
  for (const NamedValue& value : pass.names.effects(debugged.trace, step)) values.push_back(named_value_json(value));
  return Json::object({{"step", step_number(number)},
                       {"file", pass.texts.text_of(step.line).name},
                       {"line", pass.texts.number_of(step.line)},
                       {"depth", step.depth},
                       {"text", pass.texts.content_of(step.line)},
                       {"values", Json::array(values)}});
}

Json heading_json(const Debugged& debugged) {
  const DebuggedPass& pass = debugged.pass;
  const emulator::ThreadId& thread = debugged.trace.thread;
  return Json::object({{"pass", pass.captured.pass.id},
                       {"kernel", pass.captured.kernel.name},
                       {"thread", position_json(pass.runner.position_of(thread))},
                       {"workgroup", position_json(thread.workgroup)},
                       {"local", position_json(thread.local)},
                       {"step_count", debugged.steps.size()},
                       {"first_nan_step", step_number(debugged.first_nan)},
                       {"store_step", step_number(debugged.store)},
                       {"agreement", name_of(debugged.agreement.verdict)},
                       {"finished", debugged.trace.ending.kind == emulator::Ending::Kind::Finished},
                       {"outcome", describe_outcome(pass, debugged)},
                       {"assumptions", Json::array(pass.program().assumptions)}});
}

void print_heading(const Debugged& debugged) {
  const DebuggedPass& pass = debugged.pass;
  const emulator::ThreadId& thread = debugged.trace.thread;
  const capture::Kernel& kernel = pass.captured.kernel;
  print_line(fmt::format("pass {} · {} · thread {} (workgroup {}, local {}) · {}", pass.captured.pass.id,
                         kernel.short_name.empty() ? kernel.name : kernel.short_name,
                         format_position(pass.runner.position_of(thread)), format_position(thread.workgroup),
                         format_position(thread.local), counted(std::ssize(debugged.steps), "step", "steps")));
  print_line(describe_outcome(pass, debugged));
  for (const std::string& assumption : pass.program().assumptions) print_line("It assumes that " + assumption + ".");
  if (debugged.store) print_line(fmt::format("Step {} stores the element.", *debugged.store + 1));
  if (debugged.first_nan)
    print_line(fmt::format("Step {} has the first NaN or overflow; --at nan shows it.", *debugged.first_nan + 1));
  print_line();
}

std::string describe(const NamedValue& value) {
  if (value.name.empty()) return value.value;
  return fmt::format("{} {} {}", value.name, value.role == Role::Read || value.role == Role::Operand ? "is" : "=",
                     value.value);
}

std::string describe(const std::vector<NamedValue>& values) {
  constexpr size_t kMostValues = 8;
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(values.size(), kMostValues); ++i) parts.push_back(describe(values[i]));
  if (values.size() > kMostValues) parts.push_back(fmt::format("and {} more", values.size() - kMostValues));
  return join(parts, ", ");
}

std::string shortened(std::string_view text) {
  constexpr size_t kMostLetters = 72;
  std::string line(text.substr(0, text.size() > kMostLetters ? kMostLetters - 3 : kMostLetters));
  std::ranges::replace(line, '\t', ' ');
  return text.size() > kMostLetters ? line + "..." : line;
}

// One instruction of a step, and for each operand the step that made it.
struct ListedInstruction {
  std::string opcode;
  std::vector<NamedValue> values;
  std::vector<std::optional<size_t>> makers;
};

std::vector<ListedInstruction> instructions_of(const Debugged& debugged, const Step& step) {
  const emulator::Program& program = debugged.pass.program();
  std::vector<ListedInstruction> listed;
  for (size_t index = step.first; index < step.end; ++index) {
    const emulator::Pc pc = debugged.trace.instructions[index].pc;
    if (program.instructions[pc].has(emulator::kHidden)) continue;
    ListedInstruction one{program.place_of(pc).opcode, debugged.pass.names.registers(debugged.trace, index)};
    for (const NamedValue& value : one.values) {
      const auto maker =
          value.role == Role::Operand ? maker_of(program, debugged.trace, value.reg, index) : std::nullopt;
      one.makers.push_back(maker ? std::optional(step_holding(debugged.steps, *maker)) : std::nullopt);
    }
    if (!one.values.empty()) listed.push_back(std::move(one));
  }
  return listed;
}

// The name's value in each lane, or each element of the shared array.
std::vector<std::string> values_named(const State& state, const std::string& name) {
  std::vector<std::string> values;
  if (const auto array = std::ranges::find(state.shared, name, &SharedArray::name); array != state.shared.end()) {
    for (size_t i = 0; i < array->size(); ++i) values.push_back(emulator::format_value(array->element, array->bits(i)));
    return values;
  }
  // An inner variable hides an outer one of the same name.
  const auto variable = std::ranges::find(state.variables.rbegin(), state.variables.rend(), name, &VariableState::name);
  if (variable == state.variables.rend())
    throw bad_input("there is no variable or shared array '{}' at this step; --at alone lists them", name);
  for (const uint64_t bits : variable->lanes) values.push_back(format_register(variable->holder, bits));
  return values;
}

Json state_json(const Debugged& debugged, size_t position, const State& state, const std::vector<std::string>& names) {
  std::vector<Json> variables;
  for (const VariableState& variable : state.variables) {
    const std::string value = format_register(variable.holder, variable.lanes[state.lane]);
    variables.push_back(Json::object({{"name", variable.name}, {"value", variable.is_set ? Json(value) : Json()}}));
  }
  std::vector<Json> shared;
  for (const SharedArray& array : state.shared)
    shared.push_back(Json::object({{"name", array.name}, {"dtype", name_of(array.element)}, {"size", array.size()}}));
  std::vector<std::pair<std::string, Json>> shown;
  for (const std::string& name : names) shown.emplace_back(name, Json::array(values_named(state, name)));
  const Json json = heading_json(debugged).with({{"lane", state.lane},
                                                 {"variables", Json::array(variables)},
                                                 {"shared", Json::array(shared)},
                                                 {"shown", Json::object(shown)}});
  if (position == debugged.steps.size()) return json.with({{"at", Json()}});

  std::vector<Json> instructions;
  for (const ListedInstruction& one : instructions_of(debugged, debugged.steps[position])) {
    std::vector<Json> values;
    for (size_t i = 0; i < one.values.size(); ++i)
      values.push_back(named_value_json(one.values[i]).with({{"made_by", step_number(one.makers[i])}}));
    instructions.push_back(Json::object({{"opcode", one.opcode}, {"values", Json::array(values)}}));
  }
  return json.with({{"at", step_json(debugged, position)
                               .with({{"calls", Json::array(call_stack(debugged.pass, debugged.steps[position]))},
                                      {"instructions", Json::array(instructions)}})}});
}

void print_instructions(const Debugged& debugged, size_t position) {
  const Step& step = debugged.steps[position];
  print_line(fmt::format("Step {}: {}", position + 1, debugged.pass.texts.content_of(step.line)));
  for (const std::string& frame : call_stack(debugged.pass, step)) print_line("  in " + frame);
  print_line();
  Table table({"Instruction", "Operands", "Result"});
  for (ListedInstruction& one : instructions_of(debugged, step)) {
    std::vector<NamedValue> sides[2];
    for (size_t i = 0; i < one.values.size(); ++i) {
      if (one.makers[i] && one.makers[i] != position)
        one.values[i].value += fmt::format(" (step {})", *one.makers[i] + 1);
      sides[one.values[i].role == Role::Result].push_back(one.values[i]);
    }
    table.add({one.opcode, describe(sides[0]), describe(sides[1])});
  }
  table.print();
  print_line();
}

void print_values(const std::string& name, const std::vector<std::string>& values) {
  constexpr size_t kPerLine = 8;
  print_line();
  print_line(name);
  Table table(std::vector<std::string>(kPerLine + 1, ">"));
  for (size_t first = 0; first < values.size(); first += kPerLine) {
    std::vector<std::string> row{fmt::format("{}:", first)};
    for (size_t i = first; i < first + kPerLine; ++i) row.push_back(i < values.size() ? values[i] : "");
    table.add(std::move(row));
  }
  table.print();
}

}  // namespace

void print_steps(const Debugged& debugged, const std::vector<size_t>& chosen, const Context& context) {
  if (context.json) {
    std::vector<Json> steps;
    for (const size_t number : chosen) steps.push_back(step_json(debugged, number));
    return heading_json(debugged).with({{"steps", Json::array(steps)}}).print();
  }
  print_heading(debugged);
  const Texts& texts = debugged.pass.texts;
  Table table({">Step", "Line", "Code", "Values"});
  for (size_t i = 0; i < chosen.size(); ++i) {
    const Step& step = debugged.steps[chosen[i]];
    const bool skips_steps = i > 0 && chosen[i] > chosen[i - 1] + 1;
    if (skips_steps && step.line != debugged.steps[chosen[i - 1]].line) table.add({"...", "", "", ""});
    table.add({std::to_string(chosen[i] + 1), texts.describe(step.line),
               std::string(size_t{2} * step.depth, ' ') + shortened(texts.content_of(step.line)),
               describe(debugged.pass.names.effects(debugged.trace, step))});
  }
  chosen.empty() ? print_line("The thread has no such step.") : table.print();
}

void print_state(const Debugged& debugged, size_t position, const std::vector<std::string>& names,
                 const Context& context) {
  const bool is_end = position == debugged.steps.size();
  const State state =
      state_before(debugged.pass.runner, debugged.trace, debugged.index_before(position), context.progress);
  if (context.json) return state_json(debugged, position, state, names).print();

  std::vector<std::vector<std::string>> shown;
  for (const std::string& name : names) shown.push_back(values_named(state, name));
  print_heading(debugged);
  if (!is_end) print_instructions(debugged, position);
  Table table({"Variable", is_end ? "At the end" : "Before the step"});
  for (const VariableState& variable : state.variables) {
    if (variable.is_set) table.add({variable.name, format_register(variable.holder, variable.lanes[state.lane])});
  }
  for (const SharedArray& array : state.shared)
    table.add({array.name, fmt::format("shared {}[{}]", name_of(array.element), array.size())});
  table.print();
  for (size_t i = 0; i < names.size(); ++i) print_values(names[i], shown[i]);
}

}  // namespace wg::cli
