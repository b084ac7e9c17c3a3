// What a command buffer holds between one vkBeginCommandBuffer and the next: a list that is walked at each submit.
#pragma once

#include <set>

#include "capture/recorders/vulkan/launch.h"
#include "capture/recorders/vulkan/statistics/footprint.h"
#include "capture/recorders/vulkan/statistics/summariser.h"
#include "capture/recorders/vulkan/timestamps.h"
#include "capture/recorders/vulkan/turns.h"

namespace wg::layer {

struct Queue;
struct Recording;

// It is kept small, since a command buffer can hold a million.
struct Item {
  enum class Kind : uint8_t { Pass, Transfer, OpenLabel, CloseLabel, Secondary };
  static constexpr uint32_t kNone = UINT32_MAX;

  Kind kind;
  bool is_expected = true;     // If not, it was not foreseen to run in the recorded part, and nothing was added for it.
  uint32_t timestamp = kNone;  // taken at its end; the one before that is its start
  uint32_t detail = kNone;     // its place in the recording's list for its kind
  uint32_t origin = 0;         // of a pass
  std::shared_ptr<Launch> launch;
};

// Where the bytes of a range went, and the statistics that the device took of them. It may have either, or both.
struct Copy {
  std::optional<Place> before;
  std::optional<Place> after;
  const Gap* gap = nullptr;  // why they are missing or short
  std::optional<Place> summary_before;
  std::optional<Place> summary_after;
};

// Of a whole buffer that has a device address.
struct ReachableCopy {
  std::shared_ptr<Resource> buffer;
  Copy copy;
};

// What few passes need.
struct PassDetail {
  std::optional<Place> grid;
  std::optional<ComputeState> late_state;  // to read its descriptors again at the submit
  bool has_snapshots = false;
  bool has_copies = false;
  std::vector<Copy> copies;              // by slot
  std::vector<ReachableCopy> reachable;  // for a kernel that loads addresses, in the order of theirs
};

// Bytes of a buffer that a copy or a fill writes.
struct Move {
  std::shared_ptr<Resource> to;
  int64_t to_offset = 0;
  int64_t size = 0;
  std::shared_ptr<Resource> from;  // null for the host's bytes
  int64_t from_offset = 0;
};

struct Transfer {
  const char* kind;
  const char* name;
  int64_t bytes;
  std::vector<Move> moves;  // only while snapshots are asked for
};

struct Secondary {
  std::shared_ptr<Recording> recording;
  std::shared_ptr<Staging> results;  // its own, or a clone of them; null if there was no room
};

struct Recording {
  Recording(Session& owner, QueryPool* queries, StagingPool& pool, VkCommandBufferUsageFlags usage)
      : session(owner),
        is_simultaneous((usage & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0),
        runs_once((usage & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT) != 0),
        timestamps(queries),
        staging(std::make_shared<Staging>(pool)) {}
  ~Recording() { stop_waiting(); }

  // Its passes no longer count among those that were recorded and not submitted.
  void stop_waiting() { session.waiting_passes -= waiting_passes.exchange(0); }

  Session& session;
  const bool is_simultaneous;
  const bool runs_once;
  Timestamps timestamps;
  std::shared_ptr<Staging> staging;
  std::optional<Summariser::Sets> sets;  // where statistics are asked for
  std::optional<Footprint> footprint;    // likewise

  std::vector<Item> items;
  std::vector<PassDetail> details;
  std::vector<Transfer> transfers;
  std::vector<Secondary> secondaries;
  std::string labels;  // each ends with a zero
  // The buffers and memory that its copies read, and that the program is free to destroy.
  std::set<Lifetime::Hold> holds;

  // These include its secondaries.
  int64_t passes = 0;
  bool has_snapshots = false;
  Losses losses;

  std::atomic<int64_t> waiting_passes = 0;
  std::atomic<int64_t> submit_count = 0;

  // Where it last ran. The collector guards them.
  Queue* last_queue = nullptr;
  int64_t last_serial = 0;
  LastTurn last_turn;  // Turns guards it
};

}  // namespace wg::layer
