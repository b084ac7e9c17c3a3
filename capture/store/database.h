// SQLite's connection and statement as RAII types whose errors name the capture. Outside the store, only for scratch.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "engine/base/file.h"

struct sqlite3;
struct sqlite3_stmt;

namespace wg::capture {

class Database;
class Vfs;

class Statement {
 public:
  enum class Type { Null, Integer, Real, Text, Bytes };

  Statement(const Database& database, const char* sql);

  // Rewinds the statement and fills its parameters in order. Text and bytes must outlive the steps.
  template <typename... Args>
  Statement& with(const Args&... args) {
    reset();
    bind_row(0, args...);
    return *this;
  }
  // For a statement that inserts many rows of these columns.
  template <typename... Args>
  void bind_row(size_t row, const Args&... args) {
    [[maybe_unused]] auto index = static_cast<int>(row * sizeof...(args));
    (bind(++index, args), ...);
  }
  // Rewinds the statement and fills its parameters with the columns of that row.
  Statement& with_columns(const Statement& row);
  // Whether there is a row.
  bool step();
  void reset();

  // An untrusted file may yield only so much for its size. This raises that, for a query that repeats stored rows.
  void allow_repeats(size_t times) { repeats_ = times; }

  int column_count() const;
  Type type(int column) const;
  int64_t integer(int column) const;
  double real(int column) const;  // NULL is NaN, as SQLite stores it.
  ByteSpan bytes(int column) const;
  std::string text(int column) const;

 private:
  friend class IntegerRows;
  void bind(int index, int64_t value);
  void bind(int index, bool value) { bind(index, int64_t{value ? 1 : 0}); }
  void bind(int index, double value);
  void bind(int index, std::string_view value);
  void bind(int index, ByteSpan value);

  void charge(size_t bytes) const;

  const Database* database_;
  size_t repeats_ = 1;
  mutable size_t read_bytes_ = 0;
  mutable size_t most_bytes_ = size_t{16} << 20;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

class Database {
 public:
  // A Copy is a scratch database that stands in for the capture at the path, so that threads can share it.
  enum class Mode { Read, Write, Scratch, Copy };

  // The file must exist. In Mode::Read, threads can share the connection if each has its own statements, unless it is
  // for one thread, which reads rows faster. It changes no file. Mode::Write keeps everyone else out until it closes.
  Database(std::string path, Mode mode, bool is_for_one_thread = false);
  // In Mode::Write.
  Database(std::string path, std::shared_ptr<Vfs> vfs);
  // A private one that stays in memory while it is small, then moves to a temporary file, and leaves nothing behind.
  Database() : Database("a temporary file", Mode::Scratch) {}
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  const std::string& path() const { return path_; }
  void execute(const std::string& script) const;
  bool in_transaction() const;
  bool has_table(std::string_view name) const;
  int64_t file_bytes() const;  // With the log.

  template <typename... Args>
  Statement query(const char* sql, const Args&... args) const {
    Statement statement(*this, sql);
    statement.with(args...);
    return statement;
  }

  // As query(), for a string literal. A connection that writes compiles it only once, so step it to its end.
  template <typename... Args>
  Statement query_often(const char* sql, const Args&... args) const {
    return query(sql, args...);
  }
  template <typename... Args>
  Statement& query_often(const char* sql, const Args&... args) {
    return compiled_.try_emplace(sql, *this, sql).first->second.with(args...);
  }

  // Runs a string literal, which is compiled only once. Returns the id of the last row inserted.
  template <typename... Args>
  int64_t write(const char* sql, const Args&... args) {
    query_often(sql, args...).step();
    return last_id();
  }

  // Folds the write-ahead log into the main file. Returns false while one of SQLite's own clients has it open.
  bool try_leave_wal() const;
  // Fills an empty file, which then needs no side file. No transaction that writes may be open.
  void copy_to(const std::string& path) const;

 private:
  friend class Statement;
  void connect(bool is_for_one_thread);
  void check(int status) const;
  int64_t last_id() const;

  std::string path_;
  Mode mode_;
  std::shared_ptr<Vfs> vfs_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::unordered_map<const char*, Statement> compiled_;
};

}  // namespace wg::capture
