#include "app/cli/plan_flags.h"

#include "app/cli/flag_table.h"
#include "engine/base/error.h"
#include "engine/gpu/tuner.h"

namespace wg::cli {

void PlanFlags::add_to(Command& command) {
  const FlagTable table(command, capture::run_flags());
  command.flag("--no-fuse", no_fuse_, "*", table["--no-fuse"].help + "; with =GLOB, only the nodes that match");
  table.bind("--precision", precision_);
  table.bind("--keep-fp32", keep_fp32_);
  table.bind("--weights", weights_);
  table.bind("--block", block_);
  table.bind("--tune", tune_);
  table.bind("--tune-seconds", tune_seconds_);
}

TuneOptions PlanFlags::tuning(TuneOptions::Mode by_default) const {
  using Mode = TuneOptions::Mode;
  constexpr int64_t kMostSeconds = 86'400;
  TuneOptions options{by_default, default_tuning_budget()};
  if (tune_seconds_) {
    if (tune_ == "off") throw bad_input("--tune-seconds has no use with --tune off");
    if (*tune_seconds_ < 1 || *tune_seconds_ > kMostSeconds)
      throw bad_input("--tune-seconds takes 1 to {}, not {}", kMostSeconds, *tune_seconds_);
    options = {Mode::On, std::chrono::seconds(*tune_seconds_)};
  }
  if (!tune_.empty()) options.mode = tune_ == "off" ? Mode::Off : (tune_ == "on" ? Mode::On : Mode::Again);
  return options;
}

PlanOptions PlanFlags::options() const {
  const DType activations = precision_ == "fp16" ? DType::F16 : (precision_ == "bf16" ? DType::BF16 : DType::F32);
  PlanOptions options{
      .no_fuse = no_fuse_, .activations = activations, .keep_fp32 = keep_fp32_, .allows_tf32 = precision_ == "tf32"};
  if (block_ && (weights_.empty() || weights_ == "fp16" || weights_ == "bf16"))
    throw bad_input("--block needs --weights fp8, fp4, int8 or int4");
  if (block_ && (*block_ < 1 || *block_ > INT32_MAX))
    throw bad_input("--block takes 1 to {}, not {}", INT32_MAX, *block_);
  if (!weights_.empty())
    options.weights = WeightFormat{parse_weight_dtype(weights_), block_.value_or(WeightFormat{}.block)};
  return options;
}

}  // namespace wg::cli
