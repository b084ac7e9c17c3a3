// What stands beside each of the user's lines: time, memory and faults.
#pragma once

#include "views/code/code_editor.h"
#include "views/common/session.h"

namespace wg {

struct NotedFile {
  double self_ns = 0;
  std::map<int, LineNote> notes;
  std::map<int, Selection> targets;  // Where a click on the line leads.
  std::vector<int> faulty_lines;
  int heaviest_line = 0;
};

struct NotedFiles {
  std::map<std::string, NotedFile> files;
  QString extent;  // What the times are of.
};

// Reads the file, so it belongs in a job.
NotedFiles note_lines(const OpenCapture& capture, const std::optional<TimeRange>& range, const Progress& progress);

// For a narrow view, without up to two of the columns. The tooltips still say it all.
inline constexpr size_t kSpareNoteColumns = 2;
std::map<int, LineNote> with_fewer_columns(std::map<int, LineNote> notes, size_t fewer);

// The line of a fault's own node, which may be one of several that its pass computes.
std::optional<Frame> node_line(const OpenCapture& capture, const capture::Fault& fault);

}  // namespace wg
