// The flags that shape a plan, which `run` and `conformance` share.
#pragma once

#include "app/cli/command.h"
#include "engine/gpu/tuning.h"
#include "engine/plan/plan.h"

namespace wg::cli {

class PlanFlags {
 public:
  void add_to(Command& command);
  PlanOptions options() const;
  TuneOptions tuning(TuneOptions::Mode by_default) const;

 private:
  std::vector<std::string> no_fuse_;
  std::vector<std::string> keep_fp32_;
  std::string precision_ = "fp32";
  std::string weights_;
  std::optional<int64_t> block_;
  std::string tune_;
  std::optional<int64_t> tune_seconds_;
};

}  // namespace wg::cli
