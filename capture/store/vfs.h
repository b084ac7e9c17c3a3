// SQLite's interface to the file system (sqlite.org/vfs.html) as C++ classes, for one capture. Private to the store.
#pragma once

#include <sqlite3.h>

#include <memory>
#include <optional>
#include <string>

namespace wg::capture {

// The methods are those of sqlite3_io_methods, and return SQLite's codes.
class VfsFile {
 public:
  virtual ~VfsFile() = default;

  virtual int read(void* data, int size, sqlite3_int64 offset) = 0;
  virtual int write(const void* data, int size, sqlite3_int64 offset) = 0;
  virtual int truncate(sqlite3_int64 size) = 0;
  virtual int file_size(sqlite3_int64* size) = 0;
  virtual int sync(int /*flags*/) { return SQLITE_OK; }
  virtual int lock(int /*level*/) { return SQLITE_OK; }
  virtual int unlock(int /*level*/) { return SQLITE_OK; }
  virtual int check_reserved_lock(int* is_reserved) = 0;
  virtual int control(int /*operation*/, void* /*argument*/) { return SQLITE_NOTFOUND; }
  virtual int sector_size() { return 512; }
  virtual int device_characteristics() { return 0; }
  virtual int map_shared(int region, int size, int extends, void volatile** address) = 0;
  virtual int lock_shared(int /*offset*/, int /*count*/, int /*flags*/) { return SQLITE_OK; }
  virtual int unmap_shared(int /*deletes*/) { return SQLITE_OK; }
};

// Serves one connection, which it must outlive. That connection can reach the capture, its journal, its write-ahead log
// and unnamed temporary files. No other file exists for it: a journal can name any file as its super-journal, which
// SQLite would delete.
class Vfs {
 public:
  Vfs(const Vfs&) = delete;
  Vfs& operator=(const Vfs&) = delete;
  virtual ~Vfs();

  // For sqlite3_open_v2.
  const char* name() const { return name_.c_str(); }

 protected:
  enum class Role { Main, Journal, Wal };

  // `system` is the name of one of SQLite's own.
  explicit Vfs(const char* system);

  virtual int open(Role role, const char* path, int flags, int* out_flags, std::unique_ptr<VfsFile>& file) = 0;
  // These two are asked only of the side files.
  virtual bool exists(Role role, const char* path) = 0;
  virtual int remove(Role role, const char* path) = 0;

  sqlite3_vfs& system() const { return *system_; }
  const std::string& main_path() const { return main_path_; }

 private:
  static Vfs& of(sqlite3_vfs* table) { return *static_cast<Vfs*>(table->pAppData); }
  std::optional<Role> side_role_of(std::string_view path) const;
  int open_any(const char* path, sqlite3_file* handle, int flags, int* out_flags);

  sqlite3_vfs* system_;
  sqlite3_vfs table_;
  std::string name_;
  std::string main_path_;  // as SQLite has resolved it
};

}  // namespace wg::capture
