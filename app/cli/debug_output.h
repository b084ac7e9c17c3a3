// What `warpglass debug` prints, as text or JSON.
#pragma once

#include "app/cli/command.h"
#include "capture/code/debugger/debugged_pass.h"

namespace wg::cli {

struct Debugged : debugger::DebuggedThread {
  debugger::DebuggedPass& pass;
};

void print_steps(const Debugged& debugged, const std::vector<size_t>& chosen, const Context& context);
// Before a step, or at the end. `names` are those of variables to show in every lane, and of shared arrays.
void print_state(const Debugged& debugged, size_t position, const std::vector<std::string>& names,
                 const Context& context);

}  // namespace wg::cli
