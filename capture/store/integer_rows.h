// Reads a query's rows of integers a block at a time, which is faster than a step to each row. Private to the store.
#pragma once

#include <vector>

#include "capture/store/database.h"

namespace wg::capture {

class IntegerRows {
 public:
  // The query's one condition, beside a range of ids, is `keep_row(?1, COLUMN, ...)`. The values fill ?2 and on.
  IntegerRows(const Database& database, const char* sql, std::initializer_list<int64_t> values);
  IntegerRows(const IntegerRows&) = delete;
  IntegerRows& operator=(const IntegerRows&) = delete;

  // The next row's columns, which last until the next call. Null at the end.
  const int64_t* next() {
    if (taken_ == block_.size() && !read_block()) return nullptr;
    taken_ += block_.columns;
    return &block_.numbers[taken_ - block_.columns];
  }

  // Gives a connection the function keep_row(). Returns SQLite's status.
  static int add_function(sqlite3* connection);

 private:
  struct Block {
    std::vector<int64_t> numbers;
    size_t columns = 1;

    size_t size() const { return numbers.size(); }
  };

  bool read_block();

  Block block_;
  Statement statement_;
  size_t taken_ = 0;
  bool has_ended_ = false;
};

}  // namespace wg::capture
