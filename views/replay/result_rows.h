// What `warpglass replay --json` says, as the rows of a table.
#pragma once

#include "views/common/table.h"
#include "views/setup/child.h"

namespace wg {

// A row has a kind and a sentence. The first cell's number is the line of the source that it is about, if any.
std::vector<Row> result_rows(const Child::Result& result);
Row problem_row(const QString& message);

}  // namespace wg
