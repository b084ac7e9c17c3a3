// The buffers that CUPTI fills with records. It asks for one in the middle of a launch, so they are kept ready.
#pragma once

#include <cupti_activity.h>

#include <cstdint>
#include <functional>
#include <list>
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

  // Of the buffers that CUPTI still has, the records that have not been read, until `take` refuses one.
  void read_lent(const std::function<bool(const CUpti_Activity&)>& take);
  // Of one that it has delivered, those that were not read before.
  void read_rest(std::span<uint8_t> records, const std::function<void(const CUpti_Activity&)>& take);

 private:
  struct Lent {
    uint8_t* buffer = nullptr;
    CUpti_Activity* last_read = nullptr;
  };

  std::mutex reading_;
  std::mutex mutex_;
  std::vector<uint8_t*> spare_;
  std::list<Lent> lent_;  // One is removed only under both locks.
};

}  // namespace wg::cuda_recorder
