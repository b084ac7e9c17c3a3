#include "capture/store/paths.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "capture/store/format.h"
#include "capture/store/locks.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

Error file_error(std::string_view verb, const std::string& path) {
  const int error = errno;
  const bool users_fault =
      error == ENOENT || error == ENOTDIR || error == EISDIR || error == EEXIST || error == ENAMETOOLONG;
  return {users_fault ? Cause::BadInput : Cause::System,
          fmt::format("cannot {} {}: {}", verb, path, std::generic_category().message(error))};
}

void require_replaceable(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return;
  if (!S_ISREG(status.st_mode)) throw bad_input("cannot write a capture to {}: it is not a file", path);
  if (status.st_size > 0 && !format_version_of(path))
    throw bad_input("{} is not a Warpglass capture, so it is never replaced; choose another name for -o", path);
}

// SQLite would replay a killed writer's log into whichever file next has the name.
void remove_side_files(const std::string& path) {
  for (const char* suffix : {"-wal", "-shm", "-journal"}) unlink((path + suffix).c_str());
}

// A capture is replaced where it lies, so that links to it stay true.
std::string link_target_of(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_symlink(path, error)) return path;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? path : target.string();
}

Descriptor open_as_writer(const std::string& path, int flags) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | flags, 0666));
  if (!file) throw file_error("create", path);
  if (!try_lock(file.get(), kWriterLock, LockKind::Exclusive))
    throw bad_input("{} is being written by another process", path);
  return file;
}

}  // namespace

std::optional<std::string> later_partial(const std::string& path) {
  std::string partial = partial_path(path);
  struct stat own {};
  struct stat other {};
  if (stat(path.c_str(), &own) != 0 || stat(partial.c_str(), &other) != 0) return std::nullopt;
  if (std::pair(other.st_mtim.tv_sec, other.st_mtim.tv_nsec) < std::pair(own.st_mtim.tv_sec, own.st_mtim.tv_nsec))
    return std::nullopt;
  return partial;
}

bool is_open_anywhere(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return is_locked(file.get(), {kLockPage, kWriterLock.start + 1 - kLockPage});
}

bool has_writer(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  return is_locked(file.get(), kWriterLock);
}

void require_no_writer(const std::string& path) {
  if (has_writer(path)) throw bad_input("{} is being written by another process", path);
}

bool is_file_at(int descriptor, const std::string& path) {
  struct stat own {};
  struct stat named {};
  return fstat(descriptor, &own) == 0 && stat(path.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

std::string partial_path(std::string_view path) {
  constexpr std::string_view kExtension = ".wgcap";
  const std::string target = link_target_of(std::string(path));
  path = target;
  if (path.ends_with(kExtension)) path.remove_suffix(kExtension.size());
  return fmt::format("{}.partial{}", path, kExtension);
}

void check_output_path(const std::string& path, bool force) {
  if (access(path.c_str(), F_OK) == 0) {
    require_no_writer(path);
    require_replaceable(path);
    if (!force) throw bad_input("{} already exists; use --force to replace it", path);
    require_replaceable(partial_path(path));
  }
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  if (access(folder.c_str(), W_OK) != 0) throw file_error("create", path);
}

std::string interruption_words(const std::string& path) {
  return fmt::format("interrupted; what was done is in {}, marked incomplete", path);
}

Progress naming_capture(Progress progress, std::string path) {
  return [progress = std::move(progress), path = std::move(path)](std::string_view stage, int64_t done, int64_t total) {
    try {
      progress(stage, done, total);
    } catch (const Error& error) {
      if (error.cause() != Cause::Interrupted) throw;
      throw Error(Cause::Interrupted, interruption_words(path));
    }
  };
}

bool is_capture_file(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && format_version_of(path);
}

bool is_trace_name(std::string_view path) {
  std::string ending(path.substr(std::min(path.rfind('.'), path.size())));
  for (char& letter : ending) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return ending == ".json" || ending == ".trace" || ending == ".gz" || ending == ".sqlite" || ending == ".pickle" ||
         path.ends_with(".xplane.pb");
}

ClaimedFile::ClaimedFile(const std::string& path, bool force) {
  check_output_path(path, force);
  const bool replaces = force && access(path.c_str(), F_OK) == 0;
  path_ = replaces ? partial_path(path) : path;
  file_ = open_as_writer(path_, replaces ? O_NOFOLLOW : O_EXCL);
  // An earlier partial capture is not emptied, since someone may be reading it.
  if (lseek(file_.get(), 0, SEEK_END) != 0) {
    remove();
    file_ = open_as_writer(path_, O_EXCL);
  }
  remove_side_files(path_);
}

void ClaimedFile::replace_with(const std::function<void(const std::string&)>& fill) {
  // The recorded program may have removed the whole folder.
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), ignored);
  const std::string copy_path = fmt::format("{}.{:08x}.tmp", path_, std::random_device()());
  Descriptor copy = open_as_writer(copy_path, O_EXCL);
  try {
    fill(copy_path);
    if (!is_in_place() && access(path_.c_str(), F_OK) == 0)
      throw system_failure("cannot write {}: another file has taken its place", path_);
    if (std::rename(copy_path.c_str(), path_.c_str()) != 0) throw file_error("replace", path_);
  } catch (const Error&) {
    remove_side_files(copy_path);
    unlink(copy_path.c_str());
    throw;
  }
  remove_side_files(path_);
  file_ = std::move(copy);
}

void ClaimedFile::remove() const {
  remove_side_files(path_);
  unlink(path_.c_str());
}

void ClaimedFile::move_to(const std::string& path) {
  if (fdatasync(file_.get()) != 0) throw file_error("write", path_);
  const std::string target = link_target_of(path);
  remove_side_files(target);
  if (std::rename(path_.c_str(), target.c_str()) != 0) throw file_error("replace", path);
  path_ = path;
}

}  // namespace wg::capture
