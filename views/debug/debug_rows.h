// The Debug view's two tables: what is in scope, and what the next step does.
#pragma once

// Qt makes a macro of a word that this header uses as a name.
#pragma push_macro("slots")
#undef slots
#include "capture/code/debugger/debugged_pass.h"
#pragma pop_macro("slots")

#include "capture/code/debugger/state.h"
#include "views/common/table.h"

namespace wg {

std::vector<Column> variable_columns();
// A variable's children are its lanes, and a shared array's are its elements.
std::vector<Row> variable_rows(const debugger::DebuggedPass& pass, const debugger::State& state);

// Where a value came from.
struct ValueLink {
  std::optional<size_t> maker;  // An instruction of the trace.
  std::optional<size_t> load;   // Or the instruction that read it from memory.
};

struct StepRows {
  std::vector<Row> rows;
  std::vector<ValueLink> links;  // One for each row.
};

std::vector<Column> step_columns();
StepRows step_rows(const debugger::DebuggedPass& pass, const debugger::Trace& trace,
                   const std::vector<debugger::Step>& steps, size_t position);

}  // namespace wg
