// Notes the job's own numbers for the iterations in which a process's passes begin, and in which each later part does.
#pragma once

#include <map>

#include "capture/sources/program/recording.h"

namespace wg::capture {

// Where the first iteration is cut short, a report may not count it as the recorder does. So the second is noted too.
class IterationMarks {
 public:
  explicit IterationMarks(Recording& recording) : recording_(recording) {}

  void take(const spool::IterationStart& start);
  // Before the first pass of each part but the first.
  void begin_part();
  // In order of number.
  void take_pass(Id process, int64_t number, Id pass);

 private:
  void write();

  Recording& recording_;
  Id process_ = 0;
  int64_t last_number_ = 0;
  std::map<int64_t, int64_t> starts_;  // The iterations, by the numbers of their first passes.
  std::map<int64_t, Id> passes_;       // The part's first ones, by number, until it has its marks.
  bool has_marks_ = false;
};

}  // namespace wg::capture
