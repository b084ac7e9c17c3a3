// The file of a capture that is being written: opens, commits and closes it, whatever its readers do. Private to the
// store.
//
// Commits go to a write-ahead log (WAL), so that readers see the last one and never hold the writer up. While much is
// written and nobody reads, a transaction goes straight into the main file under a rollback journal, which spares
// writing it twice. The writer never waits for a lock: where it cannot have one, it stays with the WAL.
#pragma once

#include <chrono>
#include <optional>

#include "capture/store/database.h"
#include "capture/store/paths.h"
#include "capture/store/write_behind.h"

namespace wg::capture {

class WritingVfs;

class OutputFile {
 public:
  // Runs the script, and opens a transaction. Over an existing file, `force` writes to the partial path.
  OutputFile(std::string path, bool force, const std::string& first_script);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  // Closes it as well as it can, without what was not committed.
  ~OutputFile();

  const std::string& path() const { return path_; }
  // False once it is closed, or a failed write has been rolled back.
  bool is_usable() const { return database_ && database_->in_transaction(); }
  // Throws unless it is usable.
  Database& database();

  void expect_bulk_data();
  // Empties all tables but those of the info and the commands. No commit is due until the next one.
  void clear();
  bool is_being_read() const;
  // To be asked between records.
  bool is_commit_due() const;
  enum class Next { MoreRecords, Pause };
  // Opens the next transaction too. Before a pause, it also lets readers in.
  void commit(Next next);
  // Commits, and leaves one file where the disk has room for that. Only a complete capture moves from the partial path
  // into the older one's place. No statement of the database may be left.
  void close(bool is_complete);

 private:
  using Clock = std::chrono::steady_clock;

  bool try_direct();
  void use_wal();
  void checkpoint();
  void give_free_pages_back();
  void make_single_file();

  std::string final_path_;
  std::optional<ClaimedFile> claim_;  // Outlives the database, since closing it drops SQLite's own locks.
  std::string path_;
  WriteBehind write_behind_;
  bool shares_wal_index_;  // with SQLite's own clients, which otherwise cannot read until the end
  std::shared_ptr<WritingVfs> vfs_;
  std::optional<Database> database_;

  bool is_direct_ = false;
  bool was_cleared_ = false;
  bool holds_commit_back_ = false;
  bool has_bulk_data_ = false;
  bool wants_direct_ = false;
  Clock::time_point committed_at_ = Clock::now();
  int64_t bytes_at_commit_ = 0;
  int64_t bytes_at_earlier_commit_ = 0;
  int64_t bytes_at_checkpoint_ = 0;
};

}  // namespace wg::capture
