// Merges one process's records into the recording.
#pragma once

#include "capture/sources/program/collective_calls.h"
#include "capture/sources/program/host_calls.h"
#include "capture/sources/program/in_flight.h"
#include "capture/sources/program/iteration_marks.h"
#include "capture/sources/program/labels.h"
#include "capture/sources/program/last_seconds.h"
#include "capture/sources/program/memory_events.h"
#include "capture/sources/program/origins.h"
#include "capture/sources/program/part_filter.h"
#include "capture/sources/program/stall_counts.h"

namespace wg::capture {

class Merger {
 public:
  // `ordinal` counts the processes from 0.
  Merger(Recording& recording, const std::string& spool_path, int64_t ordinal);
  // Of the records that have not expired by now. `recent` must outlive it.
  Merger(Recording& recording, LastSeconds& recent, int64_t ordinal);

  // Takes a bounded number of the records that are waiting. Returns whether there were any.
  bool advance();
  // Takes all that waited for the end of the process.
  void drain();
  // Writes what was held back, and the passes that never finished. Returns whether the process's records are whole.
  bool finish(Halt::Cause cause);
  bool had_passes_in_flight() const { return had_passes_in_flight_; }
  const PartFilter& filter() const { return filter_; }

 private:
  struct KnownKernel {
    Id id = 0;
    std::string name;
    std::vector<spool::Parameter> parameters;
    Extent workgroup;
    Id group = 0;  // Of its passes under no label, once it has one.
  };
  struct KnownLaunch {
    spool::Id kernel = 0;
    Extent grid;
    Id arguments = 0;
    Id bindings = 0;
    int64_t slot_count = 0;
  };

  void take_any(const spool::Record& record);
  void take(const spool::Device& device) {
    devices_[0] = devices_[device.id] = recording_.add_device(process(), device);
  }
  void take(const spool::Lane& lane);
  void take(const spool::Buffer& buffer);
  void take(const spool::Code& code) { code_[code.id] = code; }
  void take(const spool::Kernel& kernel);
  void take(const spool::Launch& launch);
  void take(const spool::Scope& scope) { labels_.describe(scope); }
  void take(const spool::OriginScope& scope) { origins_.describe(scope); }
  void take(const spool::CallStack& stack) { origins_.describe(stack); }
  void take(const spool::Origin& origin) { origins_.describe(origin); }
  void take(const spool::Pass& pass);
  void take(const spool::Submitted& submitted) { in_flight_.take(submitted); }
  void take(const spool::Function& function) { functions_[function.kernel.id] = function.kernel; }
  void take(const spool::GraphOutline& graph) { in_flight_.take(graph); }
  void take(const spool::Launched& launched) { in_flight_.take(launched); }
  void take(const spool::Withdrawn& withdrawn);
  void take(const spool::Ran& ran) { in_flight_.take(ran); }
  void take(const spool::Reached& reached) { in_flight_.take(reached); }
  void take(const spool::Operation& operation) { in_flight_.take(operation); }
  void take(const spool::OperationEnded& ended) { in_flight_.take(ended); }
  void take(const spool::Looked& looked);
  void take(const spool::Failed& failed);
  void take(const spool::Event& event);
  void take(const spool::Values& values);
  void take(const spool::Transfer& transfer);
  void take(const spool::Placement& placement);
  void take(const spool::Variables& variables) { variables_[variables.number] = variables.values; }
  void take(const spool::Counted& counted) { counted_[counted.number] = counted.counters; }
  void take(const spool::Stalls& stalls) { stalls_.add(stalls); }
  void take(const spool::MemoryEvents& events) { memory_.take(events); }
  void take(const spool::MemoryRefusal& refusal) { memory_.take(refusal); }
  void take(const spool::Communicator& communicator) {
    collectives_.take(communicator, process(), spool_.identity().rank);
  }
  void take(const spool::Collective& collective);
  void take(const spool::CollectiveLaunch& launch) { collectives_.take(launch); }
  void take(const spool::Loss& loss);
  void take(const spool::Notice& notice) { recording_.writer.add_notice(notice.text); }
  void take(const spool::Part& part);
  void take(const spool::IterationCount& counted) { recording_.parts.take(counted); }
  void take(const spool::IterationStart& start) { iterations_.take(start); }
  // These are the filter's.
  void take(const spool::Hold& /*hold*/) {}
  void take(const spool::Surplus& /*surplus*/) {}
  void take(const spool::Release& /*release*/) {}

  Id process();
  void add_pause_before(const spool::Pass& pass, int64_t queue);
  std::vector<Binding> bindings_of(const spool::Launch& launch);
  Id launch_of(const KnownLaunch& known, Id label_group);
  const InspectedLaunch& inspected(spool::Id launch);
  void write_transfers_before(int64_t number);
  Id write(const spool::Pass& pass, KnownLaunch known);
  void write_in_turn(const spool::Pass& pass);
  void write_next_early();
  void note_malformed();

  // The driver and CUPTI count a kernel's registers and local memory differently, so those are left out.
  static std::string likeness_of(const spool::Kernel& kernel);
  KnownLaunch known_launch(const InFlight::Missing& missing);
  void add_operation_to_halt(Halt& halt, const InFlight::Missing& missing);
  Halt begin_halt(Halt::Cause cause);
  void add_to_halt(Halt& halt, const InFlight::Missing& missing, Id pass);
  void write_live_halt();
  Id write_missing(const InFlight::Missing& missing);
  void write_last_passes(Halt::Cause cause);
  // Correlations of different processes must not meet.
  int64_t correlation_of(int64_t own) const { return own == 0 ? 0 : ordinal_ << 40 | own; }

  Recording& recording_;
  PartFilter filter_;
  const SpoolReader& spool_ = filter_.spool();
  std::optional<LastSeconds::Earlier> earlier_;
  int64_t ordinal_;
  Id process_ = 0;
  std::unordered_map<spool::Id, Id> devices_;      // Under 0 is the last that the process opened.
  std::unordered_map<spool::Id, int64_t> queues_;  // By lane.
  IdTable<Id> buffers_;
  std::unordered_map<spool::Id, spool::Code> code_;
  std::unordered_map<spool::Id, KnownKernel> kernels_;
  IdTable<KnownLaunch> launches_;
  Labels labels_{recording_};
  LaunchOrigins origins_{recording_};
  HostCalls calls_{recording_};
  CollectiveCalls collectives_{recording_.writer};
  ProcessMemory memory_{recording_, labels_, origins_, devices_, buffers_};

  IterationMarks iterations_{recording_};
  std::map<int64_t, int64_t> part_starts_ns_;  // by their first numbers, until those are written
  std::optional<int64_t> latest_end_ns_;       // of the passes
  StallCounts stalls_;
  bool has_stopped_early_ = false;

  InFlight in_flight_;
  std::unordered_map<spool::Id, spool::Kernel> functions_;
  std::unordered_map<std::string, spool::Id> like_kernels_;  // One that is made of a function has an id below 0.
  std::optional<Halt::Failure> failure_;
  struct LiveHalt {
    int64_t version = 0;  // Of what is in flight.
    int64_t seen_ns = 0;
  };
  std::optional<LiveHalt> live_halt_;
  bool had_passes_in_flight_ = false;

  // Passes are written in the order of their numbers, so that a user can tell --passes from an earlier capture.
  int64_t next_number_ = 1;
  std::map<int64_t, spool::Pass> early_;  // A withdrawn one has no lane.
  std::map<int64_t, spool::Id> value_launches_;
  std::map<int64_t, PassFacts> values_;  // by number, as is the next
  std::map<int64_t, std::vector<spool::Counted::Counter>> counted_;
  std::map<int64_t, std::vector<spool::Variables::Value>> variables_;
  std::multimap<int64_t, Transfer> transfers_;  // by the number of the pass before
  struct PlacedMemory {
    Id first_buffer = 0;
    bool is_mapped = false;
  };
  std::unordered_map<int64_t, PlacedMemory> placed_;  // by the recorder's key
  Id last_pass_ = 0;
  std::unordered_map<spool::Id, InspectedLaunch> inspected_;  // the recent ones
};

}  // namespace wg::capture
