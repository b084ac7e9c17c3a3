// Writes a trace event by event, as torch.profiler lays one out: the host is process 5, and the device process 0.
#pragma once

#include <fmt/core.h>

#include <string>

namespace wg {

// Nothing is escaped. `arguments` and `fields` are members of a JSON object.
class TraceText {
 public:
  void add(const std::string& fields) { events_ += (events_.empty() ? "{" : ",\n{") + fields + "}"; }

  void host(const std::string& category, const std::string& name, double start_us, double duration_us,
            const std::string& arguments = "", int thread = 5) {
    add(fmt::format(R"("ph": "X", "cat": "{}", "name": "{}", "pid": 5, "tid": {}, "ts": {}, "dur": {}, "args": {{{}}})",
                    category, name, thread, start_us, duration_us, arguments));
  }
  void kernel(const std::string& name, double start_us, double duration_us, const std::string& arguments = "") {
    add(fmt::format(
        R"("ph": "X", "cat": "kernel", "name": "{}", "pid": 0, "tid": 7, "ts": {}, "dur": {}, "args": {{{}}})", name,
        start_us, duration_us, arguments));
  }
  // A call of 1 µs, and its kernel 100 µs later.
  void launch(const std::string& name, double start_us, int correlation, double duration_us = 1, int thread = 5) {
    const std::string link = fmt::format(R"("correlation": {})", correlation);
    host("cuda_runtime", "cudaLaunchKernel", start_us, 1, link, thread);
    kernel(name, start_us + 100, duration_us, link);
  }

  // `header` is members with a comma after each.
  std::string text(const std::string& header = "") const {
    return "{" + header + "\"traceEvents\": [" + events_ + "]}";
  }

 private:
  std::string events_;
};

}  // namespace wg
