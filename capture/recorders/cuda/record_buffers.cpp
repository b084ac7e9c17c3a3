#include "capture/recorders/cuda/record_buffers.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;
constexpr size_t kMostSpare = 8;

}  // namespace

std::span<uint8_t> RecordBuffers::take() {
  const std::scoped_lock lock(mutex_);
  auto* buffer = spare_.empty() ? static_cast<uint8_t*>(std::calloc(kBufferBytes, 1)) : spare_.back();
  if (!spare_.empty()) spare_.pop_back();
  if (buffer != nullptr) lent_.push_back({buffer});
  return {buffer, buffer == nullptr ? 0 : kBufferBytes};
}

void RecordBuffers::give_back(uint8_t* buffer) {
  if (buffer == nullptr) return;
  std::memset(buffer, 0, kBufferBytes);
  const std::scoped_lock lock(mutex_);
  spare_.size() < kMostSpare ? spare_.push_back(buffer) : std::free(buffer);
}

void RecordBuffers::read_lent(const std::function<bool(const CUpti_Activity&)>& take) {
  const std::scoped_lock reading(reading_);
  std::vector<Lent*> all;
  {
    const std::scoped_lock lock(mutex_);
    for (Lent& lent : lent_) all.push_back(&lent);
  }
  for (Lent* lent : all) {
    for (CUpti_Activity* record = lent->last_read;
         NV(cuptiActivityGetNextRecord)(lent->buffer, kBufferBytes, &record) == CUPTI_SUCCESS && take(*record);)
      lent->last_read = record;
  }
}

void RecordBuffers::read_rest(std::span<uint8_t> records, const std::function<void(const CUpti_Activity&)>& take) {
  const std::scoped_lock reading(reading_);
  CUpti_Activity* record = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    const auto lent = std::ranges::find(lent_, records.data(), &Lent::buffer);
    if (lent == lent_.end()) return;
    record = lent->last_read;
    lent_.erase(lent);
  }
  while (NV(cuptiActivityGetNextRecord)(records.data(), records.size(), &record) == CUPTI_SUCCESS) take(*record);
}

}  // namespace wg::cuda_recorder
