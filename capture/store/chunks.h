// A value's bytes, cut into chunks that are stored once each and compressed where that pays. Private to the store.
#pragma once

#include "capture/store/database.h"
#include "capture/store/records.h"

struct ZSTD_CCtx_s;

namespace wg::capture {

// Hashes and compresses each batch of bytes on other threads, while this one stores the batch before it.
class ChunkWriter {
 public:
  // `offset` is a multiple of the chunk size, and so is the length unless these are the value's last bytes.
  void add(Database& database, Id value, int64_t offset, ByteSpan bytes, bool is_last);
  // Stores the batch that is waiting. A value is marked as having bytes with its last.
  void flush(Database& database);

 private:
  struct Chunk {
    std::string hash;
    bool compressed = false;
    ByteSpan content;
  };
  struct Batch {
    Id value = 0;
    int64_t first_position = 0;
    bool is_last = false;
    std::vector<Chunk> chunks;
    std::vector<std::byte> room;  // Kept between batches, since fresh pages cost more than the copy.
  };

  std::vector<std::shared_ptr<ZSTD_CCtx_s>> contexts_;  // One for each thread.
  Batch ready_;
  Batch spare_;
};

// `out` has the chunk's plain size. Throws unless the bytes match their hash.
void read_chunk(const Database& database, Id value, int64_t position, std::span<std::byte> out);

}  // namespace wg::capture
