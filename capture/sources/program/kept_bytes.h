// Keeps snapshots' bytes within the budget.
#pragma once

#include <array>

#include "capture/sources/program/spooled_bytes.h"
#include "capture/store/shared_chunks.h"
#include "capture/store/writer.h"

namespace wg::capture {

// The spool's pieces become the capture's chunks, so every binding that overlaps in a buffer shares them.
class KeptBytes {
 public:
  KeptBytes(Writer& writer, int64_t budget_bytes) : writer_(writer), budget_bytes_(budget_bytes) {}

  // Whether the pieces that the capture lacks are within the budget. If not, this counts a loss.
  bool admit(SpooledBytes& bytes);
  // Stores a piece unless the capture has it. It is quickest to ask for all of a snapshot's, in order.
  PlacedChunk keep(SpooledBytes& bytes, size_t index);

 private:
  // A piece that the capture lacked, read and compressed. Its memory serves piece after piece.
  struct Prepared {
    std::optional<ChunkHash> hash;
    std::vector<std::byte> plain;
    std::vector<std::byte> packed;
  };
  static constexpr size_t kPreparedPieces = 256;

  void prepare(SpooledBytes& bytes, size_t first);

  Writer& writer_;
  int64_t budget_bytes_;
  int64_t kept_bytes_ = 0;
  std::vector<Prepared> prepared_ = std::vector<Prepared>(kPreparedPieces);  // by index, round and round
  std::array<ChunkPacker, 8> packers_;                                       // one for each thread
};

}  // namespace wg::capture
