// Reads stacks, and keeps the frames that they share. Private to the store.
#pragma once

#include <mutex>
#include <optional>

#include "capture/store/database.h"
#include "capture/store/records.h"

namespace wg::capture {

// Any number of threads can use it.
class StackReader {
 public:
  explicit StackReader(const Database& database) : database_(database) {}

  Stack read(Id stack);

 private:
  // Null where the capture lacks it.
  const Frame* frame(Id id);

  const Database& database_;
  std::mutex mutex_;
  std::optional<Statement> select_;
  std::unordered_map<Id, Frame> frames_;
  size_t cached_bytes_ = 0;
};

}  // namespace wg::capture
