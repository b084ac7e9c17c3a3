// Opens another profiler's trace, by having `warpglass import` make a capture of it.
#pragma once

#include "views/setup/child.h"

namespace wg {

class TraceImport {
 public:
  struct Events {
    std::function<void(const QString& text)> progress;
    // Either may be empty: a trace that is cut short gives both.
    std::function<void(const QString& capture_path, const QString& problem)> finished;
  };

  TraceImport(const QString& program, QString captures_folder) : child_(program), folder_(std::move(captures_folder)) {}

  // A trace that is unchanged since its last import has its capture already.
  void start(const QString& trace_path, const Events& events);
  void stop() { child_.stop(); }
  bool running() const { return child_.running(); }

 private:
  Child child_;
  QString folder_;
};

}  // namespace wg
