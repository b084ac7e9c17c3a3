#include "capture/sources/program/unrecorded.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "capture/recorders/spool/request.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

using namespace std::chrono_literals;
using scan::contains;

// Empty once the process is gone, or if it is another user's.
std::string read_proc_file(int process, std::string_view name) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", process, name)).rdbuf();
  return text.str();
}

// A process that renames itself overwrites its environment here, so this alone does not show that it has no recorder.
bool has_request(int process) { return contains(read_proc_file(process, "environ"), spool::kRequestVariable); }

bool uses_gpu_without_recorder(int process) {
  const std::string mappings = read_proc_file(process, "maps");
  const bool has_nvidia_device = contains(mappings, "/dev/nvidia");
  const bool uses_cuda = has_nvidia_device && contains(mappings, "/libcuda.so");
  const bool uses_vulkan = contains(mappings, "/libvulkan.so") &&
                           (has_nvidia_device || contains(mappings, "/libvulkan_") || contains(mappings, "/amdvlk"));
  return (uses_cuda || uses_vulkan) && !contains(mappings, "/libwarpglass_");
}

}  // namespace

void UnrecordedProcesses::look(const Child& child) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_at_) return;
  for (Descendant& process : child.descendants()) {
    if (has_request(process.id)) continue;
    // A recorder is loaded a moment after the driver, so a later look overrules an earlier one.
    if (uses_gpu_without_recorder(process.id)) {
      found_[process.id] = std::move(process);
    } else if (contains(read_proc_file(process.id, "maps"), "/libwarpglass_")) {
      found_.erase(process.id);
    }
  }
  // Opening a device takes longer than this. Looking must stay a small part of the time.
  next_look_at_ = now + std::max<std::chrono::nanoseconds>(20ms, 50 * (std::chrono::steady_clock::now() - now));
}

std::vector<Descendant> UnrecordedProcesses::found() const {
  std::vector<Descendant> processes;
  for (const auto& entry : found_) processes.push_back(entry.second);
  return processes;
}

}  // namespace wg::capture
