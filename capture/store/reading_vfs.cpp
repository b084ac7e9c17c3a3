#include "capture/store/reading_vfs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "capture/store/locks.h"
#include "capture/store/paths.h"
#include "capture/store/vfs.h"
#include "engine/base/descriptor.h"

namespace wg::capture {
namespace {

// Writes to it are dropped. Without a descriptor, it is empty.
class ReadOnlyFile : public VfsFile {
 public:
  explicit ReadOnlyFile(Descriptor file) : file_(std::move(file)) {}

  int read(void* data, int size, sqlite3_int64 offset) override {
    auto* out = static_cast<char*>(data);
    for (ssize_t done = 0; done < size;) {
      const ssize_t count = file_ ? pread(file_.get(), out + done, size - done, offset + done) : 0;
      if (count < 0 && errno != EINTR) return SQLITE_IOERR_READ;
      if (count == 0) {
        std::fill(out + done, out + size, 0);
        return SQLITE_IOERR_SHORT_READ;
      }
      done += std::max<ssize_t>(count, 0);
    }
    return SQLITE_OK;
  }
  int file_size(sqlite3_int64* size) override {
    struct stat status {};
    if (file_ && fstat(file_.get(), &status) != 0) return SQLITE_IOERR_FSTAT;
    *size = status.st_size;
    return SQLITE_OK;
  }
  int write(const void* /*data*/, int /*size*/, sqlite3_int64 /*offset*/) override { return SQLITE_OK; }
  int truncate(sqlite3_int64 /*size*/) override { return SQLITE_OK; }
  int check_reserved_lock(int* is_reserved) override {
    *is_reserved = is_locked(file_.get(), kReservedLock) ? 1 : 0;
    return SQLITE_OK;
  }
  int map_shared(int region, int size, int extends, void volatile** address) override {
    while (extends != 0 && region >= std::ssize(wal_index_)) wal_index_.emplace_back(size);
    *address = region < std::ssize(wal_index_) ? wal_index_[region].data() : nullptr;
    return SQLITE_OK;
  }
  int unmap_shared(int /*deletes*/) override {
    wal_index_.clear();
    return SQLITE_OK;
  }

 protected:
  int descriptor() const { return file_.get(); }

 private:
  Descriptor file_;
  std::deque<std::vector<char>> wal_index_;
};

// The capture itself. What SQLite writes to it stays in memory, and hides the bytes of the file.
class MainFile : public ReadOnlyFile {
 public:
  using ReadOnlyFile::ReadOnlyFile;

  int read(void* data, int size, sqlite3_int64 offset) override {
    const int status = ReadOnlyFile::read(data, size, offset);
    if (!size_ || status == SQLITE_IOERR_READ) return status;
    for (auto block = blocks_.upper_bound(offset - kBlockBytes); block != blocks_.end() && block->first < offset + size;
         ++block) {
      const int64_t start = std::max<int64_t>(block->first, offset);
      const int64_t end = std::min<int64_t>(block->first + kBlockBytes, offset + size);
      std::memcpy(static_cast<char*>(data) + (start - offset), &block->second[start - block->first], end - start);
    }
    const int64_t valid = std::clamp<int64_t>(*size_ - offset, 0, size);
    std::memset(static_cast<char*>(data) + valid, 0, size - valid);
    return valid < size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
  }

  int write(const void* data, int size, sqlite3_int64 offset) override {
    if (size % kBlockBytes != 0 || offset % kBlockBytes != 0) return SQLITE_IOERR_WRITE;
    sqlite3_int64 real_size = 0;
    ReadOnlyFile::file_size(&real_size);
    // A journal can state any size for the file, but restores no more than it holds.
    if (offset + size > real_size + journal_bytes) return SQLITE_CORRUPT;
    for (int done = 0; done < size; done += kBlockBytes)
      std::memcpy(blocks_[offset + done].data(), static_cast<const char*>(data) + done, kBlockBytes);
    size_ = std::max<int64_t>(size_.value_or(real_size), offset + size);
    return SQLITE_OK;
  }

  int truncate(sqlite3_int64 size) override {
    size_ = size;
    return SQLITE_OK;
  }

  int file_size(sqlite3_int64* size) override {
    if (!size_) return ReadOnlyFile::file_size(size);
    *size = *size_;
    return SQLITE_OK;
  }

  // Every level is only a reader's. SQLite keeps its lock for as long as it has a write-ahead log open.
  int lock(int /*level*/) override {
    if (is_locked_) return SQLITE_OK;
    is_locked_ = try_lock(descriptor(), kReadLock, LockKind::Shared);
    if (is_locked_ && std::exchange(is_waiting_, false)) capture::unlock(descriptor(), kWaitingLock);
    if (!is_locked_) is_waiting_ = try_lock(descriptor(), kWaitingLock, LockKind::Shared);
    return is_locked_ ? SQLITE_OK : SQLITE_BUSY;
  }

  int unlock(int level) override {
    // What was rolled back in memory is right only for as long as nobody changes the file.
    if (level == SQLITE_LOCK_NONE && !is_journal_done && std::exchange(is_locked_, false))
      capture::unlock(descriptor(), kReadLock);
    return SQLITE_OK;
  }

  bool is_at(const std::string& path) const { return is_file_at(descriptor(), path); }

  sqlite3_int64 journal_bytes = 0;
  bool is_journal_done = false;

 private:
  static constexpr int kBlockBytes = 512;  // SQLite's smallest page

  std::map<int64_t, std::array<char, kBlockBytes>> blocks_;  // by offset
  std::optional<int64_t> size_;                              // once it has been written to
  bool is_locked_ = false;
  bool is_waiting_ = false;
};

class ReadingVfs : public Vfs {
 public:
  ReadingVfs() : Vfs("unix") {}

 private:
  int open(Role role, const char* path, int flags, int* out_flags, std::unique_ptr<VfsFile>& file) override {
    Descriptor descriptor;
    if (role != Role::Wal || exists(role, path)) {
      descriptor.reset(::open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
      if (!descriptor) return SQLITE_CANTOPEN;
    }
    if (out_flags != nullptr) *out_flags = flags;
    if (role == Role::Main) {
      file.reset(main_ = new MainFile(std::move(descriptor)));
      return SQLITE_OK;
    }
    file = std::make_unique<ReadOnlyFile>(std::move(descriptor));
    return role == Role::Journal ? file->file_size(&main_->journal_bytes) : SQLITE_OK;
  }

  // Once another capture has taken this one's name, the side files are that one's.
  bool exists(Role role, const char* path) override {
    struct stat status {};
    return !(role == Role::Journal && main_->is_journal_done) && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size > 0 && main_->is_at(main_path());
  }

  int remove(Role role, const char* /*path*/) override {
    main_->is_journal_done |= role == Role::Journal;
    return SQLITE_OK;
  }

  MainFile* main_ = nullptr;
};

}  // namespace

std::shared_ptr<Vfs> make_reading_vfs() { return std::make_shared<ReadingVfs>(); }

}  // namespace wg::capture
