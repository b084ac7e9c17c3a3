#include "capture/store/vfs.h"

#include <fmt/core.h>

#include <algorithm>

namespace wg::capture {
namespace {

struct Handle : sqlite3_file {
  VfsFile* file;
};

// Nothing may be thrown through SQLite.
template <auto Method, typename... Args>
int call(sqlite3_file* handle, Args... args) noexcept {
  try {
    return (static_cast<Handle*>(handle)->file->*Method)(args...);
  } catch (const std::exception&) {
    return SQLITE_IOERR_NOMEM;
  }
}

int close_file(sqlite3_file* handle) {
  delete static_cast<Handle*>(handle)->file;
  return SQLITE_OK;
}

constexpr sqlite3_io_methods kMethods{
    .iVersion = 2,
    .xClose = close_file,
    .xRead = call<&VfsFile::read>,
    .xWrite = call<&VfsFile::write>,
    .xTruncate = call<&VfsFile::truncate>,
    .xSync = call<&VfsFile::sync>,
    .xFileSize = call<&VfsFile::file_size>,
    .xLock = call<&VfsFile::lock>,
    .xUnlock = call<&VfsFile::unlock>,
    .xCheckReservedLock = call<&VfsFile::check_reserved_lock>,
    .xFileControl = call<&VfsFile::control>,
    .xSectorSize = call<&VfsFile::sector_size>,
    .xDeviceCharacteristics = call<&VfsFile::device_characteristics>,
    .xShmMap = call<&VfsFile::map_shared>,
    .xShmLock = call<&VfsFile::lock_shared>,
    .xShmBarrier = [](sqlite3_file* /*handle*/) { __sync_synchronize(); },
    .xShmUnmap = call<&VfsFile::unmap_shared>,
};

}  // namespace

Vfs::Vfs(const char* system)
    : system_(sqlite3_vfs_find(system)),
      table_(*system_),
      name_(fmt::format("warpglass-{}", static_cast<void*>(this))) {
  table_.zName = name_.c_str();
  table_.pAppData = this;
  table_.szOsFile = std::max<int>(system_->szOsFile, sizeof(Handle));
  table_.xOpen = [](sqlite3_vfs* table, const char* path, sqlite3_file* handle, int flags, int* out_flags) {
    try {
      return of(table).open_any(path, handle, flags, out_flags);
    } catch (const std::exception&) {
      return SQLITE_NOMEM;
    }
  };
  table_.xAccess = [](sqlite3_vfs* table, const char* path, int /*flags*/, int* result) {
    const std::optional<Role> role = of(table).side_role_of(path);
    *result = role && of(table).exists(*role, path) ? 1 : 0;
    return SQLITE_OK;
  };
  table_.xDelete = [](sqlite3_vfs* table, const char* path, int /*syncs_folder*/) {
    const std::optional<Role> role = of(table).side_role_of(path);
    return role ? of(table).remove(*role, path) : SQLITE_IOERR_DELETE;
  };
  sqlite3_vfs_register(&table_, 0);
}

Vfs::~Vfs() { sqlite3_vfs_unregister(&table_); }

std::optional<Vfs::Role> Vfs::side_role_of(std::string_view path) const {
  if (!path.starts_with(main_path_)) return std::nullopt;
  path.remove_prefix(main_path_.size());
  if (path == "-journal") return Role::Journal;
  return path == "-wal" ? std::optional(Role::Wal) : std::nullopt;
}

int Vfs::open_any(const char* path, sqlite3_file* handle, int flags, int* out_flags) {
  if (path == nullptr) return system_->xOpen(system_, path, handle, flags, out_flags);
  handle->pMethods = nullptr;
  std::optional<Role> role;
  if (main_path_.empty()) {
    main_path_ = path;
    role = Role::Main;
  } else if ((flags & (SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_WAL)) != 0) {
    role = side_role_of(path);
  }
  std::unique_ptr<VfsFile> file;
  const int status = role ? open(*role, path, flags, out_flags, file) : SQLITE_CANTOPEN;
  if (status != SQLITE_OK) return status;
  static_cast<Handle*>(handle)->file = file.release();
  handle->pMethods = &kMethods;
  return SQLITE_OK;
}

}  // namespace wg::capture
