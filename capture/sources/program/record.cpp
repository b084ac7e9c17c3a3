#include "capture/sources/program/record.h"
#include "capture/analysis/values/fault_list.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

#include "capture/recorders/spool/writer.h"
#include "capture/sources/program/conclusion.h"
#include "capture/sources/program/environment.h"
#include "capture/sources/program/fault_stop.h"
#include "capture/sources/program/job_output.h"
#include "capture/sources/program/leftovers.h"
#include "capture/sources/program/processes.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using namespace std::chrono_literals;

std::string why_empty(const Recording& recording, const Processes& processes) {
  if (std::string reason = recording.parts.why_empty(); !reason.empty() && processes.count() > 0) return reason;
  if (!recording.devices().empty())
    return "the program opened a device but ran no compute kernels on it; drawing is not recorded";
  if (processes.count() > 0) return "the program loaded a GPU API but opened no device";
  if (!has_cuda_recorder())
    return "the program used no GPU, or used CUDA, which this build cannot record: it was made with no CUDA toolkit";
  std::string reason =
      "no recorder was loaded: the program used no GPU, or left that to a process that was already running, or "
      "cleared its environment";
  if (std::getenv("VK_ICD_FILENAMES") != nullptr || std::getenv("VK_DRIVER_FILES") != nullptr)
    reason += ". With VK_ICD_FILENAMES or VK_DRIVER_FILES set, ncnn loads the driver past every layer: unset them";
  return reason;
}

// A user who has stopped the program is not kept waiting for this.
void fill_faults_view(const std::string& path, bool is_stopped, const std::function<void(const std::string&)>& tell) {
  const auto deadline = std::chrono::steady_clock::now() + 400ms;
  try {
    cache_faults(path, [&](std::string_view, int64_t, int64_t) {
      if (is_stopped && std::chrono::steady_clock::now() > deadline) throw system_failure("the program was stopped");
    });
  } catch (const Error& error) {
    tell(fmt::format(
        "the SQL view of faults stays empty until `warpglass index`, since {}. `warpglass check` does not need it",
        error.what()));
  }
}

}  // namespace

RecordedProgram record_program(const ProgramOptions& options, const Progress& progress,
                               const std::function<void(const std::string&)>& tell) {
  check_output_path(options.capture_path, options.force);
  // The first report may install signal handlers of its own. The second throws for a signal that those caught.
  progress("Recording", 0, 0);
  // It outlives the listener and the readers, whose end tells the recorders to stop.
  Child child;
  progress("Recording", 0, 0);

  const int64_t origin_ns = spool::now_ns();
  SpoolListener listener({.folder = std::filesystem::absolute(options.capture_path).parent_path(),
                          .snapshots = options.values.keep != Keep::None,
                          .keeps_bytes = options.values.keep == Keep::All,
                          .stops_on_fault = options.values.stops_on_fault,
                          .only = options.values.only,
                          .first_pass = options.first_pass,
                          .last_pass = options.last_pass,
                          .budget_bytes = options.values.budget_bytes,
                          .code = options.code || options.sample,
                          .counters = options.counters,
                          .sample = options.sample,
                          .memory = options.memory,
                          .part = part_request(options.part, origin_ns)});
  const std::vector<std::string> environment = recording_environment(listener.request());

  std::optional<Writer> writer(std::in_place, options.capture_path, options.force);
  Recording recording(*writer, options.values, origin_ns, options.part, tell);
  recording.sources.is_wanted = !options.omits_source;
  writer->set_info("source", "program");
  if (const std::optional<LauncherTask> task = own_launcher_task(); task && task->is_count_stated)
    writer->set_info("world_size", std::to_string(task->count));
  writer->set_command("program", options.program);
  writer->set_command("command", options.command);
  if (options.values.keep != Keep::None) {
    const bool is_chosen = !options.values.only.empty() || options.first_pass > 1 || options.last_pass != INT64_MAX;
    writer->set_info("snapshots", is_chosen ? "chosen" : "all");
  }
  if (options.values.keep == Keep::All) writer->expect_bulk_data();
  recording.commit();
  try {
    child.start(options.program, environment);
  } catch (const Error&) {
    const std::string path = writer->current_path();
    writer.reset();
    unlink(path.c_str());
    throw;
  }

  Processes processes(recording, listener);
  Leftovers leftovers(child, tell);
  FaultStop stop(child);
  auto committed_at = std::chrono::steady_clock::now();
  for (bool is_dirty = false;;) {
    child.reap();
    const bool is_over = child.ending() && !leftovers.are_worth_waiting_for(processes.is_any_running());
    // A process that has ended by now has handed its spool over before this.
    const bool advanced = processes.advance(child, is_over);
    if (is_over && !processes.has_backlog()) break;
    if (recording.snapshots->has_fault()) stop.insist();
    is_dirty |= advanced;
    if (is_dirty && std::chrono::steady_clock::now() - committed_at > 250ms) {
      recording.commit();
      committed_at = std::chrono::steady_clock::now();
      is_dirty = false;
      processes.drop_expired_if_many();
      progress("Recording", recording.pass_count(), 0);
    }
    if (!advanced) std::this_thread::sleep_for(5ms);
  }
  const Ending ending = child.ending().value();
  Completeness completeness = processes.finish(child, leftovers.abandoned());
  const bool is_stopped_at_fault = stop.has_ended_program() && ending.status() != 0;
  if (is_stopped_at_fault) {
    // That is all that was asked for, and how the program ended says nothing of it.
    if (completeness == Completeness::Stopped) completeness = Completeness::Complete;
    writer->set_info("part", "the run up to its first fault");
  } else {
    writer->set_info("exit_status", std::to_string(ending.status()));
  }
  const bool has_fault = recording.snapshots->has_fault();
  if (has_fault) writer->add_notice("--stop-on fault has found a fault: see `warpglass check`");
  conclude(options, recording, why_empty(recording, processes), completeness);
  constexpr int64_t kLeastHurriedPasses = 50'000;
  const bool has_values = options.values.keep != Keep::None;
  const bool is_hurried = has_values && Child::is_asked_to_stop() && recording.pass_count() >= kLeastHurriedPasses;
  if (is_hurried) {
    tell(
        fmt::format("the program was stopped, so the capture opens slowly, and has no iterations or faults in SQL, "
                    "until `warpglass index {}`. `warpglass check` does not need that",
                    shell_quoted(writer->current_path())));
  } else if (has_values) {
    fill_faults_view(writer->current_path(), ending.status() > 128 && !is_stopped_at_fault, tell);
  }
  return {has_fault ? 1 : ending.status(), writer->current_path(), is_hurried};
}

}  // namespace wg::capture
