#include "capture/sources/program/spooled_bytes.h"

#include <xxhash.h>

#include <array>

namespace wg::capture {
namespace {

uint64_t mix(uint64_t key, uint64_t more) { return XXH3_64bits_withSeed(&more, sizeof more, key); }

bool is_shape_of(const Shape& shape, int64_t count) {
  // The most that a capture can hold.
  constexpr size_t kMostRank = 64;
  if (shape.empty() || shape.size() > kMostRank) return false;
  for (const int64_t extent : shape) {
    if (extent <= 0 || count % extent != 0) return false;
    count /= extent;
  }
  return count == 1;
}

int64_t size_of(const spool::Kept& kept) {
  int64_t size = 0;
  for (const spool::Kept::Piece& piece : kept.pieces) size += piece.size;
  return size;
}

int64_t size_of(const spool::SlotValues& slot) {
  return std::max({size_of(slot.before), size_of(slot.after), slot.before_summary.size, slot.after_summary.size});
}

std::optional<TensorView> view_of(const spool::SlotValues& slot, DType dtype) {
  if (slot.strides.empty() || slot.strides.size() != slot.shape.size()) return std::nullopt;
  const Certainty extent = slot.is_extent_inferred ? Certainty::Inferred : Certainty::Stated;
  return TensorView{dtype, slot.shape, slot.strides, slot.type_source,
                    slot.is_extent_guess ? Certainty::Guessed : extent};
}

}  // namespace

SlotLayout::SlotLayout(const spool::SlotValues& slot) {
  const int64_t size = size_of(slot);
  const std::optional<DType> stated = parse_dtype(slot.dtype);
  const bool is_plain = stated && bits_of(*stated) >= 8 && slot.members.empty();
  value.dtype = is_plain ? *stated : (size % 4 == 0 ? DType::U32 : DType::U8);
  const int64_t count = size / size_in_bytes(value.dtype, 1);
  value.shape = is_shape_of(slot.shape, count) ? slot.shape : Shape{count};
  if (is_plain) view = view_of(slot, *stated);
  if (view && view->span() == count) value.shape = view->stored_shape();
  value.is_guess = !is_plain || slot.type_source == spool::TypeSource::Guessed;
  floats = is_plain ? FloatLayout(*stated) : FloatLayout(slot.members);
  is_typed = stated || !slot.members.empty();

  std::string text(name_of(value.dtype));
  spool::encode(text, slot.members);
  key = XXH3_64bits(text.data(), text.size());
  value_key =
      XXH3_64bits_withSeed(value.shape.data(), value.shape.size() * sizeof(int64_t), mix(key, value.is_guess ? 1 : 0));
}

uint64_t SlotLayout::key_of(const spool::SlotValues& slot) {
  thread_local std::string text;
  text = slot.dtype;
  spool::encode(text, std::array{size_of(slot), static_cast<int64_t>(slot.type_source), int64_t{slot.is_extent_guess},
                                 int64_t{slot.is_extent_inferred}});
  spool::encode(text, slot.shape);
  spool::encode(text, slot.strides);
  spool::encode(text, slot.members);
  return XXH3_64bits(text.data(), text.size());
}

SpooledBytes::SpooledBytes(const SpoolReader& spool, const spool::Kept& kept, int64_t size,
                           std::vector<std::byte>& memory)
    : spool_(spool), kept_(kept), memory_(memory) {
  if (!kept.pieces.empty()) starts_.push_back(0);
  for (const spool::Kept::Piece& piece : kept.pieces) {
    if (starts_.back() < size) starts_.push_back(std::min(starts_.back() + piece.size, size));
  }
}

uint64_t SpooledBytes::block_key(size_t index) const {
  const int64_t end = block_offset(index + 1);
  uint64_t key = mix(starts_[index], end);
  for (size_t i = index; starts_[i] < end; ++i) key = mix(key, spooled(i).hash_low);
  return key;
}

uint64_t SpooledBytes::key() const {
  uint64_t key = starts_.empty() ? 0 : starts_.back();
  for (size_t i = 0; i < piece_count(); ++i) key = mix(key, spooled(i).hash_low);
  return key;
}

void SpooledBytes::read(size_t index) {
  if (in_memory_ == index) return;
  const int64_t start = starts_[index];
  const int64_t end = block_offset(index + 1);
  if (std::ssize(memory_) < end - start) memory_.resize(end - start);
  for (size_t i = index; starts_[i] < end; ++i)
    spool_.read({spooled(i).position, std::min(starts_[i + 1], end) - starts_[i]}, &memory_[starts_[i] - start]);
  in_memory_ = index;
}

ByteSpan SpooledBytes::piece(size_t index) {
  read(index);
  return ByteSpan(memory_).first(piece_size(index));
}

ByteSpan SpooledBytes::block(size_t index) {
  read(index);
  return ByteSpan(memory_).subspan(block_offset(index) - starts_[index], block_offset(index + 1) - block_offset(index));
}

}  // namespace wg::capture
