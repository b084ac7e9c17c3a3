// Everything that the layer can fail to record, in the user's words, and a tally of it.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace wg::layer {

struct Gap {
  const char* kind;
  const char* detail;
  const char* clause = nullptr;  // why a pass or a binding was not examined, to go into a sentence of `check`
};

inline constexpr Gap kDraws{"draws", "Draw commands ran, but are not recorded."};
inline constexpr Gap kConditions{
    "conditions", "Conditional rendering was used, so passes that the device skipped are listed as if they had run."};
inline constexpr Gap kUncounted{"commands", "The driver has more kinds of command than the layer can count."};
inline constexpr Gap kUnreadCommands{"command buffers", "Protected command buffers ran, but are not recorded."};
inline constexpr Gap kRefused{"submits", "The driver refused a submit, so its passes did not run."};
inline constexpr Gap kUntimed{"times", "The queue or the driver gave no timestamps for these passes or copies."};
inline constexpr Gap kRecordedEarly{"times",
                                    "These passes or copies were put into their command buffer long before the chosen "
                                    "part began, so they have no times or values. Begin the part earlier.",
                                    "its command buffer was recorded long before the chosen part"};
inline constexpr Gap kUnreadGrid{"grids", "The grid of an indirect dispatch could not be read, and is shown as 0."};
inline constexpr Gap kOverlapped{"times",
                                 "A command buffer may have run on two queues at once, so these passes or copies have "
                                 "no times or values.",
                                 "its command buffer may have run on two queues at once"};

inline constexpr Gap kUnknownKernel{"bindings",
                                    "Passes ran a kernel that was made without SPIR-V, so only their times are known.",
                                    "its SPIR-V is not known"};
inline constexpr Gap kHeaps{"bindings", "Passes were bound through descriptor heaps, which are not read.",
                            "it was bound through descriptor heaps"};
inline constexpr Gap kUnmappedDescriptors{
    "bindings",
    "Passes were bound through descriptor buffers that the program had not mapped, "
    "so the layer could not read them.",
    "its descriptor buffer was not mapped"};
inline constexpr Gap kUnknownResource{"bindings",
                                      "A descriptor that the kernel uses held no buffer or image that the layer knows.",
                                      "a descriptor held no buffer or image that the layer knows"};
inline constexpr Gap kLongArray{"bindings", "Descriptor arrays were cut to their first 256 elements.",
                                "it writes to an array of more than 256 descriptors"};
inline constexpr Gap kLoadedAddresses{"bindings",
                                      "Passes followed device addresses that lie in buffers. What those lead to is "
                                      "listed only for passes with snapshots.",
                                      "it writes through an address that could not be read from its buffers"};
inline constexpr Gap kManyAddresses{"bindings", "Only the first 256 addresses in a pass's buffers were followed.",
                                    "its buffers hold more addresses than are followed"};

inline constexpr Gap kNoRoom{"snapshots",
                             "Bindings did not fit in the layer's staging memory. Choose fewer passes with --only or "
                             "--passes.",
                             "it did not fit in the layer's staging memory"};
inline constexpr Gap kCut{"snapshots", "Bindings were cut to their first 256 MiB, or to 512 MiB for one pass.",
                          "it lies past the 256 MiB that are read of a binding, or the 512 MiB of a pass"};
inline constexpr Gap kUncopyable{"snapshots",
                                 "Bindings could not be copied: external, sparse or multisampled, in a compressed or "
                                 "depth format, or an image that need not be valid.",
                                 "it is a kind of buffer or image that cannot be copied"};
inline constexpr Gap kBoundLate{"snapshots", "Bindings were bound after their command buffer was recorded.",
                                "it was bound after its command buffer was recorded"};
inline constexpr Gap kUnforeseen{"snapshots",
                                 "Chosen passes were recorded before their number or queue label could be known. "
                                 "Widen --passes, or give --only a kernel's name.",
                                 "it was recorded before its number or queue label could be known"};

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
