// Writes Parquet files through pyarrow, which runs in a child process and is handed whole columns.
#pragma once

#include "capture/store/public_views.h"
#include "engine/base/descriptor.h"
#include "engine/base/process.h"

namespace wg::capture {

// The interpreter is $WARPGLASS_PYTHON, or else python3. Any call may throw that it, or pyarrow, is missing.
class ParquetWriter {
 public:
  ParquetWriter(const std::string& folder, const Progress& progress);

  // Ends the last file. The path lies under the folder, and holds nothing that JSON would escape.
  void begin_file(const std::string& path, const std::vector<PublicView::Column>& columns);

  // A row is a value for each column in turn, and then end_row().
  void add_null(size_t column);
  void add_integer(size_t column, int64_t value);
  void add_real(size_t column, double value);
  void add_bytes(size_t column, std::string_view value);
  void end_row();

  // Returns once all files are whole.
  void finish();

 private:
  // In Arrow's layout.
  struct Column {
    bool has_offsets = false;
    bool is_text = false;
    std::string validity;
    std::vector<int64_t> numbers;
    std::vector<int32_t> offsets{0};
    std::string bytes;
  };

  Column& next_value(size_t column, bool is_given);
  void send_rows();
  void send(std::string_view bytes);
  void await_child(bool has_all);

  const Progress& progress_;
  std::string python_;
  Descriptor socket_;
  Descriptor errors_;
  std::optional<ChildProcess> child_;
  std::vector<Column> columns_;
  size_t rows_ = 0;
  size_t text_bytes_ = 0;
};

}  // namespace wg::capture
