// Keeps snapshots' bytes within the budget.
#pragma once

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
  // Stores a piece unless the capture has it.
  PlacedChunk keep(SpooledBytes& bytes, size_t index);

 private:
  Writer& writer_;
  int64_t budget_bytes_;
  int64_t kept_bytes_ = 0;
  ChunkPacker packer_;
};

}  // namespace wg::capture
