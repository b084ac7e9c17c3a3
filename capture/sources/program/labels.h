// Turns the labels that were open around a process's passes into scopes, and into spans of time on each queue.
#pragma once

#include <map>

#include "capture/recorders/spool/records.h"
#include "capture/sources/program/id_table.h"
#include "capture/sources/program/recording.h"

namespace wg::capture {

class Labels {
 public:
  // The innermost label around a pass, or zeros.
  struct Innermost {
    Id scope = 0;
    Id group = 0;
  };

  explicit Labels(Recording& recording) : recording_(recording) {}

  void describe(const spool::Scope& scope);
  // For each pass in order. The work follows the labels that open and close here, however deep they lie.
  Innermost enter(int64_t queue, const spool::Pass& pass);
  // The scope of an opening, for what is no pass. 0 for none.
  Id scope_of(spool::Id id);
  void close_all();

 private:
  struct Opening {
    spool::Id parent = 0;
    size_t depth = 0;
    const std::string* name = nullptr;
    Id scope = 0;  // Once it has been asked for.
  };
  struct OpenLabel {
    spool::Id opening = 0;
    Innermost ids;
    Label label;
  };

  void close_from(std::vector<OpenLabel>& open, size_t depth);

  Recording& recording_;
  IdTable<Opening> openings_;
  std::set<std::string> names_;
  std::map<int64_t, std::vector<OpenLabel>> open_;  // By queue, and then by depth.
};

}  // namespace wg::capture
