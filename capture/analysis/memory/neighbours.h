// Walks from one pass to others, in order of submission.
#pragma once

#include "capture/analysis/time/timeline.h"

namespace wg::capture {

struct PassSlot {
  TimelinePass pass;
  Binding binding;
};

// The last earlier pass that may write a part of the binding's range, or the next one that may read one. Copies and the
// host's writes are not seen. So that these can be asked at every step, they look at some 16,000 passes at most.
std::optional<PassSlot> last_writer(const Reader& reader, const Timeline& timeline, const PassSlot& from);
std::optional<PassSlot> next_reader(const Reader& reader, const Timeline& timeline, const PassSlot& from);

// The nearest pass of a kernel of the same name, later for a direction of 1 and earlier for -1.
std::optional<TimelinePass> next_of_kernel(const Reader& reader, const Timeline& timeline, const TimelinePass& from,
                                           int direction);

// The duration of each undisturbed pass of the kernels of that one's name.
std::vector<int64_t> kernel_samples_ns(const Reader& reader, const Timeline& timeline, Id kernel);

// The buffers that some passes bind, in order of first use, each with those bindings in order of pass.
struct BoundBuffer {
  Id buffer = 0;
  std::vector<PassSlot> uses;
};
std::vector<BoundBuffer> bound_buffers(const Reader& reader, std::span<const TimelinePass> passes);

}  // namespace wg::capture
