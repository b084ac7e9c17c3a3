// Follows what NCCL tells its profiler, and ties each collective to the launch that runs it.
#pragma once

#include <deque>

#include "capture/recorders/cuda/activities.h"
#include "capture/recorders/cuda/nccl/communicator.h"
#include "capture/recorders/frameworks/origins.h"
#include "capture/recorders/spool/gate.h"

namespace wg::cuda_recorder {

// For any number of threads. It must never be destroyed.
class Collectives {
 public:
  Collectives(spool::Writer& spool, const spool::Gate& gate, frameworks::Origins& origins, Activities& activities);

  // Null in a process that is not recorded.
  static Collectives* of_this_process();

  // From NCCL. A communicator lasts for good, since graphs may outlive it. One of an unknown size is made only once.
  NcclCommunicator& communicator(uint64_t hash, int size, int rank);
  // Where a communicator is told of only after its first launch.
  void expect_launches() { is_in_use_ = true; }
  // From version 5 of its interface: each call of this thread's group, the end of that, and each kernel's launch.
  static void take_call(NcclCommunicator& communicator, const NcclCall& call);
  void end_calls();
  static void begin_launch(NcclCommunicator& communicator);
  // From any version: the work of one kernel, usually on the thread that has just launched it.
  static void take_task(NcclCommunicator& communicator, const NcclCall& call);
  void end_tasks(bool were_calls_told);

  // From the driver, as a call begins. The second returns what the graph's node is to keep, or null.
  void take_launch(uint32_t correlation, const char* symbol);
  std::shared_ptr<const Exchange> take_captured_launch(const char* symbol);
  // Replays are counted whether or not they are recorded.
  void take_replay(uint32_t correlation, const std::vector<GraphNode>& nodes, bool is_recorded);

 private:
  // Returns its id.
  int64_t send(spool::Collective call, spool::Id origin);

  spool::Writer& spool_;
  const spool::Gate& gate_;
  frameworks::Origins& origins_;
  Activities& activities_;
  std::atomic<bool> is_in_use_ = false;
  std::atomic<int64_t> collective_count_ = 0;
  std::mutex mutex_;  // also for the communicators
  std::deque<NcclCommunicator> communicators_;
  std::map<std::pair<uint64_t, int>, NcclCommunicator*> unsized_;
  int64_t communicator_count_ = 0;
};

}  // namespace wg::cuda_recorder
