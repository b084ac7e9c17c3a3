#include "capture/recorders/cuda/record_buffers.h"

#include <cstdlib>
#include <cstring>

namespace wg::cuda_recorder {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;
constexpr size_t kMostSpare = 8;

}  // namespace

std::span<uint8_t> RecordBuffers::take() {
  const std::scoped_lock lock(mutex_);
  auto* buffer = spare_.empty() ? static_cast<uint8_t*>(std::calloc(kBufferBytes, 1)) : spare_.back();
  if (!spare_.empty()) spare_.pop_back();
  return {buffer, buffer == nullptr ? 0 : kBufferBytes};
}

void RecordBuffers::give_back(uint8_t* buffer) {
  if (buffer == nullptr) return;
  std::memset(buffer, 0, kBufferBytes);
  const std::scoped_lock lock(mutex_);
  spare_.size() < kMostSpare ? spare_.push_back(buffer) : std::free(buffer);
}

}  // namespace wg::cuda_recorder
