// The buffers that CUPTI fills with records. It asks for one in the middle of a launch, so they are kept ready.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

namespace wg::cuda_recorder {

// For any number of threads.
class RecordBuffers {
 public:
  // All zeros. Empty if there is no memory.
  std::span<uint8_t> take();
  void give_back(uint8_t* buffer);

 private:
  std::mutex mutex_;
  std::vector<uint8_t*> spare_;
};

}  // namespace wg::cuda_recorder
