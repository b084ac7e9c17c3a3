// The values run: statistics of each pass's buffers, and as many of their bytes as the budget allows.
#pragma once

#include "capture/sources/model/findings.h"
#include "capture/sources/model/record.h"
#include "capture/sources/model/structure.h"
#include "engine/gpu/runner.h"

namespace wg::capture {

// Whether --only lets the pass through, by its own name or that of its kernel, a node or a module.
bool is_chosen(const Program& program, const ProgramPass& pass, const std::vector<std::string>& only);

// It also looks for faults: given the model, against the reference.
void record_values(Writer& writer, RunWriter& runs, Runner& runner, const RecordOptions& options, const Model* model,
                   ModelFindings& findings, const Progress& progress,
                   const std::function<void(const std::string&)>& tell);

}  // namespace wg::capture
