#include "engine/base/gzip.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cstring>

#include "engine/base/error.h"

namespace wg {
namespace {

constexpr unsigned kBufferBytes = 1U << 18;

Error write_failure(const std::string& path) {
  return {errno == ENOENT || errno == EISDIR || errno == ENOTDIR ? Cause::BadInput : Cause::System,
          fmt::format("cannot write {}: {}", path, std::strerror(errno))};
}

}  // namespace

GzipReader::GzipReader(const std::string& path) : file_(gzopen(path.c_str(), "rbe"), gzclose) {
  struct stat status {};
  if (!file_ || stat(path.c_str(), &status) != 0) throw bad_input("cannot read {}: {}", path, std::strerror(errno));
  if (S_ISDIR(status.st_mode)) throw bad_input("cannot read {}: it is a folder", path);
  size_ = status.st_size;
  gzbuffer(file_.get(), kBufferBytes);
}

size_t GzipReader::read(std::span<char> out) {
  const int count = gzread(file_.get(), out.data(), static_cast<unsigned>(out.size()));
  if (count > 0) return static_cast<size_t>(count);
  int code = Z_OK;
  const std::string_view message = gzerror(file_.get(), &code);
  if (code != Z_OK) damage_ = message.substr(message.rfind(": ") + 2);
  return 0;
}

int64_t GzipReader::position() const { return gzoffset(file_.get()); }

GzipWriter::GzipWriter(const std::string& path) : path_(path), file_(nullptr, gzclose) {
  const char* mode = path.ends_with(".gz") ? "wb1e" : "wbTe";
  const auto open_copy = [&](int descriptor) { return gzdopen(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), mode); };
  if (path == "-") {
    file_.reset(open_copy(STDOUT_FILENO));
  } else if (struct stat status{}; lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    file_.reset(gzopen(path.c_str(), mode));
  } else if (pending_.emplace(path).descriptor() >= 0) {
    file_.reset(open_copy(pending_->descriptor()));
  }
  if (!file_) throw write_failure(path);
  gzbuffer(file_.get(), kBufferBytes);
}

void GzipWriter::write(std::string_view text) {
  if (gzfwrite(text.data(), 1, text.size(), file_.get()) != text.size()) throw write_failure(path_);
}

void GzipWriter::finish() {
  if (gzclose(file_.release()) != Z_OK || (pending_ && !pending_->publish())) throw write_failure(path_);
}

}  // namespace wg
