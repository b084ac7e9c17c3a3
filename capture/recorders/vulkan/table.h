// What the layer knows of each of the program's objects of one kind, for any number of threads.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace wg::layer {

// An entry outlives its handle for as long as something that was recorded refers to it.
template <typename Handle, typename Entry>
class Table {
 public:
  void add(Handle handle, std::shared_ptr<Entry> entry) {
    const std::scoped_lock lock(mutex_);
    entries_[handle].swap(entry);
  }

  std::shared_ptr<Entry> find(Handle handle) const {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(handle);
    return found == entries_.end() ? nullptr : found->second;
  }

  // For the length of a call that was given the handle, during which the program may not destroy it.
  Entry* peek(Handle handle) const {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(handle);
    return found == entries_.end() ? nullptr : found->second.get();
  }

  std::shared_ptr<Entry> take(Handle handle) {
    const std::scoped_lock lock(mutex_);
    auto node = entries_.extract(handle);
    return node ? std::move(node.mapped()) : nullptr;
  }

 private:
  mutable std::mutex mutex_;
  std::unordered_map<Handle, std::shared_ptr<Entry>> entries_;
};

}  // namespace wg::layer
