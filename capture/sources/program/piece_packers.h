// Reads and compresses a snapshot's pieces on other threads, ahead of the one that stores them.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "capture/sources/program/spooled_bytes.h"
#include "capture/store/shared_chunks.h"

namespace wg::capture {

class PiecePackers {
 public:
  // `packed` is as ChunkPacker gives it.
  using Store = std::function<void(size_t index, ByteSpan plain, ByteSpan packed)>;

  PiecePackers() = default;
  PiecePackers(const PiecePackers&) = delete;
  PiecePackers& operator=(const PiecePackers&) = delete;
  ~PiecePackers();

  // Calls `store` on this thread for each of these pieces, in order.
  void pack(const SpooledBytes& bytes, std::span<const size_t> indices, const Store& store);

 private:
  // Its memory serves piece after piece.
  struct Slot {
    std::vector<std::byte> plain;
    std::vector<std::byte> packed;
    std::exception_ptr failure;
    bool is_ready = false;
  };
  static constexpr size_t kSlots = 128;

  bool has_work() const { return next_ < std::min(indices_.size(), stored_ + kSlots); }
  void pack_next(std::unique_lock<std::mutex>& lock, ChunkPacker& packer);
  void store_all(std::unique_lock<std::mutex>& lock, const Store& store);
  void work();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_packed_;
  const SpooledBytes* bytes_ = nullptr;
  std::span<const size_t> indices_;
  size_t next_ = 0;  // among the indices, as is the next
  size_t stored_ = 0;
  size_t busy_count_ = 0;
  bool is_ending_ = false;
  std::vector<Slot> slots_ = std::vector<Slot>(kSlots);
  ChunkPacker own_packer_;
  std::vector<std::thread> threads_;
};

}  // namespace wg::capture
