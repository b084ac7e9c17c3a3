#include "capture/store/index_file.h"

#include <mutex>

#include "capture/store/chunks.h"
#include "capture/store/database.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

// With its hash, a row fills one of SQLite's pages.
constexpr int64_t kRowBytes = 16300;
constexpr size_t kCachedRows = 1024;
constexpr const char* kTables =
    "CREATE TABLE index_row (id INTEGER PRIMARY KEY, hash BLOB, content BLOB);"
    "CREATE TABLE index_part (name TEXT, start INTEGER, size INTEGER);";

}  // namespace

struct IndexFile::State {
  struct Row {
    int64_t id = -1;
    std::string content;
  };

  State() : scratch(std::make_shared<Database>()), connection(scratch) { scratch->execute(kTables); }
  explicit State(const Reader& reader) : connection(reader.connect()), has_parts(database.has_table("index_part")) {}

  Error damage() const {
    return bad_input("{} is damaged: its index cannot be read; `warpglass index` makes a new one", database.path());
  }

  const std::string& row(int64_t id) {
    if (id == stored_rows && !tail.empty()) return tail;
    Row& cached = cache[static_cast<size_t>(id) % kCachedRows];
    if (cached.id == id) return cached.content;
    if (!select) select.emplace(database, "SELECT hash, content FROM index_row WHERE id = ?");
    const bool is_sound = select->with(id).step() && std::ssize(select->bytes(1)) <= kRowBytes &&
                          hash_of(select->bytes(1)) == as_text(select->bytes(0));
    if (is_sound) cached = {id, select->text(1)};
    select->reset();
    if (!is_sound) throw damage();
    return cached.content;
  }

  void store_tail() {
    const ByteSpan content = as_bytes(tail);
    scratch->write("INSERT INTO index_row VALUES (?, ?, ?)", stored_rows++, as_bytes(hash_of(content)), content);
    tail.clear();
  }

  std::shared_ptr<Database> scratch;  // Of a new one.
  std::shared_ptr<const Database> connection;
  const Database& database = *connection;
  bool has_parts = true;
  std::optional<Statement> select;
  int64_t stored_rows = 0;
  std::string tail;
  std::mutex mutex;
  std::unordered_map<size_t, Row> cache;
};

IndexFile::IndexFile() : state_(std::make_unique<State>()) {}
IndexFile::IndexFile(const Reader& reader) : state_(std::make_unique<State>(reader)) {}
IndexFile::~IndexFile() = default;

int64_t IndexFile::append(std::string_view bytes) {
  std::string& tail = state_->tail;
  const int64_t offset = state_->stored_rows * kRowBytes + std::ssize(tail);
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, kRowBytes - tail.size());
    bytes.remove_prefix(piece.size());
    tail += piece;
    if (std::ssize(tail) == kRowBytes) state_->store_tail();
  }
  return offset;
}

void IndexFile::add_part(std::string_view name, std::string_view bytes) {
  state_->scratch->write("INSERT INTO index_part VALUES (?, ?, ?)", name, append(bytes), int64_t{std::ssize(bytes)});
}

std::string IndexFile::read(int64_t offset, int64_t size) const {
  const std::scoped_lock lock(state_->mutex);
  if (offset < 0 || size < 0 || offset > INT64_MAX - size) throw state_->damage();
  std::string bytes;
  while (std::ssize(bytes) < size) {
    const int64_t at = offset + std::ssize(bytes);
    const std::string& row = state_->row(at / kRowBytes);
    if (at % kRowBytes >= std::ssize(row)) throw state_->damage();
    bytes.append(row, at % kRowBytes, size - bytes.size());
  }
  return bytes;
}

std::optional<std::string> IndexFile::part(std::string_view name) const {
  if (!state_->has_parts) return std::nullopt;
  Statement row = state_->database.query("SELECT start, size FROM index_part WHERE name = ?", name);
  if (!row.step()) return std::nullopt;
  if (row.integer(1) > state_->database.file_bytes() + kRowBytes) throw state_->damage();
  return read(row.integer(0), row.integer(1));
}

void IndexFile::save_into(const std::string& path) {
  state_->store_tail();
  Database capture(path, Database::Mode::Write);
  capture.execute(fmt::format(
      "PRAGMA synchronous = OFF; BEGIN IMMEDIATE; DROP TABLE IF EXISTS index_row; DROP TABLE IF EXISTS index_part; {}",
      kTables));
  for (Statement row = state_->database.query("SELECT id, hash, content FROM index_row"); row.step();)
    capture.write("INSERT INTO index_row VALUES (?, ?, ?)", row.integer(0), row.bytes(1), row.bytes(2));
  for (Statement row = state_->database.query("SELECT name, start, size FROM index_part"); row.step();)
    capture.write("INSERT INTO index_part VALUES (?, ?, ?)", row.text(0), row.integer(1), row.integer(2));
  capture.execute("COMMIT");
}

}  // namespace wg::capture
