#include "capture/store/integer_rows.h"

#include <sqlite3.h>

namespace wg::capture {
namespace {

constexpr const char* kBlockPointer = "integer rows";
constexpr size_t kBlockNumbers = 2048;

}  // namespace

// The function is true only for the row that fills the block, so a step ends there.
int IntegerRows::add_function(sqlite3* connection) {
  const auto keep_row = [](sqlite3_context* call, int count, sqlite3_value** values) {
    auto* block = count > 1 ? static_cast<Block*>(sqlite3_value_pointer(values[0], kBlockPointer)) : nullptr;
    if (block == nullptr) return sqlite3_result_error(call, "keep_row() has no block", -1);
    block->columns = count - 1;
    for (int column = 1; column < count; ++column) block->numbers.push_back(sqlite3_value_int64(values[column]));
    sqlite3_result_int(call, block->size() + block->columns > kBlockNumbers ? 1 : 0);
  };
  return sqlite3_create_function(connection, "keep_row", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, nullptr, keep_row,
                                 nullptr, nullptr);
}

IntegerRows::IntegerRows(const Database& database, const char* sql, std::initializer_list<int64_t> values)
    : statement_(database, sql) {
  // So that nothing can throw inside SQLite.
  block_.numbers.reserve(kBlockNumbers);
  sqlite3_bind_pointer(statement_.handle_.get(), 1, &block_, kBlockPointer, nullptr);
  for (int index = 2; const int64_t value : values) statement_.bind(index++, value);
}

bool IntegerRows::read_block() {
  constexpr size_t kLeastRowBytes = 8;
  block_.numbers.clear();
  taken_ = 0;
  has_ended_ = has_ended_ || !statement_.step();
  statement_.charge(kLeastRowBytes * block_.size() / block_.columns);
  return block_.size() > 0;
}

}  // namespace wg::capture
