// States another format's records as the events of a torch.profiler trace, so that all formats are linked and written
// alike.
#pragma once

#include "capture/sources/import/trace_reader.h"

namespace wg::capture {

// The first four calls begin an event, with() gives it arguments, and send() hands it on. Texts may be any bytes.
class EventMaker {
 public:
  struct Place {
    std::string process;
    std::string thread;
  };

  explicit EventMaker(const TraceVisitor& visit) : visit_(visit) {}

  EventMaker& span(std::string_view category, std::string_view name, const Place& place, int64_t start_ns,
                   int64_t end_ns);
  // A kernel, with the threads of a block and the blocks of the grid. Sizes of 0 are unknown.
  EventMaker& kernel(std::string_view name, const Place& place, int64_t start_ns, int64_t end_ns,
                     const std::array<int64_t, 3>& grid, const std::array<int64_t, 3>& block);
  EventMaker& device(std::string_view id);
  EventMaker& header();

  // An empty text adds nothing.
  EventMaker& with(std::string_view name, std::string_view value);
  EventMaker& with(std::string_view name, int64_t value);
  // The range around a kernel.
  EventMaker& inside(std::string_view range);
  void send();

  void name_process(const std::string& process, std::string_view name);
  void name_thread(const Place& place, std::string_view name);
  void count_loss(std::string_view kind, int64_t count, std::string_view detail);

 private:
  EventMaker& begin(std::string_view phase, std::string_view name, const Place& place);

  const TraceVisitor& visit_;
  TraceEvent event_;
};

// AMD names a kernel after its descriptor, whose symbol ends in ".kd".
std::string_view without_descriptor_ending(std::string_view kernel);

// Each process numbers its calls for itself. The first process keeps its numbers, and 0 stays 0.
int64_t correlation_in_process(int64_t process_number, int64_t correlation);

}  // namespace wg::capture
