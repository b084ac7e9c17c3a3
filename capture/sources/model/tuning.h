// Writes what autotuning found.
#pragma once

#include "capture/store/writer.h"
#include "engine/gpu/program.h"

namespace wg::capture {

// Group i of the plan must have the id i + 1.
void write_tunings(Writer& writer, const Program& program);

// What the user should hear of: variants that do not work, and a budget that ran out.
std::vector<std::string> tuning_notices(const Program& program);

}  // namespace wg::capture
