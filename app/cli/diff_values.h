// The values' part of `warpglass diff`.
#pragma once

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/diff/values.h"

namespace wg::cli {

Json values_json(const capture::ValueDiff& values);
void print_errors(const capture::ValueDiff& values, bool all);
// Under a table that was cut short.
void print_rest(size_t count, size_t shown);

// Whether either is an .npz, an .npy or a folder of them.
bool has_reference(const capture::Both<std::string>& paths);
// Returns the exit status.
int diff_with_reference(capture::Both<std::string> paths, std::optional<double> tolerance, bool all,
                        const Context& context);

}  // namespace wg::cli
