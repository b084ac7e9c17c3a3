#include "capture/sources/program/block.h"

#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <map>

#include "capture/analysis/values/fault_list.h"
#include "capture/recorders/spool/handover.h"
#include "capture/recorders/spool/writer.h"
#include "capture/sources/program/bookmark.h"
#include "capture/sources/program/conclusion.h"
#include "capture/sources/program/environment.h"
#include "capture/sources/program/merger.h"

namespace wg::capture {
namespace {

spool::Request idle_request(const SelfRecordingProcess& process) {
  // Each block's reader has a budget of its own.
  return {.folder = process.spool_folder,
          .process = process.id,
          .snapshots = process.level != Keep::None,
          .keeps_bytes = process.level == Keep::All,
          .first_pass = INT64_MAX,
          .budget_bytes = INT64_MAX,
          .part = {.kind = spool::PartRequest::Kind::Block}};
}

// The mergers of the spools in the folder, one to a recorder.
class BlockSpools {
 public:
  BlockSpools(Recording& recording, const spool::Request& request) : recording_(recording), request_(request) {}

  // Returns whether there were any records.
  bool advance() {
    for (const auto& entry : std::filesystem::directory_iterator(request_.folder)) {
      const std::filesystem::path& path = entry.path();
      if (path.has_extension() || !path.filename().string().starts_with(spool::spool_name_prefix(request_))) continue;
      Bookmark::start(path);
      mergers_.try_emplace(path, recording_, path, std::ssize(mergers_));
    }
    bool any = false;
    for (auto& entry : mergers_) any |= entry.second.advance();
    return any;
  }

  // Returns whether their records are whole.
  bool finish(Halt::Cause cause) {
    if (cause == Halt::Cause::Killed) {
      advance();
      for (const auto& entry : mergers_) {
        spool::Tail::append_to_spool(
            Descriptor(open((entry.first + spool::kTailExtension).c_str(), O_RDONLY | O_CLOEXEC)),
            Descriptor(open(entry.first.c_str(), O_RDWR | O_CLOEXEC)));
      }
    }
    while (advance()) continue;
    bool is_whole = true;
    for (auto& entry : mergers_) {
      entry.second.drain();
      is_whole &= entry.second.finish(cause);
    }
    mergers_.clear();
    return is_whole;
  }

 private:
  Recording& recording_;
  const spool::Request& request_;
  std::map<std::string, Merger> mergers_;
};

// Returns whether the process has ended the block itself.
bool follow_block(BlockSpools& spools, Recording& recording, int end_descriptor) {
  using namespace std::chrono_literals;
  const pid_t parent = getppid();
  auto committed_at = std::chrono::steady_clock::now();
  // A child that the process has forked may hold the descriptor open.
  while (getppid() == parent) {
    if (pollfd end{end_descriptor, POLLIN, 0}; poll(&end, 1, spools.advance() ? 0 : 5) > 0) {
      char byte = 0;
      return read(end_descriptor, &byte, 1) == 1;
    }
    if (std::chrono::steady_clock::now() - committed_at < 250ms) continue;
    recording.commit();
    committed_at = std::chrono::steady_clock::now();
  }
  return false;
}

}  // namespace

std::vector<std::string> block_environment(const SelfRecordingProcess& process) {
  return recording_environment(idle_request(process));
}

std::string record_block(const SelfRecordingProcess& process, const ProgramOptions& options, int end_descriptor,
                         const std::function<void(const std::string&)>& open) {
  spool::Request request = idle_request(process);
  request.part.first = 1;
  const bool has_values = options.values.keep != Keep::None;
  if (has_values) request.first_pass = 1;

  Writer writer(options.capture_path, options.force);
  Recording recording(writer, options.values, spool::now_ns(), {request.part});
  writer.set_info("source", "program");
  if (has_values) writer.set_info("snapshots", "all");
  if (options.values.keep == Keep::All) writer.expect_bulk_data();
  recording.commit();
  BlockSpools spools(recording, request);
  const std::string variable = spool::to_environment(request);
  open(variable.substr(variable.find('=') + 1));

  const bool has_ended = follow_block(spools, recording, end_descriptor);
  const bool is_whole = spools.finish(has_ended ? Halt::Cause::Exit : Halt::Cause::Killed);
  if (!has_ended) {
    writer.add_notice("the process ended inside the block");
    std::error_code ignored;
    std::filesystem::remove_all(process.spool_folder, ignored);
  }
  conclude(options, recording,
           "no compute kernels were launched in the block. A Vulkan instance is recorded only if it is made after "
           "warpglass.prepare(), or in or after the first block",
           has_ended && is_whole ? Completeness::Complete : Completeness::Broken);
  if (has_values) cache_faults(writer.current_path());
  return writer.current_path();
}

}  // namespace wg::capture
