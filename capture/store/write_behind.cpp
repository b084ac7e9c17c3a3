#include "capture/store/write_behind.h"

#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <future>
#include <map>
#include <utility>
#include <vector>

namespace wg::capture {
namespace {

constexpr int64_t kPieceSize = int64_t{4} << 20;

int write_all(int descriptor, const std::vector<char>& bytes, int64_t offset) {
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t count = pwrite(descriptor, &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) return errno == ENOSPC || errno == EDQUOT ? SQLITE_FULL : SQLITE_IOERR_WRITE;
    done += std::max<ssize_t>(count, 0);
  }
  return SQLITE_OK;
}

// The file points at this as at its table of methods, which is how each call finds it.
class WriteBehind : public sqlite3_io_methods {
 public:
  WriteBehind(sqlite3_file& file, int descriptor)
      : sqlite3_io_methods(*file.pMethods), base_(*file.pMethods), descriptor_(descriptor) {
    xWrite = [](sqlite3_file* self, const void* data, int size, sqlite3_int64 offset) noexcept {
      return of(self).write(self, static_cast<const char*>(data), size, offset);
    };
    xRead = [](sqlite3_file* self, void* data, int size, sqlite3_int64 offset) noexcept {
      return of(self).read(self, static_cast<char*>(data), size, offset);
    };
    // SQLite sends SQLITE_FCNTL_SYNC before it drops the journal, even with `synchronous` off.
    xFileControl = [](sqlite3_file* self, int operation, void* argument) {
      const int status = operation == SQLITE_FCNTL_SYNC ? of(self).drain() : SQLITE_OK;
      return status != SQLITE_OK ? status : of(self).base_.xFileControl(self, operation, argument);
    };
    xFileSize = after_draining<&sqlite3_io_methods::xFileSize>;
    xTruncate = after_draining<&sqlite3_io_methods::xTruncate>;
    xClose = [](sqlite3_file* self) {
      of(self).drain();
      return of(self).base_.xClose(self);
    };
    file.pMethods = this;
  }

 private:
  struct Piece {
    std::vector<char> bytes;
    std::future<int> written;
  };

  static WriteBehind& of(sqlite3_file* file) {
    return *static_cast<WriteBehind*>(const_cast<sqlite3_io_methods*>(file->pMethods));
  }

  template <auto Method, typename... Args>
  static int after_draining(sqlite3_file* file, Args... args) {
    const int status = of(file).drain();
    return status != SQLITE_OK ? status : (of(file).base_.*Method)(file, args...);
  }

  int write(sqlite3_file* file, const char* data, int size, int64_t offset) {
    if (settled_ < 0) settled_ = start_ = lseek(descriptor_, 0, SEEK_END);
    if (offset < settled_) return base_.xWrite(file, data, size, offset);
    if (offset < start_) {
      late_pages_[offset].assign(data, data + size);
      return SQLITE_OK;
    }
    std::vector<char>& bytes = pieces_[current_].bytes;
    if (offset - start_ < std::ssize(bytes)) {
      std::memcpy(&bytes[offset - start_], data, size);
    } else {
      // A page that is skipped here is still in SQLite's cache, and comes late.
      bytes.resize(offset - start_);
      bytes.insert(bytes.end(), data, data + size);
    }
    return std::ssize(bytes) < kPieceSize ? SQLITE_OK : send();
  }

  int read(sqlite3_file* file, char* data, int size, int64_t offset) {
    if (const auto late = late_pages_.find(offset); late != late_pages_.end() && std::ssize(late->second) == size) {
      std::ranges::copy(late->second, data);
      return SQLITE_OK;
    }
    const int status = offset + size > settled_ ? drain() : SQLITE_OK;
    return status != SQLITE_OK ? status : base_.xRead(file, data, size, offset);
  }

  // Starts to write the current piece, and waits until the next is free.
  int send() {
    Piece& full = pieces_[current_];
    full.written = std::async(std::launch::async, write_all, descriptor_, std::cref(full.bytes), start_);
    start_ += std::ssize(full.bytes);
    current_ = (current_ + 1) % pieces_.size();
    return reclaim(pieces_[current_]);
  }

  static int reclaim(Piece& piece) {
    const int status = piece.written.valid() ? piece.written.get() : SQLITE_OK;
    piece.bytes.clear();
    return status;
  }

  int drain() {
    int status = write_all(descriptor_, pieces_[current_].bytes, start_);
    for (Piece& piece : pieces_) status = std::max(status, reclaim(piece));
    for (const auto& page : std::exchange(late_pages_, {}))
      status = std::max(status, write_all(descriptor_, page.second, page.first));
    settled_ = -1;
    return status;
  }

  sqlite3_io_methods base_;
  int descriptor_;
  int64_t settled_ = -1;  // The file's size when the waiting writes began; -1 while none waits.
  int64_t start_ = 0;     // Of the current piece.
  std::array<Piece, 6> pieces_;
  size_t current_ = 0;
  std::map<int64_t, std::vector<char>> late_pages_;  // They lie in pieces that are being written, so they go last.
};

}  // namespace

std::shared_ptr<void> write_behind(sqlite3_file& file, int descriptor) {
  return std::make_shared<WriteBehind>(file, descriptor);
}

}  // namespace wg::capture
