// A snapshot's bytes as they lie in the spool, read a piece at a time and only when they are needed.
#pragma once

#include "capture/sources/program/spool_reader.h"
#include "capture/store/float_search.h"

namespace wg::capture {

// How a slot's bytes are read.
struct SlotLayout {
  explicit SlotLayout(const spool::SlotValues& slot);
  // Equal for slots of one layout.
  static uint64_t key_of(const spool::SlotValues& slot);

  Value value;  // Its type and shape. Bytes of no one type are shown as words, or as bytes where they fill no words.
  std::optional<TensorView> view;
  FloatLayout floats;
  bool is_typed = false;
  uint64_t key = 0;        // Equal for layouts that read the same bytes alike.
  uint64_t value_key = 0;  // And for those that also give them one shape.
};

// Recorders cut pieces at fixed places in a buffer, which may fall inside an element of a binding. A *block* is a piece
// with both ends moved on to a multiple of 8 bytes from the binding's start, so it holds whole elements.
class SpooledBytes {
 public:
  // Only the first `size` bytes count. `memory` serves one SpooledBytes at a time.
  SpooledBytes(const SpoolReader& spool, const spool::Kept& kept, int64_t size, std::vector<std::byte>& memory);

  size_t piece_count() const { return starts_.empty() ? 0 : starts_.size() - 1; }
  int64_t piece_offset(size_t index) const { return starts_[index]; }
  int64_t piece_size(size_t index) const { return starts_[index + 1] - starts_[index]; }
  const spool::Kept::Piece& spooled(size_t index) const { return kept_.pieces[index]; }
  int64_t block_offset(size_t index) const { return std::min(round_up(starts_[index], 8), starts_.back()); }
  // Equal for equal bytes at the same offset. Neither reads any.
  uint64_t block_key(size_t index) const;
  uint64_t key() const;

  // For any number of threads.
  void read_piece(size_t index, std::byte* out) const {
    spool_.read({spooled(index).position, piece_size(index)}, out);
  }
  // These last until another index is asked for. A piece and its block are read together.
  ByteSpan piece(size_t index);
  ByteSpan block(size_t index);

 private:
  void read(size_t index);

  const SpoolReader& spool_;
  const spool::Kept& kept_;
  std::vector<std::byte>& memory_;
  std::vector<int64_t> starts_;  // of each piece, and then the end; empty without any
  size_t in_memory_ = SIZE_MAX;
};

}  // namespace wg::capture
