// Small records by the ids that a recorder gave them. However many there are, memory holds only the recent ones.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "engine/base/error.h"

namespace wg::capture {

// Ids count from 1, with few gaps. The records that no longer fit go to a temporary file.
template <typename Record>
class IdTable {
  static_assert(std::is_trivially_copyable_v<Record>);

 public:
  void set(int64_t id, const Record& record) {
    if (id < 1 || id > kLargestId) throw std::out_of_range("no such id");
    make_room_for(id) = {id, record, true};
  }

  bool contains(int64_t id) { return find(id) != nullptr; }

  // Throws std::out_of_range for an id that was never set.
  Record at(int64_t id) {
    const Entry* entry = find(id);
    if (entry == nullptr) throw std::out_of_range("no such id");
    return entry->record;
  }

 private:
  static constexpr int64_t kCachedEntries = 16384;
  static constexpr int64_t kLargestId = int64_t{1} << 36;

  struct Entry {
    int64_t id = 0;
    Record record{};
    bool is_unsaved = false;
  };

  static off_t position_of(int64_t id) { return id * static_cast<off_t>(sizeof(Entry)); }

  Entry& make_room_for(int64_t id) {
    const auto place = static_cast<size_t>(id % kCachedEntries);
    if (place >= cache_.size()) cache_.resize(place + 1);
    Entry& entry = cache_[place];
    if (entry.is_unsaved && entry.id != id) save(entry);
    return entry;
  }

  void save(Entry& entry) {
    if (!file_) file_.reset(std::tmpfile());
    entry.is_unsaved = false;
    if (!file_ || pwrite(fileno(file_.get()), &entry, sizeof entry, position_of(entry.id)) != sizeof entry)
      throw system_failure("cannot write a temporary file: {}", std::generic_category().message(errno));
  }

  const Entry* find(int64_t id) {
    if (id < 1 || id > kLargestId) return nullptr;
    Entry& entry = make_room_for(id);
    if (entry.id != id && file_ && pread(fileno(file_.get()), &entry, sizeof entry, position_of(id)) != sizeof entry)
      entry = {};
    return entry.id == id ? &entry : nullptr;
  }

  std::vector<Entry> cache_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
};

}  // namespace wg::capture
