// A diff of two captures, made ready for the Compare view's tables.
#pragma once

#include "capture/analysis/diff/diff.h"
#include "views/common/table.h"

class QAbstractItemDelegate;

namespace wg {

// Immutable, so jobs share it freely.
struct Compared {
  // Reads both files, so it belongs in a job. `own` is the side of the open capture, which the rows' targets lead into.
  Compared(const std::shared_ptr<const OpenCapture>& open, const std::string& other_path, size_t own,
           const Progress& progress);

  capture::Readers readers() const { return {captures[capture::kA].get(), captures[capture::kB].get()}; }

  capture::Both<std::shared_ptr<const capture::Reader>> captures;
  size_t own_side;
  capture::Diff diff;
  capture::DiffSummary summary;
  std::vector<Row> match_rows;  // Beside the matches.
  std::vector<Row> value_rows;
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
