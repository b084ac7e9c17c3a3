#include "engine/base/pending_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

namespace wg {

PendingFile::PendingFile(std::string path)
    : path_(std::move(path)), temporary_path_(fmt::format("{}.{}.tmp", path_, gettid())) {
  constexpr mode_t kMode = 0666;
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path() / ".";
  // An unnamed file is linked through /proc.
  if (access("/proc/self/fd", X_OK) == 0) descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode);
  if (descriptor_ >= 0) return;
  descriptor_ = open(temporary_path_.c_str(), O_CREAT | O_TRUNC | O_WRONLY | O_NOFOLLOW | O_CLOEXEC, kMode);
  has_temporary_name_ = descriptor_ >= 0;
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (has_temporary_name_) unlink(temporary_path_.c_str());
}

bool PendingFile::link_as(const std::string& path) const {
  const std::string source = fmt::format("/proc/self/fd/{}", descriptor_);
  return linkat(AT_FDCWD, source.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool PendingFile::publish() {
  if (!has_temporary_name_) {
    if (link_as(path_)) return true;
    if (errno != EEXIST) return false;
    // Only a rename can replace a file in one step.
    unlink(temporary_path_.c_str());
    if (!link_as(temporary_path_)) return false;
    has_temporary_name_ = true;
  }
  // NFS reports a full disk only on closing.
  if (close(std::exchange(descriptor_, -1)) != 0 || std::rename(temporary_path_.c_str(), path_.c_str()) != 0)
    return false;
  has_temporary_name_ = false;
  return true;
}

}  // namespace wg
