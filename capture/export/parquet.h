// The public views of a capture or a job as Parquet, partitioned by rank, with queries for DuckDB and Spark.
#pragma once

#include <string>
#include <vector>

#include "engine/base/progress.h"

namespace wg::capture {

struct ParquetExport {
  int64_t rank_count = 0;
  int64_t pass_count = 0;
  std::vector<std::string> failures;  // Why captures of a job could not be read. They are left out.
};

// Writes FOLDER/VIEW/rank=N/part-K.parquet and FOLDER/sql. The folder must be new or empty, or with `force` an earlier
// export, which stays as it is until the new one is whole.
ParquetExport export_parquet(const std::string& path, const std::string& folder, bool force,
                             const Progress& progress = no_progress);

}  // namespace wg::capture
