// Takes the calls that the program's threads make, and hands them on from another thread.
//
// Between two launches the program empties the processor's caches, so the maps, strings and shared locks behind this
// would cost it microseconds each time. Here a call is only appended to an array.
#pragma once

#include <array>

#include "capture/recorders/cuda/activities.h"
#include "capture/recorders/frameworks/cache.h"

namespace wg::cuda_recorder {

// For any number of threads.
class CallQueue {
 public:
  // A launch of which nothing is wanted but its time.
  struct Launch {
    uint32_t correlation = 0;
    int64_t number = 0;
    spool::Id scope = 0;
    spool::Id origin = 0;
  };
  // As a spool::Event, with texts that last.
  struct Event {
    const char* kind = nullptr;
    const char* name = nullptr;
    spool::Id lane = 0;
    int64_t start_ns = 0;
    int64_t duration_ns = 0;
    int64_t bytes = 0;
    int64_t correlation = 0;
    spool::Id scope = 0;
    spool::Id origin = 0;
  };

  CallQueue(spool::Writer& spool, Catalog& catalog, Activities& activities)
      : spool_(spool), catalog_(catalog), activities_(activities) {}

  void add(const Launch& launch, const KernelLaunch& stated, const char* symbol);
  void add(const Event& event);
  // Before anything that needs the activities to know every launch so far.
  void hand_on();

 private:
  // What is described of an attribute lies in the start of its value.
  struct Attribute {
    CUlaunchAttributeID id{};
    std::array<uint32_t, 4> value{};
  };
  struct QueuedLaunch {
    Launch launch;
    const Signature* signature = nullptr;
    size_t attribute_count = 0;
  };
  struct Batch {
    std::vector<QueuedLaunch> launches;
    std::vector<Attribute> attributes;
    std::vector<Event> events;
  };

  spool::Writer& spool_;
  Catalog& catalog_;
  Activities& activities_;

  std::mutex adding_;
  Batch added_;
  frameworks::Cache<const Signature*, 4096> signatures_;

  std::mutex handing_on_;
  Batch taken_;
};

}  // namespace wg::cuda_recorder
