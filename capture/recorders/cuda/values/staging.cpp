#include "capture/recorders/cuda/values/staging.h"

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using nvidia::check;

constexpr int64_t kPartBytes = int64_t{16} << 20;
constexpr const char* kCopying = "copying a buffer";

}  // namespace

Staging::Staging(CUcontext context) {
  check(NV(cuStreamCreate)(&stream_, CU_STREAM_NON_BLOCKING), kCopying);
  check(NV(cuptiGetStreamIdEx)(context, stream_, 0, &stream_id_), kCopying);
}

void Staging::read(uint64_t address, int64_t size, int64_t origin, const Visit& visit) {
  if (memory_ == nullptr) check(NV(cuMemAllocHost)(&memory_, kPartBytes), kCopying);
  for (int64_t offset = 0; offset < size;) {
    const int64_t part = std::min(size - offset, kPartBytes - (origin + offset) % kPartBytes);
    check(NV(cuMemcpyDtoHAsync)(memory_, address + offset, part, stream_), kCopying);
    check(NV(cuStreamSynchronize)(stream_), kCopying);
    visit(offset, {static_cast<std::byte*>(memory_), static_cast<size_t>(part)});
    offset += part;
  }
}

void Staging::write(uint64_t address, std::span<const std::byte> part) {
  check(NV(cuMemcpyHtoDAsync)(address, part.data(), part.size(), stream_), kCopying);
  check(NV(cuStreamSynchronize)(stream_), kCopying);
}

}  // namespace wg::cuda_recorder
