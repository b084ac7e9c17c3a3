#include "capture/store/output_file.h"

#include <algorithm>
#include <thread>

#include "capture/store/format.h"
#include "capture/store/locks.h"
#include "capture/store/writing_vfs.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

using namespace std::chrono_literals;

constexpr auto kCommitInterval = 250ms;
constexpr int64_t kCheckpointBytes = int64_t{16} << 20;
// A transaction of this size is worth writing directly.
constexpr int64_t kBulkBytes = int64_t{4} << 20;

}  // namespace

OutputFile::OutputFile(std::string path, bool force, const std::string& first_script)
    : final_path_(std::move(path)),
      claim_(std::in_place, final_path_, force),
      path_(claim_->path()),
      write_behind_(claim_->descriptor()),
      shares_wal_index_(has_locks(claim_->descriptor()) && has_shared_memory(claim_->descriptor())),
      vfs_(std::make_shared<WritingVfs>(shares_wal_index_)) {
  // They would take the WAL for a dead writer's, and fold it in.
  if (!shares_wal_index_) try_lock(claim_->descriptor(), kPendingLock, LockKind::Exclusive);
  try_lock(claim_->descriptor(), kCheckpointLock, LockKind::Exclusive);
  try {
    // The script goes into the main file, so that its header says what it is.
    database_.emplace(path_, vfs_)
        .execute(fmt::format("PRAGMA page_size = 16384; PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY;"
                             "PRAGMA wal_autocheckpoint = 0; BEGIN; {}; COMMIT",
                             first_script));
    use_wal();
    database_->execute("BEGIN");
  } catch (const Error&) {
    database_.reset();
    claim_->remove();
    throw;
  }
  bytes_at_commit_ = vfs_->written_bytes();
}

OutputFile::~OutputFile() {
  if (!database_) return;
  try {
    if (database_->in_transaction()) database_->execute("ROLLBACK");
    make_single_file();
  } catch (const std::exception&) {
    // The error that led here is the one to report, and earlier commits are safe in the side files.
  }
}

Database& OutputFile::database() {
  if (!database_) throw std::logic_error("the capture is finished");
  // SQLite rolls back by itself on a full disk; later records would refer to lost ones.
  if (!database_->in_transaction()) throw system_failure("cannot write {} after an earlier failure", path_);
  return *database_;
}

void OutputFile::expect_bulk_data() {
  has_bulk_data_ = wants_direct_ = true;
  // The chunks' own pages would otherwise drive those of their index out.
  database().execute("PRAGMA cache_size = -16000");
}

void OutputFile::clear() {
  // Some builds of SQLite would write zeros over every page.
  std::string script = "PRAGMA secure_delete = OFF;";
  for (Statement row =
           database().query("SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN ('info', 'command')");
       row.step();)
    script += fmt::format("DELETE FROM \"{}\";", row.text(0));
  database().execute(script);
  was_cleared_ = holds_commit_back_ = true;
}

bool OutputFile::is_being_read() const { return claim_ && is_locked(claim_->descriptor(), kCheckpointLock); }

bool OutputFile::is_commit_due() const {
  if (holds_commit_back_) return false;
  if (wants_direct_ || Clock::now() - committed_at_ > kCommitInterval) return true;
  return has_bulk_data_ && !is_direct_ && vfs_->written_bytes() - bytes_at_commit_ >= kCheckpointBytes;
}

void OutputFile::commit(Next next) {
  database().execute("COMMIT");
  holds_commit_back_ = false;
  // A pause may come just after another commit.
  const int64_t since =
      std::exchange(bytes_at_earlier_commit_, next == Next::Pause ? vfs_->written_bytes() : bytes_at_commit_);
  wants_direct_ |=
      has_bulk_data_ && vfs_->written_bytes() - (next == Next::Pause ? since : bytes_at_commit_) >= kBulkBytes;
  bool is_direct = false;
  if (next == Next::MoreRecords && std::exchange(wants_direct_, false))
    is_direct = !is_locked(claim_->descriptor(), kWaitingLock) && try_direct();
  // Beside a file that was removed, no WAL can be made.
  if (is_direct_ && !is_direct && claim_->is_in_place()) use_wal();
  if (!is_direct_ && vfs_->written_bytes() - bytes_at_checkpoint_ >= kCheckpointBytes) checkpoint();
  database_->execute("BEGIN");
  bytes_at_commit_ = vfs_->written_bytes();
  committed_at_ = Clock::now();
}

bool OutputFile::try_direct() {
  if (is_direct_) return true;
  if (!claim_->is_in_place() || !try_lock(claim_->descriptor(), kCheckpointLock, LockKind::Exclusive)) return false;
  // SQLite then keeps its lock between transactions, so that none of its clients can slip in and hold on.
  database_->execute("PRAGMA locking_mode = EXCLUSIVE");
  is_direct_ = database_->try_leave_wal();
  if (is_direct_) {
    vfs_->use_write_behind(&write_behind_);
  } else {
    database_->execute("PRAGMA locking_mode = NORMAL");
    unlock(claim_->descriptor(), kCheckpointLock);
  }
  return is_direct_;
}

void OutputFile::use_wal() {
  vfs_->use_write_behind(nullptr);
  // A WAL that is opened in exclusive mode has its index in this process's memory.
  if (shares_wal_index_) database_->execute("PRAGMA locking_mode = NORMAL");
  // The read opens it at once.
  database_->execute("PRAGMA journal_mode = WAL; PRAGMA schema_version");
  is_direct_ = false;
  bytes_at_checkpoint_ = vfs_->written_bytes();
  unlock(claim_->descriptor(), kCheckpointLock);
}

void OutputFile::checkpoint() {
  if (!try_lock(claim_->descriptor(), kCheckpointLock, LockKind::Exclusive)) return;
  // The first write after a checkpoint may start the WAL again, so that too must happen under the lock.
  database_->execute(fmt::format("PRAGMA wal_checkpoint(PASSIVE); PRAGMA user_version = {}", kFormatVersion));
  bytes_at_checkpoint_ = vfs_->written_bytes();
  unlock(claim_->descriptor(), kCheckpointLock);
}

// Without room for a copy, the file only stays larger.
void OutputFile::give_free_pages_back() {
  try {
    database_->execute("VACUUM");
  } catch (const Error&) {
  }
}

void OutputFile::make_single_file() {
  // Most readers soon leave, so it waits for about as long as a copy would take.
  constexpr int64_t kCopiedBytesPerMs = 500'000;
  const std::chrono::milliseconds patience(database_->file_bytes() / kCopiedBytesPerMs);
  const Clock::time_point deadline = Clock::now() + std::min<std::chrono::milliseconds>(patience, 2s);
  while (!try_direct() && Clock::now() < deadline) std::this_thread::sleep_for(5ms);
  if (is_direct_ && claim_->is_in_place()) {
    database_.reset();
  } else {
    // The readers keep the old file, which loses its name.
    claim_->replace_with([&](const std::string& copy_path) {
      database_->copy_to(copy_path);
      database_.reset();
    });
  }
  unlock(claim_->descriptor(), kCheckpointLock);
  unlock(claim_->descriptor(), kPendingLock);
}

void OutputFile::close(bool is_complete) {
  // A failure between clear() and the next commit leaves the old contents.
  database().execute(holds_commit_back_ ? "ROLLBACK" : "COMMIT");
  if (was_cleared_) give_free_pages_back();
  const bool replaces_older = is_complete && path_ != final_path_;
  try {
    make_single_file();
  } catch (const Error& error) {
    database_.reset();
    if (!claim_->is_in_place())
      throw system_failure("the capture is lost: {} was removed while it was written; {}", path_, error.what());
    // With its WAL beside it, the capture is still whole. But two files cannot take an older one's place at once.
    if (replaces_older) {
      throw system_failure("{0}; so {1} was not replaced, and the new capture is {2} with {2}-wal", error.what(),
                           final_path_, path_);
    }
  }
  if (replaces_older) {
    claim_->move_to(final_path_);
    path_ = final_path_;
  }
  claim_.reset();
}

}  // namespace wg::capture
