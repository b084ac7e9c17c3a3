// Compares what the emulator wrote with what the device left.
#pragma once

#include "capture/analysis/kernels/captured_launch.h"
#include "engine/emulator/observer.h"

namespace wg::capture {

struct Agreement {
  // From the best to the worst, but for the first.
  enum class Verdict { NotCompared, Identical, WithinRounding, Differs };

  Verdict verdict = Verdict::NotCompared;
  int64_t elements = 0;  // That were compared.
  double error = 0;      // The largest relative L2 error of a slot's floats.
  std::string detail;    // A clause on the worst difference, where they differ.
};

std::string_view name_of(Agreement::Verdict verdict);

// Notes which bytes of the slots are written, and as what.
class WriteLog : public emulator::Observer {
 public:
  // What a byte was last written by. A store of floats is kStore plus their Type.
  enum Mark : uint8_t { kUnwritten, kAtomic, kStore };

  explicit WriteLog(const CapturedLaunch& captured) : captured_(captured), marks_(captured.slots.size()) {}

  void access(emulator::Subgroup& subgroup, const emulator::Access& access) override;
  // From the slot's start to its last written byte. `slot` is its place among the slots.
  std::span<const uint8_t> marks(size_t slot) const { return marks_[slot]; }
  // The type of the element at an offset: that of its store if it was of floats, else the snapshot's.
  DType type_at(size_t slot, uint64_t offset) const;

 private:
  const CapturedLaunch& captured_;
  std::vector<std::vector<uint8_t>> marks_;
};

// Only what was written is compared, and sums by atomics only if `is_whole` says that every workgroup has run. Then
// what the device changed and the emulator did not is a difference too.
Agreement compare_outputs(const Reader& reader, CapturedLaunch& captured, const WriteLog& log, bool is_whole);

// The largest relative L2 error between two runs of one launch in the emulator, over what the first one wrote.
double distance_between(CapturedLaunch& first, const WriteLog& log, CapturedLaunch& second);

std::optional<DType> float_dtype(emulator::Type type);

}  // namespace wg::capture
