#include "capture/sources/program/piece_packers.h"

#include <algorithm>
#include <utility>

namespace wg::capture {

PiecePackers::~PiecePackers() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void PiecePackers::pack_next(std::unique_lock<std::mutex>& lock, ChunkPacker& packer) {
  const size_t index = indices_[next_];
  Slot& slot = slots_[next_++ % kSlots];
  ++busy_count_;
  lock.unlock();
  try {
    slot.plain.resize(bytes_->piece_size(index));
    bytes_->read_piece(index, slot.plain.data());
    const ByteSpan packed = packer.pack(slot.plain);
    slot.packed.assign(packed.data(), packed.data() + packed.size());
  } catch (const std::exception&) {
    slot.failure = std::current_exception();
  }
  lock.lock();
  slot.is_ready = true;
  --busy_count_;
}

void PiecePackers::work() {
  ChunkPacker packer;
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_ending_ || has_work(); });
    if (is_ending_) return;
    pack_next(lock, packer);
    has_packed_.notify_one();
  }
}

void PiecePackers::store_all(std::unique_lock<std::mutex>& lock, const Store& store) {
  while (stored_ < indices_.size()) {
    Slot& slot = slots_[stored_ % kSlots];
    if (!slot.is_ready) {
      // With enough others, it would only be late for the piece that it waits for.
      constexpr size_t kEnoughThreads = 4;
      const bool is_next_taken = next_ > stored_ && threads_.size() >= kEnoughThreads;
      has_work() && !is_next_taken ? pack_next(lock, own_packer_) : has_packed_.wait(lock);
      continue;
    }
    if (slot.failure) std::rethrow_exception(slot.failure);
    lock.unlock();
    store(indices_[stored_], slot.plain, slot.packed);
    lock.lock();
    slot.is_ready = false;
    // Waking a thread takes as long as storing a piece.
    if (++stored_ % (kSlots / 4) == 0) has_work_.notify_all();
  }
}

void PiecePackers::pack(const SpooledBytes& bytes, std::span<const size_t> indices, const Store& store) {
  constexpr size_t kMostThreads = 12;
  constexpr size_t kPiecesToThread = 2;
  const size_t wanted = std::min(indices.size() / kPiecesToThread,
                                 std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostThreads + 1) - 1);
  while (threads_.size() < wanted) threads_.emplace_back(&PiecePackers::work, this);
  std::unique_lock lock(mutex_);
  bytes_ = &bytes;
  indices_ = indices;
  next_ = stored_ = 0;
  if (wanted > 0) has_work_.notify_all();
  try {
    store_all(lock, store);
  } catch (...) {
    if (!lock) lock.lock();
    indices_ = {};
    has_packed_.wait(lock, [&] { return busy_count_ == 0; });
    slots_.assign(kSlots, {});
    throw;
  }
  indices_ = {};
}

}  // namespace wg::capture
