// A thread that takes results out of the devices' rings as they arrive, and reports the steps that they complete.
// It never calls CUDA.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>
#include <unordered_set>

#include "capture/recorders/cuda/values/device.h"
#include "capture/recorders/cuda/values/reports.h"

namespace wg::cuda_recorder {

// A schedule on its way through a device.
struct Flight {
  std::shared_ptr<Device> device;
  std::shared_ptr<Schedule> schedule;
  int64_t first_number = 0;      // of a graph's replay
  std::vector<ProbePtr> inputs;  // of a graph's replay

  bool keeps_bytes = true;  // A replay past the budget does not.

  // Set when it is added.
  uint64_t first_serial = 0;  // 0 if the rings had no room, and nothing is to be launched
  uint64_t first_byte = 0;    // among all that the ring has ever held
  std::atomic<bool> has_failed = false;

  Origin origin() const;
};

// For any number of threads.
class Drain {
 public:
  Drain(const spool::Request& request, spool::Writer& spool, Reports& reports)
      : request_(request), spool_(spool), reports_(reports) {}

  // Takes room in the device's rings. It waits only if they are full, when the host is very far ahead of the device or
  // keeps bytes faster than they can be stored.
  void add(const std::shared_ptr<Flight>& flight);
  // Until all that was added has been reported, or the device has sent nothing for that long. Returns which.
  bool wait(std::chrono::milliseconds patience);
  // Reports what has not come back as missing, and ends the thread.
  void finish();

  bool is_past_budget() const { return kept_bytes_ > request_.budget_bytes; }

 private:
  struct Rings {
    uint64_t next_serial = 1;
    uint64_t first_serial_in_use = 1;
    uint64_t next_byte = 0;
    uint64_t first_byte_in_use = 0;
  };

  template <typename Condition>
  bool wait_for(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds patience, const Condition& condition);
  void run();
  void take(const Flight& flight);
  std::optional<Totals> await_result(const Flight& flight, uint64_t serial);
  Reading read(const Flight& flight, const Probe& probe);
  spool::Kept keep(std::span<const std::byte> bytes, uint64_t address);
  spool::Kept keep_unless_known(std::span<const std::byte> bytes, const Probe& probe, const spool::Summary& summary);
  void add_rescued(const Flight& flight, const Step& step, spool::Values& values);

  const spool::Request& request_;
  spool::Writer& spool_;
  Reports& reports_;
  std::mutex mutex_;
  std::condition_variable has_advanced_;
  std::condition_variable is_wanted_;
  std::deque<std::shared_ptr<Flight>> flights_;
  std::map<const Device*, Rings> rings_;
  std::thread thread_;
  std::atomic<bool> is_ending_ = false;
  std::atomic<int> waiter_count_ = 0;
  std::atomic<uint64_t> result_count_ = 0;

  std::atomic<int64_t> kept_bytes_ = 0;  // of pieces that differ
  std::unordered_set<uint64_t> kept_hashes_;
  std::map<std::array<uint64_t, 3>, spool::Kept> known_bytes_;  // by address, size and the device's hash
  std::vector<Reading> replay_readings_;
};

}  // namespace wg::cuda_recorder
