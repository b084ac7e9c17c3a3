// `warpglass import` of a folder: a trace to each rank becomes a job.
#include <algorithm>
#include <filesystem>
#include <set>

#include "app/cli/jobs.h"
#include "capture/analysis/ranks/parallel.h"
#include "capture/sources/import/import.h"
#include "capture/store/job_folder.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"

namespace wg::cli {
namespace {

using namespace capture;

// JAX writes each host's trace twice, and the .xplane.pb holds more.
bool repeats_an_xplane(const std::string& path) {
  constexpr std::string_view kEnding = ".trace.json.gz";
  std::error_code ignored;
  return path.ends_with(kEnding) &&
         std::filesystem::exists(path.substr(0, path.size() - kEnding.size()) + ".xplane.pb", ignored);
}

// "rank0.pt.trace.json.gz" becomes "rank0.wgcap", unless another trace has taken that name.
std::vector<TraceOptions> plan_imports(const std::string& traces, const std::string& folder, bool force,
                                       const Context& context) {
  std::vector<TraceOptions> imports;
  std::set<std::string> names;
  for (const std::string& path : list_folder(traces)) {
    if (!is_trace_name(path) || repeats_an_xplane(path)) continue;
    const std::string whole_name = std::filesystem::path(path).filename();
    std::string name = whole_name;
    for (const std::string_view ending : {".gz", ".json", ".trace", ".pt", ".sqlite", ".xplane.pb"}) {
      if (name.ends_with(ending)) name.resize(name.size() - ending.size());
    }
    if (!names.insert(name).second) name = whole_name;
    imports.push_back({.trace_path = path,
                       .capture_path = std::filesystem::path(folder) / (name + ".wgcap"),
                       .force = force,
                       .command = context.command});
  }
  if (imports.empty())
    throw bad_input(
        "the folder {} holds no trace, such as a .json.gz, .sqlite or .xplane.pb file; JAX puts its own in "
        "plugins/profile/DATE",
        traces);
  return imports;
}

}  // namespace

int import_job(const std::string& traces, const std::string& folder, bool force, const Context& context) {
  const std::vector<TraceOptions> imports = plan_imports(traces, folder, force, context);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!is_folder(folder))
    throw bad_input("a folder of traces becomes a folder of captures, and {} cannot be made one: {}", folder,
                    error.message());
  for (const TraceOptions& one : imports) check_output_path(one.capture_path, force);
  std::vector<std::string> failures(imports.size());
  for_each_in_parallel(imports.size(), "Importing traces", context.progress,
                       [&](size_t index, const Progress& progress) {
                         try {
                           import_trace(imports[index], progress,
                                        [&](const std::string& path) { index_if_long(path, {.progress = progress}); });
                         } catch (const Error& failure) {
                           if (failure.cause() != Cause::BadInput) throw;
                           failures[index] = failure.what();
                         }
                       });
  std::erase(failures, "");
  for (const std::string& failure : failures) print_note(failure);
  if (!is_job_folder(folder)) throw bad_input("none of the files in {} could be imported", traces);
  const Job job = analyse_job(folder, context.progress);
  // So that SQL joins the calls as the report does.
  for (const Channel& channel : job.channels) {
    for (const Channel::Member& member : channel.members) {
      if (!member.is_renumbered) continue;
      std::map<Id, int64_t> sequences;
      for (const RankCall& call : member.calls) sequences[call.pass] = call.sequence;
      replace_sequences(job.capture_of(member.rank).path, sequences);
    }
  }
  report_job(job, {}, context);
  return failures.empty() ? 0 : static_cast<int>(Cause::BadInput);
}

}  // namespace wg::cli
