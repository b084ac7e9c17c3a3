// Where on the host each kernel came from, by the several ids with which traces link the two.
#pragma once

#include <set>

#include "capture/sources/import/staging.h"

namespace wg::capture {

struct Origin {
  CallTree::Node scope = 0;
  CallTree::Node stack = 0;
  std::string inputs;       // Of the innermost operator, packed.
  int64_t correlation = 0;  // Of the call.
  // A span that only this link shows to be a call, and that so has no event yet. Its name is empty otherwise.
  Event call;
};

class Origins {
 public:
  enum class Link : int64_t { Correlation, ExternalId, Flow, Sequence };

  explicit Origins(Staging& staging);

  // An id of 0 links nothing.
  void add(Link link, int64_t id, int64_t lane, int64_t time_ns, const Origin& origin);
  // An id may be used again, so this is the last one up to that time. Clocks can disagree, so otherwise the first.
  std::optional<Origin> find(Link link, int64_t id, int64_t time_ns);
  // Each process counts for itself, and a kernel does not say which one launched it. Returns how many ids go.
  int64_t forget_ids_of_several_processes();

  Origin of_kernel(const StagedKernel& kernel);

  static Link link_of_flow(int64_t flow) { return flow < kFirstFlow ? Link::Correlation : Link::Flow; }

 private:
  Staging& staging_;
  Statement latest_;
  Statement earliest_;
  std::set<int64_t> processes_;
};

}  // namespace wg::capture
