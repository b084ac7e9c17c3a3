#include "capture/store/writing_vfs.h"

namespace wg::capture {

class WritingVfs::File : public VfsFile {
 public:
  File(WritingVfs& vfs, Role role) : vfs_(vfs), role_(role), storage_(vfs.system().szOsFile) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override {
    drain();
    if (inner()->pMethods != nullptr) methods().xClose(inner());
  }

  sqlite3_file* inner() { return reinterpret_cast<sqlite3_file*>(storage_.data()); }

  int read(void* data, int size, sqlite3_int64 offset) override {
    if (WriteBehind* waiting = write_behind()) {
      if (const std::optional<int> status = waiting->read(static_cast<char*>(data), size, offset)) return *status;
    }
    return methods().xRead(inner(), data, size, offset);
  }
  int write(const void* data, int size, sqlite3_int64 offset) override {
    vfs_.written_bytes_ += size;
    if (WriteBehind* waiting = write_behind()) {
      if (const std::optional<int> status = waiting->write(static_cast<const char*>(data), size, offset))
        return *status;
    }
    return methods().xWrite(inner(), data, size, offset);
  }
  int truncate(sqlite3_int64 size) override {
    const int status = drain();
    return status != SQLITE_OK ? status : methods().xTruncate(inner(), size);
  }
  int file_size(sqlite3_int64* size) override {
    const int status = drain();
    return status != SQLITE_OK ? status : methods().xFileSize(inner(), size);
  }
  // SQLite sends SQLITE_FCNTL_SYNC before it drops the journal, even with `synchronous` off.
  int control(int operation, void* argument) override {
    const int status = operation == SQLITE_FCNTL_SYNC ? drain() : SQLITE_OK;
    return status != SQLITE_OK ? status : methods().xFileControl(inner(), operation, argument);
  }

  int sync(int flags) override { return methods().xSync(inner(), flags); }
  int lock(int level) override { return methods().xLock(inner(), level); }
  int unlock(int level) override { return methods().xUnlock(inner(), level); }
  int check_reserved_lock(int* is_reserved) override { return methods().xCheckReservedLock(inner(), is_reserved); }
  int sector_size() override { return methods().xSectorSize(inner()); }
  int device_characteristics() override { return methods().xDeviceCharacteristics(inner()); }
  int map_shared(int region, int size, int extends, void volatile** address) override {
    if (methods().xShmMap == nullptr) return SQLITE_IOERR_SHMMAP;
    return methods().xShmMap(inner(), region, size, extends, address);
  }
  int lock_shared(int offset, int count, int flags) override {
    return methods().xShmLock(inner(), offset, count, flags);
  }
  int unmap_shared(int deletes) override { return methods().xShmUnmap(inner(), deletes); }

 private:
  const sqlite3_io_methods& methods() { return *inner()->pMethods; }
  WriteBehind* write_behind() const { return role_ == Role::Main ? vfs_.write_behind_ : nullptr; }
  int drain() const { return write_behind() != nullptr ? write_behind()->drain() : SQLITE_OK; }

  WritingVfs& vfs_;
  Role role_;
  std::vector<std::byte> storage_;
};

int WritingVfs::open(Role role, const char* path, int flags, int* out_flags, std::unique_ptr<VfsFile>& file) {
  auto opened = std::make_unique<File>(*this, role);
  const int status = system().xOpen(&system(), path, opened->inner(), flags, out_flags);
  file = std::move(opened);
  return status;
}

bool WritingVfs::exists(Role /*role*/, const char* path) {
  int result = 0;
  return system().xAccess(&system(), path, SQLITE_ACCESS_EXISTS, &result) == SQLITE_OK && result != 0;
}

// The program that is being recorded may have tidied it away already.
int WritingVfs::remove(Role /*role*/, const char* path) {
  const int status = system().xDelete(&system(), path, 0);
  return status == SQLITE_IOERR_DELETE_NOENT ? SQLITE_OK : status;
}

}  // namespace wg::capture
