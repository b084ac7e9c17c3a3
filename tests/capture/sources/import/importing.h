// Imports a trace from its text, and queries the capture.
#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include "capture/sources/import/import.h"
#include "engine/base/file.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {

class Importing : public testing::Test {
 protected:
  void import_text(std::string_view text) {
    write_file(dir / "t.json", as_bytes(text));
    unlink(path.c_str());
    import_trace({.trace_path = dir / "t.json", .capture_path = path});
  }
  std::string contents(const std::string& name) const { return std::string(as_text(map_file(dir / name).span)); }
  std::string losses() const { return sql(path, "SELECT kind, count FROM losses"); }
  // "kernel|group" for each pass.
  std::string groups() const {
    return sql(path, "SELECT p.name, g.name FROM passes p JOIN kernel_groups g ON g.id = group_id ORDER BY p.id");
  }

  TempDir dir;
  std::string path = dir / "t.wgcap";
};

}  // namespace wg::capture
