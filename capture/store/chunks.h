// A value's bytes, cut into chunks that are stored once each and compressed where that pays. Private to the store.
#pragma once

#include <future>

#include "capture/store/database.h"
#include "capture/store/records.h"

struct ZSTD_CCtx_s;

namespace wg::capture {

// XXH3-128, as 16 bytes.
std::string hash_of(ByteSpan bytes);

// Hashes and compresses chunks on other threads, while this one stores those that are ready.
class ChunkWriter {
 public:
  ChunkWriter();

  // `offset` is a multiple of the chunk size, and so is the length unless these are the value's last bytes.
  void add(Database& database, Id value, int64_t offset, ByteSpan bytes, bool is_last);
  // Stores the chunks that are waiting. A value is marked as having bytes with its last.
  void flush(Database& database);

 private:
  // Its memory serves chunk after chunk, since fresh pages cost more than a copy.
  struct Slot {
    Id value = 0;
    int64_t position = 0;
    bool is_last = false;
    std::vector<std::byte> plain;
    std::vector<std::byte> packed;
    std::shared_ptr<ZSTD_CCtx_s> context;
    std::string hash;
    std::future<size_t> packed_size;  // 0 if it is stored plain
  };
  static void store(Database& database, Slot& slot);

  std::vector<Slot> slots_;
  size_t oldest_ = 0;
};

// `out` has the chunk's plain size. Throws unless the bytes match their hash.
void read_chunk(const Database& database, Id value, int64_t position, std::span<std::byte> out);

}  // namespace wg::capture
