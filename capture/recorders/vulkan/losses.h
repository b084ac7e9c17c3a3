// Everything that the layer can fail to record, in the user's words, and a tally of it.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace wg::layer {

struct Gap {
  const char* kind;
  const char* detail;
};

inline constexpr Gap kDraws{"draws", "Draw commands ran, but are not recorded."};
inline constexpr Gap kRays{"commands", "Ray tracing commands ran, but are not recorded."};
inline constexpr Gap kOtherWork{"commands", "Video, device-generated or CUDA commands ran, but are not recorded."};
inline constexpr Gap kUnreadCommands{"command buffers", "Protected command buffers ran, but are not recorded."};
inline constexpr Gap kRefused{"submits", "The driver refused a submit, so its passes did not run."};
inline constexpr Gap kUntimed{"times", "The queue or the driver gave no timestamps for these passes or copies."};
inline constexpr Gap kUnreadGrid{"grids", "The grid of an indirect dispatch could not be read, and is shown as 0."};

inline constexpr Gap kUnknownKernel{"bindings",
                                    "Passes ran a shader object or a pipeline without readable SPIR-V, so only "
                                    "their times are known."};
inline constexpr Gap kDescriptorBuffers{"bindings",
                                        "Passes were bound through descriptor buffers, which are not read."};
inline constexpr Gap kUnknownResource{
    "bindings", "A descriptor that the kernel uses held no buffer or image that the layer knows."};
inline constexpr Gap kLongArray{"bindings", "Descriptor arrays were cut to their first 256 elements."};
inline constexpr Gap kHiddenPointers{"bindings",
                                     "Passes followed device addresses that are not in their push constants, so "
                                     "those buffers are not listed."};

inline constexpr Gap kNoRoom{"snapshots",
                             "Bindings did not fit in the layer's staging memory. Choose fewer passes with --only or "
                             "--passes."};
inline constexpr Gap kCut{"snapshots", "Bindings were cut to their first 256 MiB, or to 512 MiB for one pass."};
inline constexpr Gap kUncopyable{"snapshots",
                                 "Bindings could not be copied: external or multisampled, in a compressed or depth "
                                 "format, or free to change after their command buffer was recorded."};
inline constexpr Gap kUnforeseen{"snapshots",
                                 "Chosen passes were recorded before their number or queue label could be known. "
                                 "Widen --passes, or give --only a kernel's name."};

class Losses {
 public:
  void add(const Gap& gap, int64_t count = 1) {
    for (auto& [known, total] : counts_) {
      if (known != &gap) continue;
      total += count;
      return;
    }
    counts_.emplace_back(&gap, count);
  }

  void add(const Losses& other) {
    for (const auto& [gap, count] : other.counts_) add(*gap, count);
  }

  const auto& counts() const { return counts_; }

 private:
  std::vector<std::pair<const Gap*, int64_t>> counts_;
};

}  // namespace wg::layer
