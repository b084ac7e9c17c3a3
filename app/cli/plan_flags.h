// The flags that shape a plan, which `run` and `conformance` share.
#pragma once

#include "app/cli/command.h"
#include "engine/plan/plan.h"

namespace wg::cli {

class PlanFlags {
 public:
  void add_to(Command& command);
  PlanOptions options() const;

 private:
  bool no_fuse_ = false;
  std::string precision_ = "fp32";
  std::string weights_;
  std::optional<int64_t> block_;
};

}  // namespace wg::cli
