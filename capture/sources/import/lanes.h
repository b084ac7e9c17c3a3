// A trace's threads and streams, and the processes and devices that they belong to.
#pragma once

#include <array>
#include <map>

#include "capture/sources/import/span_kinds.h"
#include "capture/store/writer.h"

namespace wg::capture {

// A lane's number is that of its queue in the capture.
class Lanes {
 public:
  struct Lane {
    std::string process;
    std::string thread;
    bool has_frames = false;    // Python's frames lie apart, or they would push the operators too deep to be seen.
    int64_t thread_number = 0;  // Shared by the two lanes of a thread.
    int64_t process_number = 0;
    bool is_device = false;
    bool has_calls = false;
    bool has_other_spans = false;  // Than kernels, events and a device's notes.
    std::string device;            // As its kernels name it.
    std::string owner;             // The process that launches on a device's lane, where the trace says.
  };

  // Takes an event that names or describes the trace, a device, a process or a thread.
  void describe(const TraceEvent& event);
  int64_t number_of(const std::string& process, const std::string& thread, bool has_frames = false);
  // The number of the span's lane, which learns from it.
  int64_t add_span(const TraceEvent& span, const SpanKind& kind);
  // For a trace in which no kernel was recognised: takes lanes for a device's by their names. Returns whether any is.
  bool find_devices_by_name();

  const Lane& operator[](int64_t number) const { return lanes_[number]; }
  size_t thread_count() const { return thread_numbers_.size(); }
  size_t held_bytes() const { return held_bytes_; }

  // The processes, devices and queues, and the limits of the first device in use.
  void write(Writer& writer, const std::string& api) const;

 private:
  using Thread = std::pair<std::string, std::string>;
  using Ids = std::map<std::string, Id>;

  Ids write_processes(Writer& writer) const;
  Id owner_of_devices(const Ids& processes) const;
  std::map<Thread, Id> write_devices(Writer& writer, const Ids& processes, Id owner, const std::string& api) const;
  const TraceEvent* properties_of(const std::string& device) const;
  std::string queue_name(const Lane& lane, bool names_process) const;

  std::vector<Lane> lanes_;
  std::map<std::tuple<std::string, std::string, bool>, int64_t> lane_numbers_;
  std::array<int64_t, 4> recent_lanes_{};
  std::map<Thread, int64_t> thread_numbers_;
  std::map<std::string, int64_t> process_numbers_;
  std::map<Thread, std::string> thread_names_;
  std::map<std::string, std::string> process_names_;
  std::map<std::string, std::string> process_labels_;
  std::map<std::string, TraceEvent> device_properties_;  // By id.
  std::string host_;
  std::optional<int64_t> rank_;
  int64_t world_size_ = 0;
  size_t held_bytes_ = 0;
};

// Roughly what a copy of it takes in memory.
size_t bytes_of(const TraceEvent& event);

}  // namespace wg::capture
