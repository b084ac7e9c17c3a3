#include "capture/sources/import/event_maker.h"

#include <fmt/format.h>

namespace wg::capture {
namespace {

void assign_microseconds(std::string& text, int64_t time_ns) {
  text.clear();
  const char* sign = time_ns < 0 && time_ns > -1000 ? "-" : "";
  fmt::format_to(std::back_inserter(text), "{}{}.{:03}", sign, time_ns / 1000, std::abs(time_ns % 1000));
}

}  // namespace

EventMaker& EventMaker::begin(std::string_view phase, std::string_view name, const Place& place) {
  event_.clear();
  event_.phase = phase;
  assign_text(event_.name, name);
  assign_text(event_.process, place.process);
  assign_text(event_.thread, place.thread);
  return *this;
}

EventMaker& EventMaker::span(std::string_view category, std::string_view name, const Place& place, int64_t start_ns,
                             int64_t end_ns) {
  begin("X", name, place);
  event_.category = category;
  assign_microseconds(event_.start_us, start_ns);
  if (int64_t duration_ns = 0; !__builtin_sub_overflow(end_ns, start_ns, &duration_ns))
    assign_microseconds(event_.duration_us, duration_ns);
  return *this;
}

EventMaker& EventMaker::kernel(std::string_view name, const Place& place, int64_t start_ns, int64_t end_ns,
                               const std::array<int64_t, 3>& grid, const std::array<int64_t, 3>& block) {
  const auto list = [](const std::array<int64_t, 3>& sides) {
    return fmt::format("{},{},{}", sides[0], sides[1], sides[2]);
  };
  return span("kernel", name, place, start_ns, end_ns).with("grid", list(grid)).with("block", list(block));
}

EventMaker& EventMaker::device(std::string_view id) { return begin(TraceEvent::kDevice, {}, {}).with("id", id); }

EventMaker& EventMaker::header() { return begin(TraceEvent::kHeader, {}, {}); }

EventMaker& EventMaker::with(std::string_view name, std::string_view value) {
  if (!value.empty()) assign_text(event_.arguments.emplace_back(name, "").second, value);
  return *this;
}

EventMaker& EventMaker::with(std::string_view name, int64_t value) {
  return with(name, std::string_view(fmt::format_int(value).c_str()));
}

EventMaker& EventMaker::inside(std::string_view range) {
  if (!range.empty()) assign_text(event_.call_stack.emplace_back(), range);
  return *this;
}

void EventMaker::send() { visit_(event_); }

void EventMaker::name_process(const std::string& process, std::string_view name) {
  begin("M", "process_name", {process, {}}).with("name", name).send();
}

void EventMaker::name_thread(const Place& place, std::string_view name) {
  begin("M", "thread_name", place).with("name", name).send();
}

void EventMaker::count_loss(std::string_view kind, int64_t count, std::string_view detail) {
  if (count > 0) begin(TraceEvent::kLoss, detail, {}).with("kind", kind).with("count", count).send();
}

std::string_view without_descriptor_ending(std::string_view kernel) {
  for (const std::string_view ending : {".kd", " [clone .kd]"}) {
    if (kernel.ends_with(ending)) kernel.remove_suffix(ending.size());
  }
  return kernel;
}

int64_t correlation_in_process(int64_t process_number, int64_t correlation) {
  constexpr int kBits = 40;
  const int64_t own = correlation & ((int64_t{1} << kBits) - 1);
  return own == 0 ? 0 : (process_number % (1 << 16) << kBits) + own;
}

}  // namespace wg::capture
