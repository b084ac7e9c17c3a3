// Keeps snapshots' bytes within the budget.
#pragma once

#include "capture/sources/program/piece_packers.h"
#include "capture/store/writer.h"

namespace wg::capture {

// The spool's pieces become the capture's chunks, so every binding that overlaps in a buffer shares them.
class KeptBytes {
 public:
  KeptBytes(Writer& writer, int64_t budget_bytes) : writer_(writer), budget_bytes_(budget_bytes) {}

  // Whether the pieces that the capture lacks are within the budget. If not, this counts a loss.
  bool admit(SpooledBytes& bytes);
  // Stores the pieces that the capture lacks, and returns the chunks of all.
  std::vector<PlacedChunk> keep(SpooledBytes& bytes);

 private:
  Writer& writer_;
  int64_t budget_bytes_;
  int64_t kept_bytes_ = 0;
  PiecePackers packers_;
};

}  // namespace wg::capture
