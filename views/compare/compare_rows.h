// A diff of two captures, made ready for the Compare view's tables.
#pragma once

#include "capture/analysis/diff/diff.h"
#include "views/common/table.h"

class QAbstractItemDelegate;

namespace wg {

// What stands for a capture's time: a run of a model, a steady iteration, or else all of a recording.
struct ComparedStretch {
  capture::Timeline timeline;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

// The rows of a table of tensors, and beside each the change that it shows.
struct ChangeRows {
  std::vector<Row> rows;
  std::vector<const capture::TensorChange*> changes;
};

// Immutable, so jobs share it freely.
struct Compared {
  // Reads both files, so it belongs in a job. `own` is the side of the open capture, which the rows' targets lead into.
  Compared(std::shared_ptr<const OpenCapture> own_capture, const std::string& other_path, size_t own,
           std::optional<double> tolerance, const Progress& progress);
  Compared(const Compared&) = delete;
  Compared& operator=(const Compared&) = delete;

  capture::Readers readers() const { return {captures[capture::kA].get(), captures[capture::kB].get()}; }

  std::shared_ptr<const OpenCapture> open;
  capture::Both<std::shared_ptr<const capture::Reader>> captures;
  size_t own_side;
  capture::Diff diff;
  capture::DiffSummary summary;
  std::vector<Row> match_rows;  // Beside the matches.
  ChangeRows in_order;
  ChangeRows by_added_error;
  capture::Both<ComparedStretch> stretches;
  QString stretch_name;
};

// Which rows of each table have a pass of the open capture in a range. Reads the file, so it belongs in a job.
struct RowsInRange {
  RowsInRange(const Compared& compared, const TimeRange& range, const Progress& progress);

  std::vector<bool> matches;
  std::vector<bool> in_order;
  std::vector<bool> by_added_error;
};

std::vector<Column> match_columns();
std::vector<Column> value_columns();

// Of match_columns().
inline constexpr int kTimeBarsColumn = 4;
inline constexpr int kChangeColumn = 5;
// Of value_columns().
inline constexpr int kErrorBarColumn = 3;

// Draws A's time above B's, which is coloured where the change is significant.
QAbstractItemDelegate* make_time_bars(QObject* parent);
// Draws an error on a logarithmic scale.
QAbstractItemDelegate* make_error_bars(QObject* parent);

}  // namespace wg
