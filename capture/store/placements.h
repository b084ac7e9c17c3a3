// Where a recorded Vulkan program's buffers lay in its allocations, and which of those the host could read.
#pragma once

#include <unordered_map>

#include "capture/store/value_facts.h"

namespace wg::capture {

class Database;
class Reader;

struct BufferPlace {
  Id memory = 0;  // The first buffer that lay in the allocation stands for it. 0 for an image or a sparse buffer.
  int64_t offset = 0;
  bool is_mapped = false;  // Or shared with another process. Only that first buffer's counts.
};

// Both take a Writer's next_record().
void set_buffer_place(Database& database, Id buffer, const BufferPlace& place);
void set_memory_mapped(Database& database, Id memory);

class BufferPlaces {
 public:
  explicit BufferPlaces(const Reader& reader);

  // A buffer of which nothing is known is an allocation of its own.
  BufferPlace of(Id buffer) const;
  // These count offsets from the allocation's start, so that buffers which share bytes overlap.
  void move_to_memory(Id& buffer, int64_t& offset) const;
  void move_to_memory(PassFacts& pass) const;
  void move_to_memory(Transfer& transfer) const;

  // In a Vulkan capture that does not say, any may have been.
  bool may_be_mapped(Id buffer) const;
  // Whether the capture says where all its buffers lay, and has no images, whose copies are not recorded.
  bool are_all_known() const { return !places_.empty() && !has_unplaced_; }

 private:
  std::unordered_map<Id, BufferPlace> places_;
  bool has_unplaced_ = false;
  bool is_unsaid_ = false;
};

}  // namespace wg::capture
