#include "engine/gpu/cuda/activity.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "engine/base/error.h"
#include "engine/gpu/cuda/library.h"

namespace wg::cuda {
namespace {

constexpr int kConcurrentKernel = 10;  // CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
constexpr uint32_t kForcedFlush = 1;
constexpr size_t kBufferWords = size_t{1} << 17;

// How every version of CUpti_ActivityKernel since the fourth begins.
struct KernelRecord {
  int32_t kind;
  uint32_t configuration[3];
  int64_t start_ns;
  int64_t end_ns;
};

class Cupti {
 public:
  // Never destroyed, since CUPTI may hand a buffer back while the process exits.
  static Cupti& get() {
    static auto* const cupti = new Cupti;
    return *cupti;
  }

  std::vector<Interval> trace(const std::function<void()>& work) {
    check(enable_(kConcurrentKernel));
    const std::unique_ptr<Cupti, void (*)(Cupti*)> enabled(this,
                                                           [](Cupti* self) { self->disable_(kConcurrentKernel); });
    work();
    check(flush_(kForcedFlush));
    const std::lock_guard lock(mutex_);
    return std::exchange(kernels_, {});
  }

 private:
  using Request = void (*)(uint8_t**, size_t*, size_t*);
  using Complete = void (*)(Handle, uint32_t, uint8_t*, size_t, size_t);

  Cupti() {
    int (*register_callbacks)(Request, Complete) = library_["cuptiActivityRegisterCallbacks"];
    check(register_callbacks(on_request, on_complete));
    check(enable_(kConcurrentKernel));
    check(disable_(kConcurrentKernel));
  }

  void check(int result) const {
    if (result == 0) return;
    const char* text = "unknown error";
    result_string_(result, &text);
    throw system_failure("CUPTI failed with {}", text);
  }

  static void on_request(uint8_t** buffer, size_t* size, size_t* most_records) {
    *buffer = reinterpret_cast<uint8_t*>(new uint64_t[kBufferWords]);
    *size = kBufferWords * sizeof(uint64_t);
    *most_records = 0;
  }

  static void on_complete(Handle /*context*/, uint32_t /*stream*/, uint8_t* buffer, size_t /*size*/,
                          size_t valid_size) {
    const std::unique_ptr<uint64_t[]> owner(reinterpret_cast<uint64_t*>(buffer));
    Cupti& self = get();
    const std::lock_guard lock(self.mutex_);
    for (KernelRecord* record = nullptr; self.next_record_(buffer, valid_size, &record) == 0;) {
      // A kernel that could not be timed has zeros.
      if (record->kind == kConcurrentKernel && record->start_ns != 0)
        self.kernels_.push_back({record->start_ns, record->end_ns - record->start_ns});
    }
  }

  Library library_ = Library::from_toolkit("cupti", "profiling library");
  int (*enable_)(int) = library_["cuptiActivityEnable"];
  int (*disable_)(int) = library_["cuptiActivityDisable"];
  int (*flush_)(uint32_t) = library_["cuptiActivityFlushAll"];
  int (*next_record_)(uint8_t*, size_t, KernelRecord**) = library_["cuptiActivityGetNextRecord"];
  int (*result_string_)(int, const char**) = library_["cuptiGetResultString"];
  std::mutex mutex_;
  std::vector<Interval> kernels_;
};

}  // namespace

void require_activity_records() { Cupti::get(); }

std::vector<Interval> trace_kernels(const std::function<void()>& work) {
  std::vector<Interval> kernels = Cupti::get().trace(work);
  std::ranges::sort(kernels, {}, &Interval::start_ns);
  const int64_t origin_ns = kernels.empty() ? 0 : kernels.front().start_ns;
  for (Interval& kernel : kernels) kernel.start_ns -= origin_ns;
  return kernels;
}

}  // namespace wg::cuda
