// Passes SQLite's writing of a capture on to its own code for the file system. Private to the store.
#pragma once

#include "capture/store/vfs.h"
#include "capture/store/write_behind.h"

namespace wg::capture {

class WritingVfs : public Vfs {
 public:
  // Without its own locks, SQLite needs `locking_mode = EXCLUSIVE`, and the caller keeps others out.
  explicit WritingVfs(bool uses_sqlite_locks) : Vfs(uses_sqlite_locks ? "unix" : "unix-none") {}

  // To the capture and its side files.
  int64_t written_bytes() const { return written_bytes_; }
  // Null for none. Everything is in the file by the end of each commit, so a rollback journal protects it as before; a
  // write-ahead log must not be in use.
  void use_write_behind(WriteBehind* write_behind) { write_behind_ = write_behind; }

 private:
  class File;

  int open(Role role, const char* path, int flags, int* out_flags, std::unique_ptr<VfsFile>& file) override;
  bool exists(Role role, const char* path) override;
  int remove(Role role, const char* path) override;

  int64_t written_bytes_ = 0;
  WriteBehind* write_behind_ = nullptr;
};

}  // namespace wg::capture
