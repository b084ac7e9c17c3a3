#include "capture/recorders/cuda/values/jobs.h"

#include <algorithm>
#include <span>

namespace wg::cuda_recorder {
namespace {

// Whether floats hold its elements exactly, and its rows are made of aligned vectors.
bool suits_quick_way(const Layout& layout) {
  const Element element = layout.element;
  if (element == Element::F64 || (element >= Element::I64 && element < Element::U8)) return false;
  const uint32_t width = width_of(element);
  uint64_t bits = layout.address | (layout.axis_count > 1 ? layout.sizes[0] * width : 0);
  for (uint32_t axis = 1; axis < layout.axis_count; ++axis) bits |= layout.strides[axis] * width;
  return layout.strides[0] == 1 && bits % kVectorBytes == 0;
}

void plan_reading(Job& job) {
  // The kernel counts quick vectors in 32 bits, and steps a little past the last.
  constexpr uint64_t kMostQuickVectors = UINT32_MAX - UINT16_MAX;
  const Layout& layout = job.layout;
  const uint32_t width = width_of(layout.element);
  const uint64_t bytes = layout.count * width;
  job.vector_count = (bytes + kVectorBytes - 1) / kVectorBytes;
  job.vector_elements = kVectorBytes / width;
  if (!suits_quick_way(layout)) return;
  job.quick_count = static_cast<uint32_t>(std::min(bytes / kVectorBytes, kMostQuickVectors));
  job.last_bytes = job.quick_count < kMostQuickVectors ? bytes % kVectorBytes : 0;
  uint64_t elements = 1;
  for (uint32_t axis = 0; axis + 1 < layout.axis_count; ++axis) {
    elements *= layout.sizes[axis];
    const uint64_t period = elements / job.vector_elements;
    const uint64_t gap_bytes = (layout.strides[axis + 1] - layout.sizes[axis] * layout.strides[axis]) * width;
    job.gaps[axis] = period > 1 ? Gap{UINT64_MAX / period + 1, gap_bytes} : Gap();
    if (period == 1) job.vector_step += gap_bytes;
  }
}

}  // namespace

void plan_jobs(Measurements& given, uint32_t count, uint64_t most_blocks) {
  // A block's end takes as long as reading many kilobytes.
  constexpr uint64_t kLeastVectors = 1024;
  const std::span jobs(given.jobs, count);
  uint64_t all_vectors = 0;
  for (Job& job : jobs) {
    plan_reading(job);
    all_vectors += job.vector_count;
  }
  // All blocks run at once, and each takes whole rows of its threads.
  const uint64_t shares = std::clamp<uint64_t>(most_blocks, count + 1, kMostBlocks) - count;
  given.block_vectors = std::max(kLeastVectors, (all_vectors / shares / kBlockThreads + 1) * kBlockThreads);
  for (Job& job : jobs) {
    job.first_block = static_cast<uint16_t>(given.block_count);
    job.block_count = static_cast<uint16_t>((job.vector_count + given.block_vectors - 1) / given.block_vectors);
    std::fill_n(&given.block_jobs[job.first_block], job.block_count, static_cast<uint8_t>(&job - given.jobs));
    given.block_count += job.block_count;
  }
}

}  // namespace wg::cuda_recorder
