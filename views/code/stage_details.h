// What is shown around a stage's text: the notes beside its lines, the remarks under it, and the rows of the side
// panel.
#pragma once

#include "views/code/code_editor.h"
#include "views/code/code_pane.h"
#include "views/common/table.h"

namespace wg {

using Statistics = std::vector<std::pair<std::string, int64_t>>;

std::map<int, LineNote> need_notes(const PtxNeeds& needs);
std::map<int, LineNote> stall_notes(const capture::StallProfile& profile,
                                    const std::map<int, capture::StallSum>& lines);
// With the cursor at that line.
QStringList remarks_on(const MadeStage& made, int line);

// Each is a heading with its rows under it, or nothing where there are no rows.
std::vector<Row> statistics_rows(const QString& title, const Statistics& statistics);
std::vector<Row> mix_rows(const MadeStage& made);
// A heading for each kernel. The first cell's number is the line that the row leads to.
std::vector<Row> need_rows(const PtxNeeds& needs);
// By reason, and by source line. A line of the kernel's own file has its number in its first cell.
std::vector<Row> stall_rows(const capture::StallProfile& profile);

}  // namespace wg
