#include "capture/code/tool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "engine/base/descriptor.h"
#include "engine/base/file.h"
#include "engine/base/process.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

namespace fs = std::filesystem;

// A tool that prints without end would otherwise fill the memory before its time is up.
constexpr int64_t kMostOutputBytes = int64_t{1} << 30;

std::string setting(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::string variable_of(std::string_view tool) {
  std::string name = "WARPGLASS_";
  for (const unsigned char letter : tool) name += std::isalnum(letter) ? static_cast<char>(std::toupper(letter)) : '_';
  return name;
}

bool can_run(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::string last_error() { return std::generic_category().message(errno); }

// Unlike a pipe, it never makes the tool wait for its reader.
class MemoryFile {
 public:
  MemoryFile() {
    if (number() < 0) throw system_failure("cannot keep a tool's output: {}", last_error());
  }
  int number() const { return file_.get(); }
  int64_t size() const {
    struct stat status {};
    return fstat(number(), &status) == 0 ? status.st_size : 0;
  }
  std::string text() const {
    std::string bytes(std::min(size(), kMostOutputBytes), '\0');
    bytes.resize(std::max<ssize_t>(0, pread(number(), bytes.data(), bytes.size(), 0)));
    return bytes;
  }

 private:
  Descriptor file_{memfd_create("tool", MFD_CLOEXEC)};
};

// Leads a process group, so that a compiler driver's own children end with it.
class Tool : public ChildProcess {
 public:
  Tool(const ToolCall& call, const Descriptor& input, const MemoryFile& out, const MemoryFile& err)
      : ChildProcess({.command = call.command,
                      .environment = call.environment,
                      .folder = call.folder,
                      .input = input.get(),
                      .output = out.number(),
                      .errors = err.number(),
                      .has_own_group = true}) {}
  ~Tool() { send_to_group(SIGKILL); }
};

std::string last_words(const std::string& text) {
  constexpr size_t kMostBytes = 600;
  const size_t end = text.find_last_not_of(" \n") + 1;
  const size_t length = std::min(end, kMostBytes);
  return end == 0 ? "" : ": " + text.substr(end - length, length);
}

}  // namespace

std::optional<std::string> find_tool(std::string_view name) {
  if (const std::string path = setting(variable_of(name)); !path.empty()) {
    if (!can_run(path)) throw system_failure("{} names {}, which is not a program", variable_of(name), path);
    return fs::absolute(path);
  }
  std::vector<fs::path> folders;
  std::istringstream search_path(setting("PATH"));
  for (std::string folder; std::getline(search_path, folder, ':');) folders.emplace_back(folder);
  const std::string toolkit = setting("CUDA_HOME");
  for (const std::string& root : {setting("VULKAN_SDK"), toolkit.empty() ? "/usr/local/cuda" : toolkit}) {
    if (!root.empty()) folders.push_back(fs::path(root) / "bin");
  }
  for (const fs::path& folder : folders) {
    if (!folder.empty() && can_run(folder / name)) return fs::absolute(folder / name);
  }
  return std::nullopt;
}

std::string require_tool(std::string_view name, std::string_view how_to_get_it) {
  if (std::optional<std::string> path = find_tool(name)) return std::move(*path);
  throw system_failure("{} is not installed: {}. Put it on the PATH, or its path in {}", name, how_to_get_it,
                       variable_of(name));
}

std::chrono::milliseconds tool_time_limit() {
  const std::string text = setting("WARPGLASS_TOOL_SECONDS");
  if (text.empty()) return std::chrono::seconds(120);
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(seconds > 0 && seconds < 1e6))
    throw bad_input("WARPGLASS_TOOL_SECONDS takes a number of seconds, not '{}'", text);
  return std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
}

ToolOutput run_tool(const ToolCall& call, const Progress& progress) {
  const std::string title = call.title.empty() ? fs::path(call.command.at(0)).filename().string() : call.title;
  const auto deadline = std::chrono::steady_clock::now() + call.time_limit;
  const MemoryFile out;
  const MemoryFile err;
  progress(title, 0, 0);
  const Tool tool(call, Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)), out, err);
  while (true) {
    if (const std::optional<Ending> ending = tool.wait_for(std::chrono::milliseconds(50))) {
      if (ending->signal == 0) return {ending->code, out.text(), err.text()};
      throw system_failure("{} crashed ({}){}", title, strsignal(ending->signal), last_words(err.text()));
    }
    progress(title, 0, 0);
    if (std::chrono::steady_clock::now() > deadline) {
      throw system_failure("{} was stopped after {:g} s; WARPGLASS_TOOL_SECONDS sets that limit", title,
                           std::chrono::duration<double>(call.time_limit).count());
    }
    if (out.size() + err.size() > kMostOutputBytes)
      throw system_failure("{} was stopped after printing {}", title, format_bytes(kMostOutputBytes));
  }
}

Scratch::Scratch() {
  const std::string parent = setting("TMPDIR");
  folder_ = fs::absolute(parent.empty() ? "/tmp" : parent) / "warpglass-XXXXXX";
  if (mkdtemp(folder_.data()) == nullptr) throw system_failure("cannot make the folder {}: {}", folder_, last_error());
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string Scratch::write(const std::string& name, std::string_view content) const {
  std::string path = folder_ + "/" + name;
  write_file(path, as_bytes(content));
  return path;
}

void Scratch::link(const std::string& name, const std::string& target) const {
  if (symlink(target.c_str(), (folder_ + "/" + name).c_str()) != 0)
    throw system_failure("cannot write in {}: {}", folder_, last_error());
}

std::optional<std::string> Scratch::read(const std::string& name) const {
  const std::string path = folder_ + "/" + name;
  if (access(path.c_str(), F_OK) != 0) return std::nullopt;
  return std::string(as_text(map_file(path).span));
}

}  // namespace wg::capture
