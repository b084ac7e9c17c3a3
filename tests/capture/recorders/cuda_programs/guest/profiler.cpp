// Built as libtorch_cpu.so: it uses CUPTI as torch.profiler does, with a clock of its own.
#include <cupti.h>

#include <array>
#include <chrono>

namespace {

uint64_t ticks() { return 3 * std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

alignas(8) std::array<uint8_t, 1 << 22> buffer;
uint64_t started = 0;
int kernel_count = 0;

void lend(uint8_t** start, size_t* size, size_t* /*most_records*/) {
  *start = buffer.data();
  *size = buffer.size();
}

void take_back(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* start, size_t /*size*/, size_t valid_size) {
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(start, valid_size, &record) == CUPTI_SUCCESS;) {
    const auto& kernel = *reinterpret_cast<CUpti_ActivityKernel9*>(record);
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel.start > started && kernel.end < ticks())
      ++kernel_count;
  }
}

}  // namespace

// Returns how many kernels it saw the work run.
extern "C" int profile(void (*work)()) {
  CUpti_SubscriberHandle subscriber = nullptr;
  if (cuptiSubscribe(&subscriber, nullptr, nullptr) != CUPTI_SUCCESS) return -1;
  cuptiActivityRegisterTimestampCallback(ticks);
  cuptiActivityRegisterCallbacks(lend, take_back);
  cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  kernel_count = 0;
  started = ticks();
  work();
  cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  return kernel_count;
}
