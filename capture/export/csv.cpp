#include <fmt/format.h>

#include "capture/analysis/time/timeline.h"
#include "capture/export/export.h"
#include "engine/base/gzip.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

// A spreadsheet takes the apostrophe to mean text. One that splits at semicolons or tabs starts a cell after those too.
std::string cell(std::string_view text) {
  constexpr std::string_view kFormulaSigns = "=+-@";
  std::string quoted = "\"";
  bool may_start_cell = true;
  for (const char letter : valid_utf8(text)) {
    const bool is_break = letter == '\t' || letter == '\r' || letter == '\n';
    if ((may_start_cell && kFormulaSigns.find(letter) != std::string_view::npos) || (is_break && quoted.size() == 1))
      quoted += '\'';
    may_start_cell = is_break || letter == ';' || (may_start_cell && (letter == ' ' || letter == '"'));
    quoted.append(letter == '"' ? 2 : 1, letter);
  }
  return quoted + '"';
}

}  // namespace

int64_t export_csv(const Reader& reader, Id run, const std::string& path, const Progress& progress) {
  constexpr int64_t kPassesPerReport = 16384;
  GzipWriter file(path);
  file.write("pass,run,run_kind,step,queue,start_ns,duration_ns,disturbed,name,group,kernel,grid_x,grid_y,grid_z\r\n");
  std::vector<std::string> endings(reader.launches().size());
  int64_t count = 0;
  for (const Run& each : reader.runs()) {
    if (run != 0 && each.id != run) continue;
    reader.for_each_pass(each.id, [&](const Pass& pass) {
      if (count++ % kPassesPerReport == 0) progress("Exporting", count, 0);
      std::string& ending = endings[pass.launch - 1];
      if (const Launch& launch = reader.launch(pass.launch); ending.empty()) {
        ending = fmt::format("{},{},{},{},{},{}\r\n", cell(launch.name), cell(reader.group(launch.group).name),
                             cell(reader.kernel(launch.kernel).name), launch.grid.x, launch.grid.y, launch.grid.z);
      }
      file.write(fmt::format("{},{},{},{},{},{},{},{:d},{}", pass.id, pass.run, name_of(each.kind), pass.step,
                             cell(queue_of(reader, pass.queue).name), pass.start_ns, pass.duration_ns, pass.disturbed,
                             ending));
    });
  }
  file.finish();
  return count;
}

}  // namespace wg::capture
