// What is noted of a launch or a copy while its tensors wait to be measured.
#pragma once

#include <atomic>

#include "capture/recorders/cuda/allocations.h"
#include "capture/recorders/cuda/values/kernel_code.h"
#include "capture/recorders/cuda/values/kernels.h"
#include "capture/recorders/frameworks/torch_tensors.h"

namespace wg::cuda_recorder {

using frameworks::Tensor;
using spool::Access;
using spool::TypeSource;

inline constexpr const char* kPastBudget = "past the --budget";

// What came back of a measurement.
struct Reading {
  spool::Summary summary;
  spool::Kept kept;
  const char* failure = "its statistics never came back from the device";  // null once they have
};

// One measurement of a tensor. All passes that read the tensor before it is next written share it.
struct Probe {
  static constexpr int64_t kOutsideGraph = -1;

  Layout layout;
  uint64_t bytes = 0;  // from its first element to its last
  std::string_view dtype;
  bool is_of_fill = false;
  bool keeps_bytes = false;
  const char* why_no_bytes = nullptr;  // though they are asked for
  uint64_t kept_before = 0;            // how many bytes all earlier probes keep

  const void* batch = nullptr;  // that it waits in
  std::atomic<bool> is_sent = false;
  uint64_t serial = 0;                  // from the first of its flight
  uint64_t byte_offset = 0;             // from the start of its flight's bytes
  int64_t input_place = kOutsideGraph;  // A graph's input is measured before each replay, by another probe.
  bool is_in_graph = false;

  Reading reading;  // outside a graph; only the drain writes it
  std::atomic<bool> is_read = false;

  uint64_t end() const { return layout.address + bytes; }
};
using ProbePtr = std::shared_ptr<Probe>;

// An allocator's block, or else an allocation of the driver.
struct Region {
  uint64_t id = 0;  // counts up as they are allocated
  uint64_t start = 0;
  uint64_t end = 0;
  bool is_block = false;
  bool is_volatile = false;  // The host or another process may write it at any time.
  bool is_fresh = false;     // Nothing has written it yet.
  bool is_pool = false;      // Kernels have been given addresses in the middle of it.
};

// A tensor that a kernel may read or write.
struct Slot {
  capture::Location location;
  uint64_t pointer = 0;      // as the kernel gets it, which may lie inside the tensor
  Allocations::Place place;  // of the pointer
  Region region;
  spool::CodeUse use;

  Tensor view;  // its whole region, while `is_unknown`
  TypeSource type_source = TypeSource::Guessed;
  TypeSource extent_source = TypeSource::Guessed;
  // What it holds by the code, whichever type of integers a framework gives it.
  struct Floats {
    std::string_view dtype;  // empty for none
    bool is_sure = false;
    bool is_encoded = false;  // in a format of the kernel's own
  } floats;
  bool is_unknown = false;      // until its operator has returned its outputs
  bool is_provisional = false;  // It had to be measured before that.
  bool is_scratch = false;
  bool is_shared = false;
  const char* unread = nullptr;  // why it is not measured, or not all of it
  bool is_skipped = false;

  ProbePtr before;
  ProbePtr after;
  uint64_t shadow = 0;  // where the device has a copy of what it held before, for a rescue
  bool knows_rewrites = false;
  std::vector<spool::ByteRange> rewritten;

  bool is_written() const { return use.writes != Access::No; }
  bool is_measured() const { return !is_scratch && !is_skipped && !is_unknown; }
  int64_t buffer_offset() const { return place.offset + static_cast<int64_t>(view.address - pointer); }
};

// Bytes that the device copies to the host only if a pass may have made a fault.
struct RescuedPart {
  size_t slot = 0;
  bool is_after = false;
  Copy copy;
};
struct RescueJob {
  uint64_t serial = 0;  // as a probe's
  uint64_t size = 0;
  uint64_t first_watched = 0;  // the serials of the pass's outputs
  uint64_t watched_count = 0;
  std::vector<RescuedPart> parts;
};

// A pass, or a transfer where there is no kernel. A transfer's one slot is what it writes.
struct Step {
  int64_t number = 0;  // of the pass, or of the last one before the transfer; in a graph, from 0 for the first
  std::shared_ptr<KernelCodeFacts> kernel;
  spool::Transfer transfer;
  std::vector<Slot> slots;

  spool::Extent grid;
  KernelShape shape;
  std::string arguments;
  std::vector<spool::Property> attributes;
  std::string unseen;
  bool is_unseen_loaded = false;  // All that is unseen are stores through addresses that it loads.
  bool can_run_twice = false;     // It neither prints nor may wait for another kernel or the host.

  std::shared_ptr<const frameworks::OperatorCall> call;  // whose end it waits for
  bool repeats_last = false;                             // the same kernel as the step before, in the same call
  bool lacks_outputs = false;                            // It may write outputs of the call that are in no slot yet.
  bool is_urgent = false;                                // It is not left waiting in its batch.
  std::vector<RescueJob> rescues;
  mutable spool::Id launch = 0;  // once the drain has described it
};

// The measurements that go to the device together, or those of a whole graph, and the steps that they complete.
struct Schedule {
  std::vector<ProbePtr> probes;
  std::vector<Step> steps;
  uint64_t serial_count = 0;
  uint64_t byte_count = 0;

  void add(const ProbePtr& probe);
};

// Nothing for a tensor with too many axes that cannot be merged. Broadcast axes are left out.
std::optional<Layout> layout_of(const Tensor& view);
bool is_same_layout(const Layout& first, const Layout& second);
// As many elements as fit.
Tensor flat_tensor(uint64_t address, uint64_t bytes, std::string_view dtype);
// The first offset from `least` on that suits a Copy from the address.
inline uint64_t aligned_like(uint64_t least, uint64_t address) { return (least + 15) / 16 * 16 + address % 16; }
inline bool is_float(std::string_view dtype) { return dtype.starts_with('f') || dtype == "bf16"; }

}  // namespace wg::cuda_recorder
