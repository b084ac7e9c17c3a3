#include "capture/store/stack_reader.h"

#include "engine/base/error.h"

namespace wg::capture {

Stack StackReader::read(Id stack) {
  constexpr size_t kMostStackBytes = size_t{64} << 20;
  const std::scoped_lock lock(mutex_);
  if (!select_) select_.emplace(database_, "SELECT frame FROM stack WHERE id = ? ORDER BY depth");
  // The statement runs to its end first, since one that is left open would keep the file locked.
  std::vector<Id> ids;
  for (select_->with(stack); select_->step();) ids.push_back(select_->integer(0));
  Stack frames;
  size_t bytes = 0;
  for (const Id id : ids) {
    const Frame* found = frame(id);
    if (found == nullptr) continue;
    bytes += sizeof(Frame) + found->file.size() + found->function.size();
    if (bytes > kMostStackBytes) throw bad_input("the capture is damaged: its stack {} takes over 64 MiB", stack);
    frames.push_back(*found);
  }
  return frames;
}

const Frame* StackReader::frame(Id id) {
  constexpr size_t kMostCachedBytes = size_t{4} << 20;
  if (const auto found = frames_.find(id); found != frames_.end()) return &found->second;
  if (cached_bytes_ > kMostCachedBytes) {
    frames_.clear();
    cached_bytes_ = 0;
  }
  Statement row = database_.query("SELECT file, line, function FROM frame WHERE id = ?", id);
  if (!row.step()) return nullptr;
  const Frame& added = frames_[id] = {row.text(0), row.integer(1), row.text(2)};
  cached_bytes_ += sizeof(Frame) + added.file.size() + added.function.size();
  return &added;
}

}  // namespace wg::capture
