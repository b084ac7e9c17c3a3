#include "capture/store/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <cmath>
#include <system_error>

#include "capture/store/integer_rows.h"
#include "capture/store/locks.h"
#include "capture/store/reading_vfs.h"
#include "capture/store/writing_vfs.h"
#include "engine/base/descriptor.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

std::shared_ptr<Vfs> vfs_for(const std::string& path, Database::Mode mode) {
  if (mode == Database::Mode::Read) return make_reading_vfs();
  if (mode != Database::Mode::Write) return nullptr;
  return std::make_shared<WritingVfs>(has_locks(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get()));
}

// Spelled out, since SQLite gives names such as "file:x" and ":memory:" meanings of their own.
std::string uri_of(const std::string& path) {
  std::string uri = path.starts_with('/') ? "file:" : "file:./";
  for (const char letter : path) uri += fmt::format("%{:02x}", static_cast<unsigned char>(letter));
  return uri;
}

}  // namespace

Statement::Statement(const Database& database, const char* sql)
    : database_(&database), handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* handle = nullptr;
  database.check(sqlite3_prepare_v2(database.handle_.get(), sql, -1, &handle, nullptr));
  handle_.reset(handle);
}

bool Statement::step() {
  const int status = sqlite3_step(handle_.get());
  database_->check(status);
  charge(8);
  return status == SQLITE_ROW;
}

Statement& Statement::with_columns(const Statement& row) {
  reset();
  for (int column = 0; column < row.column_count(); ++column) {
    sqlite3_value* value = sqlite3_column_value(row.handle_.get(), column);
    if (const int type = sqlite3_value_type(value); type == SQLITE_TEXT || type == SQLITE_BLOB)
      row.charge(sqlite3_value_bytes(value));
    database_->check(sqlite3_bind_value(handle_.get(), column + 1, value));
  }
  return *this;
}

int Statement::column_count() const { return sqlite3_column_count(handle_.get()); }

void Statement::reset() {
  sqlite3_reset(handle_.get());
  read_bytes_ = 0;
}

// Pages that are linked in twice, or a column's default, let a small file yield rows and text without end.
void Statement::charge(size_t bytes) const {
  read_bytes_ += bytes;
  if (read_bytes_ <= most_bytes_ || database_->mode_ != Database::Mode::Read) return;
  most_bytes_ = 4 * repeats_ * static_cast<size_t>(database_->file_bytes());
  if (read_bytes_ > most_bytes_) throw bad_input("{} is damaged: it yields more than it can hold", database_->path());
}

std::string Statement::text(int column) const {
  const ByteSpan content = bytes(column);
  charge(content.size());
  return std::string(as_text(content));
}

Statement::Type Statement::type(int column) const {
  switch (sqlite3_column_type(handle_.get(), column)) {
    case SQLITE_INTEGER: return Type::Integer;
    case SQLITE_FLOAT: return Type::Real;
    case SQLITE_TEXT: return Type::Text;
    case SQLITE_BLOB: return Type::Bytes;
    default: return Type::Null;
  }
}

int64_t Statement::integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }

double Statement::real(int column) const {
  if (sqlite3_column_type(handle_.get(), column) == SQLITE_NULL) return NAN;
  return sqlite3_column_double(handle_.get(), column);
}

ByteSpan Statement::bytes(int column) const {
  const auto* data = static_cast<const std::byte*>(sqlite3_column_blob(handle_.get(), column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

void Statement::bind(int index, int64_t value) { database_->check(sqlite3_bind_int64(handle_.get(), index, value)); }

void Statement::bind(int index, double value) { database_->check(sqlite3_bind_double(handle_.get(), index, value)); }

// A null pointer would store NULL in place of an empty string.
void Statement::bind(int index, std::string_view value) {
  database_->check(sqlite3_bind_text64(handle_.get(), index, value.empty() ? "" : value.data(), value.size(),
                                       SQLITE_STATIC, SQLITE_UTF8));
}

void Statement::bind(int index, ByteSpan value) {
  database_->check(value.empty()
                       ? sqlite3_bind_zeroblob(handle_.get(), index, 0)
                       : sqlite3_bind_blob64(handle_.get(), index, value.data(), value.size(), SQLITE_STATIC));
}

Database::Database(std::string path, Mode mode, bool is_for_one_thread)
    : path_(std::move(path)), mode_(mode), vfs_(vfs_for(path_, mode)), handle_(nullptr, sqlite3_close_v2) {
  connect(is_for_one_thread);
}

Database::Database(std::string path, std::shared_ptr<Vfs> vfs)
    : path_(std::move(path)), mode_(Mode::Write), vfs_(std::move(vfs)), handle_(nullptr, sqlite3_close_v2) {
  connect(true);
}

void Database::connect(bool is_for_one_thread) {
  const bool is_temporary = mode_ == Mode::Scratch || mode_ == Mode::Copy;
  const bool is_shared = mode_ == Mode::Copy || (mode_ == Mode::Read && !is_for_one_thread);
  const std::string name = is_temporary ? "" : uri_of(path_);
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | (is_shared ? SQLITE_OPEN_FULLMUTEX : SQLITE_OPEN_NOMUTEX);
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(name.c_str(), &handle, flags, vfs_ ? vfs_->name() : nullptr);
  handle_.reset(handle);
  check(status);
  check(IntegerRows::add_function(handle));
  // A reader may have to wait for a live writer's next commit.
  sqlite3_busy_timeout(handle, mode_ == Mode::Read ? 30'000 : 2000);
  // Closing knows nothing of the locks in locks.h.
  check(sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr));
  // This needs no shared memory.
  if (mode_ == Mode::Write) execute("PRAGMA locking_mode = EXCLUSIVE");
  if (mode_ == Mode::Read) {
    // The reader needs tables alone, and an untrusted view could run for ever.
    for (const int feature :
         {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_TRUSTED_SCHEMA}) {
      check(sqlite3_db_config(handle, feature, 0, nullptr));
    }
    check(sqlite3_drop_modules(handle, nullptr));
    execute("PRAGMA cell_size_check = ON");
  }
  if (is_temporary) execute("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN");
}

void Database::execute(const std::string& script) const {
  check(sqlite3_exec(handle_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

bool Database::in_transaction() const { return sqlite3_get_autocommit(handle_.get()) == 0; }

bool Database::has_table(std::string_view name) const {
  return query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", name).step();
}

int64_t Database::file_bytes() const {
  Statement pages = query("PRAGMA page_count");
  Statement page_size = query("PRAGMA page_size");
  return pages.step() && page_size.step() ? pages.integer(0) * page_size.integer(0) : 0;
}

int64_t Database::last_id() const { return sqlite3_last_insert_rowid(handle_.get()); }

bool Database::try_leave_wal() const {
  const int status = sqlite3_exec(handle_.get(), "PRAGMA journal_mode = DELETE", nullptr, nullptr, nullptr);
  if (status != SQLITE_BUSY) check(status);
  return status == SQLITE_OK;
}

void Database::copy_to(const std::string& path) const {
  {
    const Database copy(path, Mode::Write);
    copy.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
    sqlite3_backup* backup = sqlite3_backup_init(copy.handle_.get(), "main", handle_.get(), "main");
    if (backup == nullptr) copy.check(sqlite3_errcode(copy.handle_.get()));
    const int status = sqlite3_backup_step(backup, -1);
    sqlite3_backup_finish(backup);
    copy.check(status);
  }
  // The header came along, and may ask for a write-ahead log.
  Database(path, Mode::Write).execute("PRAGMA synchronous = OFF; PRAGMA journal_mode = DELETE");
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  if (mode_ == Mode::Read) {
    // The connection's own message may be another thread's.
    const char* reason = status == SQLITE_ERROR ? "its tables are not a capture's" : sqlite3_errstr(status);
    if (status == SQLITE_ERROR || status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_TOOBIG) {
      throw bad_input("{} is damaged: {}", path_, reason);
    }
    throw system_failure("cannot read {}: {}", path_, reason);
  }
  if (mode_ == Mode::Copy && (status == SQLITE_FULL || status == SQLITE_IOERR || status == SQLITE_CANTOPEN)) {
    throw system_failure(
        "cannot make a temporary copy of {}, which has an older format: {}; set TMPDIR to a folder with room", path_,
        sqlite3_errstr(status));
  }
  if (mode_ == Mode::Copy) throw bad_input("{} is damaged: {}", path_, sqlite3_errstr(status));
  if (status == SQLITE_FULL) throw system_failure("cannot write {}: the disk is full", path_);
  const int error = status == SQLITE_IOERR ? sqlite3_system_errno(handle_.get()) : 0;
  throw system_failure("cannot write {}: {}", path_,
                       error != 0 ? std::generic_category().message(error) : sqlite3_errmsg(handle_.get()));
}

}  // namespace wg::capture
