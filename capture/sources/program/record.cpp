#include "capture/sources/program/record.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <list>
#include <thread>

#include "capture/recorders/spool/writer.h"
#include "capture/sources/model/ceilings.h"
#include "capture/sources/program/child.h"
#include "capture/sources/program/environment.h"
#include "capture/sources/program/merger.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// It lies beside the capture, since the folder for temporary files is often memory.
class SpoolFolder {
 public:
  explicit SpoolFolder(const std::string& capture_path)
      : path_(fs::absolute(capture_path).parent_path() / ".warpglass-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw system_failure("cannot make a folder beside {}: {}", capture_path, std::generic_category().message(errno));
  }
  SpoolFolder(const SpoolFolder&) = delete;
  SpoolFolder& operator=(const SpoolFolder&) = delete;
  ~SpoolFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  // Oldest first.
  std::set<fs::path> spools() const {
    std::error_code ignored;
    return {fs::directory_iterator(path_, ignored), fs::directory_iterator()};
  }

 private:
  std::string path_;
};

class Processes {
 public:
  Processes(Recording& recording, const SpoolFolder& folder) : recording_(recording), folder_(folder) {}

  // Returns whether there was anything new.
  bool advance() {
    for (const fs::path& path : folder_.spools()) mergers_.emplace_back(recording_, path, count_++);
    bool any = false;
    for (auto merger = mergers_.begin(); merger != mergers_.end();) {
      const bool had_ended = merger->has_ended();
      const bool advanced = merger->advance();
      any |= advanced;
      if (had_ended && !advanced) is_whole_ &= merger->finish();
      merger = had_ended && !advanced ? mergers_.erase(merger) : std::next(merger);
    }
    return any;
  }

  // Whether any that has ended still has records waiting.
  bool has_backlog() const { return std::ranges::any_of(mergers_, &Merger::has_ended); }

  // Returns whether no process's records were cut short.
  bool finish() {
    for (Merger& merger : mergers_) is_whole_ &= merger.finish();
    if (!mergers_.empty())
      recording_.writer.add_loss({"outlived", std::ssize(mergers_),
                                  "processes were still running when the program ended; their later work is missing"});
    return is_whole_;
  }

  int64_t count() const { return count_; }

 private:
  Recording& recording_;
  const SpoolFolder& folder_;
  std::list<Merger> mergers_;
  int64_t count_ = 0;
  bool is_whole_ = true;
};

std::string why_empty(const Recording& recording, const Processes& processes) {
  if (!recording.devices().empty())
    return "the program opened a device but ran no compute kernels on it; drawing is not recorded";
  if (processes.count() > 0) return "the program loaded a GPU API but opened no device";
  std::string reason =
      "no recorder was loaded: the program used no GPU, or left that to a process that was already running or that "
      "outlived it, or cleared its environment";
  if (std::getenv("VK_ICD_FILENAMES") != nullptr || std::getenv("VK_DRIVER_FILES") != nullptr)
    reason += ". With VK_ICD_FILENAMES or VK_DRIVER_FILES set, ncnn loads the driver past every layer: unset them";
  return reason;
}

void conclude(const ProgramOptions& options, Recording& recording, Processes& processes, const Ending& ending) {
  Writer& writer = recording.writer;
  const bool is_whole = processes.finish();
  const bool complete = is_whole && ending.signal == 0;
  writer.set_info("exit_status", std::to_string(ending.status()));
  if (ending.signal != 0)
    writer.add_notice(fmt::format("the program was ended by signal {} ({})", ending.signal, strsignal(ending.signal)));
  if (recording.pass_count() == 0) {
    writer.add_notice(why_empty(recording, processes));
  } else if (const int64_t examined = recording.snapshots.examined_passes(); examined > 0) {
    if (complete) writer.set_info("examined", "values");
    writer.set_info("unexamined_passes", std::to_string(std::max<int64_t>(recording.pass_count() - examined, 0)));
  } else if (options.values.keep != Keep::None) {
    writer.add_notice(
        "no pass that writes a buffer of a known type got snapshots: see --only, --passes and the losses");
  }
  const std::vector<spool::Device>& devices = recording.devices();
  if (options.counters && recording.pass_count() > 0 && recording.counted_passes == 0) {
    writer.add_notice(std::ranges::count(devices, "cuda", &spool::Device::api) == 0
                          ? "no counters were read: --counters is for CUDA programs"
                          : "no counters were read: see --only, --passes and the losses");
  }
  recording.commit();
  // A crash or a kill may have left the device hanging, but a long run is often ended on purpose.
  const bool is_sound = is_whole && (ending.signal == 0 || ending.signal == SIGINT || ending.signal == SIGTERM);
  // One set of ceilings cannot stand for different devices.
  if (is_sound && recording.pass_count() > 0 && !devices.empty() &&
      std::ranges::all_of(devices, [&](const spool::Device& one) { return one.name == devices[0].name; }))
    write_ceilings(writer, {.name = devices[0].name, .api = devices[0].api, .driver = devices[0].driver}, no_progress);
  writer.finish(complete);
}

}  // namespace

int record_program(const ProgramOptions& options, const Progress& progress) {
  check_output_path(options.capture_path, options.force);
  // It outlives the folder and the readers, whose end tells the recorders to stop.
  std::optional<Child> child;
  const SpoolFolder folder(options.capture_path);
  const std::vector<std::string> environment = recording_environment({.folder = folder.path(),
                                                                      .parent = getpid(),
                                                                      .snapshots = options.values.keep != Keep::None,
                                                                      .only = options.values.only,
                                                                      .first_pass = options.first_pass,
                                                                      .last_pass = options.last_pass,
                                                                      .budget_bytes = options.values.budget_bytes,
                                                                      .code = options.code,
                                                                      .counters = options.counters});
  progress("Recording", 0, 0);

  std::optional<Writer> writer(std::in_place, options.capture_path, options.force);
  Recording recording(*writer, options.values, spool::now_ns());
  try {
    child.emplace(options.program, environment);
  } catch (const Error&) {
    const std::string path = writer->current_path();
    writer.reset();
    unlink(path.c_str());
    throw;
  }
  writer->set_info("source", "program");
  writer->set_command("program", options.program);
  writer->set_info("command", options.command);
  if (options.values.keep == Keep::All) writer->skip_log();

  Processes processes(recording, folder);
  auto committed_at = std::chrono::steady_clock::now() - 1s;
  for (bool is_dirty = true;;) {
    const std::optional<Ending> ending = child->poll();
    const bool advanced = processes.advance();
    if (ending && !processes.has_backlog()) {
      conclude(options, recording, processes, *ending);
      return ending->status();
    }
    is_dirty |= advanced;
    if (is_dirty && std::chrono::steady_clock::now() - committed_at > 250ms) {
      recording.commit();
      committed_at = std::chrono::steady_clock::now();
      is_dirty = false;
      progress("Recording", recording.pass_count(), 0);
    }
    if (!advanced) std::this_thread::sleep_for(5ms);
  }
}

}  // namespace wg::capture
