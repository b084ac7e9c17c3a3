// The locks by which a capture's writer and readers take turns. Private to the store.
//
// They are fcntl locks on bytes of SQLite's lock page, which holds no data. So they work on NFS and SMB, where flock
// would lock the whole file. They belong to a descriptor, and so also hold between the threads of one process.
#pragma once

#include <cstdint>

namespace wg::capture {

struct LockRange {
  int64_t start = 0;
  int64_t size = 1;
};

// "The Lock-Byte Page" in SQLite's file format. SQLite uses its first 512 bytes.
constexpr int64_t kLockPage = int64_t{1} << 30;

// Held exclusively, it keeps SQLite's own clients from starting to read.
constexpr LockRange kPendingLock{kLockPage};
// One of SQLite's own clients is writing.
constexpr LockRange kReservedLock{kLockPage + 1};
// The writer holds it while it changes the main file, or starts the write-ahead log again.
constexpr LockRange kCheckpointLock{kLockPage + 512};
// A reader shares that one, and with it the range by which SQLite's own clients say that they read.
constexpr LockRange kReadLock{kLockPage + 2, 511};
// A reader shares it to ask the writer for its turn.
constexpr LockRange kWaitingLock{kLockPage + 513};
// The writer holds it from start to end.
constexpr LockRange kWriterLock{kLockPage + 514};

enum class LockKind { Shared, Exclusive };

// None of these waits. Where the file system has no locks, each is free.
bool try_lock(int descriptor, LockRange range, LockKind kind);
void unlock(int descriptor, LockRange range);
// Whether it is held through another descriptor.
bool is_locked(int descriptor, LockRange range);

bool has_locks(int descriptor);
// Whether processes that map the file see each other's writes, which SQLite's index of a write-ahead log relies on.
bool has_shared_memory(int descriptor);

}  // namespace wg::capture
