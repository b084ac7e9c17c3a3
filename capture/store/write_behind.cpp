#include "capture/store/write_behind.h"

#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "capture/store/locks.h"

namespace wg::capture {
namespace {

constexpr int64_t kPieceSize = int64_t{4} << 20;

int write_at(int descriptor, const std::vector<char>& bytes, int64_t offset) {
  for (int64_t done = 0; done < std::ssize(bytes);) {
    const ssize_t count = pwrite(descriptor, &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) return errno == ENOSPC || errno == EDQUOT ? SQLITE_FULL : SQLITE_IOERR_WRITE;
    done += std::max<ssize_t>(count, 0);
  }
  return SQLITE_OK;
}

}  // namespace

std::optional<int> WriteBehind::write(const char* data, int size, int64_t offset) {
  if (settled_ < 0) settled_ = start_ = lseek(descriptor_, 0, SEEK_END);
  // SQLite skips its lock page, and SMB would refuse a write to it.
  if (start_ <= kLockPage && offset > kLockPage) {
    if (const int status = drain(); status != SQLITE_OK) return status;
    settled_ = start_ = offset;
  }
  if (offset < settled_) return std::nullopt;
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

std::optional<int> WriteBehind::read(char* data, int size, int64_t offset) {
  if (const auto late = late_pages_.find(offset); late != late_pages_.end() && std::ssize(late->second) == size) {
    std::ranges::copy(late->second, data);
    return SQLITE_OK;
  }
  if (offset + size <= settled_) return std::nullopt;
  int64_t end = start_ + std::ssize(pieces_[current_].bytes);
  const bool is_appended = settled_ >= 0 && offset + size <= end;
  for (size_t age = 0; is_appended && age < pieces_.size(); ++age) {
    const std::vector<char>& bytes = pieces_[(current_ + pieces_.size() - age) % pieces_.size()].bytes;
    if (offset + size > end) break;
    end -= std::ssize(bytes);
    if (offset < end) continue;
    std::memcpy(data, &bytes[offset - end], size);
    return SQLITE_OK;
  }
  // Older pieces are in the file.
  if (is_appended && offset + size <= end) return std::nullopt;
  const int status = drain();
  return status != SQLITE_OK ? std::optional(status) : std::nullopt;
}

// Starts to write the current piece, and waits until the next is free.
int WriteBehind::send() {
  Piece& full = pieces_[current_];
  full.written = std::async(std::launch::async, write_at, descriptor_, std::cref(full.bytes), start_);
  start_ += std::ssize(full.bytes);
  current_ = (current_ + 1) % pieces_.size();
  return reclaim(pieces_[current_]);
}

int WriteBehind::reclaim(Piece& piece) {
  const int status = piece.written.valid() ? piece.written.get() : SQLITE_OK;
  piece.bytes.clear();
  return status;
}

int WriteBehind::drain() {
  int status = write_at(descriptor_, pieces_[current_].bytes, start_);
  for (Piece& piece : pieces_) status = std::max(status, reclaim(piece));
  for (const auto& page : std::exchange(late_pages_, {}))
    status = std::max(status, write_at(descriptor_, page.second, page.first));
  settled_ = -1;
  return status;
}

}  // namespace wg::capture
