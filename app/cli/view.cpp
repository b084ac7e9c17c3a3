// `warpglass view`: becomes the window, which is a program of its own so that this one needs no Qt.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <system_error>

#include "app/cli/command.h"
#include "app/cli/jobs.h"
#include "app/cli/output.h"
#include "capture/code/stages.h"
#include "capture/store/job_folder.h"
#include "capture/store/paths.h"
#include "capture/store/reader.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

bool has_display() {
  return std::ranges::any_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"}, [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0';
  });
}

std::string window_program() {
  std::array<char, PATH_MAX> self{};
  if (readlink("/proc/self/exe", self.data(), self.size() - 1) < 0)
    throw system_failure("cannot find this program's folder");
  const std::string path = self.data();
  return path.substr(0, path.rfind('/') + 1) + "warpglass-gui";
}

int view(const std::string& path, const std::string& other) {
  if (!other.empty() && path.empty()) throw bad_input("--compare needs a first capture: warpglass view A --compare B");
  // A bad capture is refused here, where the user is looking. The window sets up a run for a model.
  const bool is_kernel = other.empty() && capture::is_kernel_file(path);
  if (is_kernel) capture::unit_of_file(path);
  if (is_folder(path)) {
    capture::list_job_captures(path);
    if (!other.empty()) throw bad_input("--compare takes two captures; `warpglass diff` compares two jobs");
  } else if (!is_kernel && !path.empty() && !path.ends_with(".onnx") && !capture::is_trace_name(path)) {
    const capture::Reader checked(path);
  }
  if (!other.empty()) const capture::Reader checked(other);
  const std::string program = window_program();
  if (!has_display()) {
    throw system_failure(
        "there is no display. Run `warpglass view {0}` on a desktop (a capture opens without a GPU), "
        "or `warpglass {1} {0}` here",
        path.empty() ? "FILE" : shell_quoted(path), is_kernel ? "code" : "report");
  }
  if (access(program.c_str(), X_OK) != 0) {
    throw system_failure(
        "this copy of Warpglass has no window ({} is missing); open the capture with one that was built with Qt",
        program);
  }
  const std::string argument = path.starts_with('-') ? "./" + path : path;
  execl(program.c_str(), program.c_str(), path.empty() ? nullptr : argument.c_str(),
        other.empty() ? nullptr : "--compare", other.c_str(), nullptr);
  throw system_failure("cannot start {}: {}", program, std::generic_category().message(errno));
}

}  // namespace

void add_view_command(Commands& commands) {
  const auto path = std::make_shared<std::string>();
  const auto other = std::make_shared<std::string>();
  Command& command = commands.add("view", "Open the window");
  command.option("FILE", *path, "A capture, a job's folder, a trace, a model or a kernel file to show");
  command.option("--compare", *other, "A second capture, to compare with the first");
  command.action([path, other](const Context& /*context*/) { return view(*path, *other); });
}

}  // namespace wg::cli
