// Rows that wait to be inserted together, which takes SQLite half as long as one at a time. Private to the store.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "capture/store/database.h"

namespace wg::capture {

template <typename Record>
class RowBatch {
 public:
  using Bind = void (*)(Statement& insert, size_t row, const Record& record);

  // `row` is one row's values: "(NULL, ?, ?)".
  RowBatch(const Database& database, const std::string& table, const std::string& row, Bind bind,
           const std::string& on_conflict = "FAIL")
      : bind_(bind) {
    // With OR FAIL, SQLite keeps no journal of the statement.
    std::string sql = "INSERT OR " + on_conflict + " INTO " + table + " VALUES " + row;
    one_.emplace(database, sql.c_str());
    for (size_t more = 1; more < kRows; ++more) sql += "," + row;
    all_.emplace(database, sql.c_str());
  }

  void add(const Record& record) {
    records_[count_++] = record;
    if (count_ < kRows) return;
    count_ = 0;
    all_->reset();
    for (size_t row = 0; row < kRows; ++row) bind_(*all_, row, records_[row]);
    all_->step();
  }

  void flush() {
    const size_t count = std::exchange(count_, 0);
    for (size_t row = 0; row < count; ++row) {
      one_->reset();
      bind_(*one_, 0, records_[row]);
      one_->step();
    }
  }

 private:
  static constexpr size_t kRows = 64;

  Bind bind_;
  std::optional<Statement> one_;
  std::optional<Statement> all_;
  std::vector<Record> records_ = std::vector<Record>(kRows);
  size_t count_ = 0;
};

}  // namespace wg::capture
