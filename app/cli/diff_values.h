// The values' part of `warpglass diff`.
#pragma once

#include "app/cli/output.h"
#include "capture/analysis/diff/values.h"

namespace wg::cli {

Json values_json(const capture::ValueDiff& values);
void print_errors(const capture::ValueDiff& values, bool all);
// Under a table that was cut short.
void print_rest(size_t count, size_t shown);

}  // namespace wg::cli
