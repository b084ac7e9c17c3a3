#include "capture/store/job_folder.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "capture/store/locks.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

bool has_capture_name(const std::string& path) { return path.ends_with(".wgcap"); }

bool is_a_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

}  // namespace

std::vector<std::string> list_folder(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored) && !entry->path().filename().string().starts_with('.'))
      paths.push_back(entry->path().string());
  }
  if (error) throw bad_input("cannot read {}: {}", folder, error.message());
  std::ranges::sort(paths, [](const std::string& one, const std::string& other) {
    return strverscmp(one.c_str(), other.c_str()) < 0;
  });
  return paths;
}

bool is_job_folder(const std::string& path) {
  return is_a_folder(path) && std::ranges::any_of(list_folder(path), has_capture_name);
}

std::vector<std::string> list_job_captures(const std::string& path) {
  if (!is_a_folder(path)) return {path};
  std::vector<std::string> captures = list_folder(path);
  if (std::ranges::none_of(captures, has_capture_name)) {
    throw bad_input("the folder {} holds no .wgcap file{}", path,
                    std::ranges::any_of(captures, is_trace_name)
                        ? "; `warpglass import FOLDER -o JOB` makes a job of its traces"
                        : "");
  }
  const std::set<std::string> all(captures.begin(), captures.end());
  std::erase_if(captures,
                [&](const std::string& one) { return !has_capture_name(one) || all.contains(partial_path(one)); });
  return captures;
}

bool is_being_written(const std::string& capture) {
  const Descriptor file(open(capture.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return is_locked(file.get(), kWriterLock);
}

}  // namespace wg::capture
