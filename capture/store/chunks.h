// A value's bytes, cut into chunks that are stored once each and compressed where that pays. Private to the store.
#pragma once

#include <future>

#include "capture/store/database.h"
#include "capture/store/shared_chunks.h"

namespace wg::capture {

// XXH3-128, as 16 bytes.
std::string hash_of(ByteSpan bytes);

// Hashes and compresses chunks on other threads, while this one stores those that are ready.
class ChunkWriter {
 public:
  ChunkWriter();

  // One chunk, of at most Reader::kChunkSize, at that offset in the value.
  void add(Database& database, Id value, int64_t offset, ByteSpan plain, bool is_last);
  // Stores the chunks that are waiting. A value is marked as having bytes with its last.
  void flush(Database& database);

 private:
  // Its memory serves chunk after chunk, since fresh pages cost more than a copy.
  struct Slot {
    Id value = 0;
    int64_t position = 0;
    bool is_last = false;
    std::vector<std::byte> plain;
    ChunkPacker packer;
    ChunkHash hash;
    std::future<ByteSpan> packed;
  };
  static void store(Database& database, Slot& slot);

  std::vector<Slot> slots_;
  size_t oldest_ = 0;
};

// Fills `out` from that offset in a value of that size. Throws unless the chunks match their hashes.
void read_chunks(const Database& database, Id value, int64_t size, int64_t offset, std::span<std::byte> out);

}  // namespace wg::capture
