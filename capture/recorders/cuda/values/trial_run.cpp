#include "capture/recorders/cuda/values/trial_run.h"

#include <algorithm>
#include <cstring>

#include "capture/recorders/cuda/values/non_finite.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using nvidia::check;

constexpr const char* kTrying = "running a kernel on copies of its outputs";

// Copies of whole allocations, so that the kernel finds all that it would around its pointers.
class AllocationCopies {
 public:
  explicit AllocationCopies(const std::vector<Slot>& slots) {
    for (const Slot& slot : slots) {
      if (slot.use.writes == Access::No) continue;
      const uint64_t end = slot.pointer + slot.place.size;
      // A kernel may test its pointers' alignment.
      constexpr uint64_t kAlignment = 4096;
      const uint64_t offset = (size_ + kAlignment - 1) / kAlignment * kAlignment + slot.place.start % kAlignment;
      if (parts_.try_emplace(slot.place.start, Part{end, offset}).second) size_ = offset + end - slot.place.start;
    }
  }
  AllocationCopies(const AllocationCopies&) = delete;
  AllocationCopies& operator=(const AllocationCopies&) = delete;
  ~AllocationCopies() {
    if (memory_ != 0) NV(cuMemFree)(memory_);
  }

  // Returns whether they fit. Half of the free memory is left, since another thread may be about to ask for it.
  bool make(CUstream stream) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    check(NV(cuMemGetInfo)(&free_bytes, &total_bytes), kTrying);
    if (size_ > free_bytes / 2 || NV(cuMemAlloc)(&memory_, size_) != CUDA_SUCCESS) return false;
    for (const auto& [start, part] : parts_)
      check(NV(cuMemcpyDtoDAsync)(memory_ + part.offset, start, part.end - start, stream), kTrying);
    return true;
  }

  // An address that lies in none of them stays as it is.
  uint64_t moved(uint64_t address) const {
    const auto next = parts_.upper_bound(address);
    if (next == parts_.begin()) return address;
    const auto& [start, part] = *std::prev(next);
    return address < part.end ? memory_ + part.offset + (address - start) : address;
  }

  bool is_just_past_one(uint64_t address) const {
    return std::ranges::any_of(parts_, [&](const auto& entry) { return entry.second.end == address; });
  }

 private:
  struct Part {
    uint64_t end = 0;
    uint64_t offset = 0;  // in the copy
  };
  std::map<uint64_t, Part> parts_;  // by start
  uint64_t size_ = 0;
  CUdeviceptr memory_ = 0;
};

// Nothing if an argument could be the end of one allocation or the start of the next.
std::optional<std::string> moved_arguments(const TrialRun& trial, const std::vector<Slot>& slots,
                                           const AllocationCopies& copies) {
  std::string arguments = trial.arguments;
  for (size_t at = 0; at + 8 <= arguments.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &arguments[at], sizeof word);
    const bool is_accessed = std::ranges::any_of(slots, [&](const Slot& slot) {
      const spool::CodeUse& use = slot.use;
      return slot.pointer == word && (use.reads == Access::Yes || use.writes != Access::No);
    });
    if (is_accessed || !copies.is_just_past_one(word)) {
      word = copies.moved(word);
    } else if (trial.allocations.find(word)) {
      return std::nullopt;
    } else {
      word = copies.moved(word - 1) + 1;
    }
    std::memcpy(&arguments[at], &word, sizeof word);
  }
  return arguments;
}

void run_kernel(const TrialRun& trial, std::string arguments) {
  const KernelLaunch& launch = trial.launch;
  // The other attributes are hints, or record the program's events.
  std::vector<CUlaunchAttribute> attributes;
  for (const CUlaunchAttribute& attribute : launch.attributes) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION || attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      attributes.push_back(attribute);
  }
  if (launch.is_cooperative) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE});
    attributes.back().value.cooperative = 1;
  }
  const auto narrow = [](int64_t number) { return static_cast<unsigned>(number); };
  const CUlaunchConfig config{narrow(launch.grid.x),
                              narrow(launch.grid.y),
                              narrow(launch.grid.z),
                              narrow(launch.block.x),
                              narrow(launch.block.y),
                              narrow(launch.block.z),
                              narrow(launch.dynamic_shared_bytes),
                              trial.staging.stream(),
                              attributes.data(),
                              narrow(std::ssize(attributes))};
  // Packed arguments may stop short of the last parameter's padding.
  arguments.resize(std::max(arguments.size(), trial.spans.back().offset + trial.spans.back().size));
  std::vector<void*> parameters;
  parameters.reserve(trial.spans.size());
  for (const ParameterSpan& span : trial.spans) parameters.push_back(&arguments[span.offset]);
  check(NV(cuLaunchKernelEx)(&config, launch.function, parameters.data(), nullptr), kTrying);
}

void mark(Staging& staging, const Slot& slot, uint64_t copy) {
  const NonFiniteFinder finder = NonFiniteFinder::of(slot.view.dtype).value();
  staging.read(copy, static_cast<int64_t>(slot.view.bytes()), 0, [&](int64_t offset, std::span<std::byte> part) {
    size_t at = finder.find(part);
    if (at == part.size()) return;
    for (; at < part.size(); at = finder.find(part, at + finder.width())) part[at] ^= std::byte{1};
    staging.write(copy + offset, part);
  });
}

// A range runs on over finite values, up to the next mark that is still there.
std::vector<spool::ByteRange> find_lost_marks(Staging& staging, const Slot& slot, uint64_t copy) {
  const NonFiniteFinder finder = NonFiniteFinder::of(slot.view.dtype).value();
  const size_t width = finder.width();
  std::vector<spool::ByteRange> ranges;
  bool is_range_open = false;
  std::vector<std::byte> original;
  const auto compare = [&](int64_t offset, std::span<std::byte> tried) {
    for (size_t at = finder.find(original); at < original.size(); at = finder.find(original, at + width)) {
      original[at] ^= std::byte{1};
      const bool is_written = std::memcmp(&original[at], &tried[at], width) != 0;
      const int64_t position = offset + static_cast<int64_t>(at);
      if (is_written && !is_range_open) ranges.push_back({position, 0});
      if (is_written) ranges.back().size = position + static_cast<int64_t>(width) - ranges.back().offset;
      is_range_open = is_written;
    }
  };
  staging.read(slot.view.address, static_cast<int64_t>(slot.view.bytes()), 0,
               [&](int64_t offset, std::span<std::byte> part) {
                 if (finder.find(part) == part.size()) return;
                 original.assign(part.begin(), part.end());
                 staging.read(copy + offset, std::ssize(part), 0,
                              [&](int64_t, std::span<std::byte> tried) { compare(offset, tried); });
               });
  return ranges;
}

}  // namespace

void find_rewrites(const TrialRun& trial, std::vector<Slot>& slots, const std::vector<size_t>& marked) {
  AllocationCopies copies(slots);
  if (!copies.make(trial.staging.stream())) return;
  const std::optional<std::string> arguments = moved_arguments(trial, slots, copies);
  if (!arguments) return check(NV(cuStreamSynchronize)(trial.staging.stream()), kTrying);
  for (const size_t index : marked) mark(trial.staging, slots[index], copies.moved(slots[index].view.address));
  run_kernel(trial, *arguments);
  for (const size_t index : marked) {
    Slot& slot = slots[index];
    slot.rewritten = find_lost_marks(trial.staging, slot, copies.moved(slot.view.address));
    slot.knows_rewrites = true;
  }
}

}  // namespace wg::cuda_recorder
