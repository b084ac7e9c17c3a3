// Emulates a capture's kernels under all the checks.
#pragma once

#include "capture/analysis/kernels/agreement.h"
#include "capture/analysis/kernels/kernel_findings.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct KernelCheckOptions {
  std::optional<Id> pass;  // This one alone.
  // How many of each pass to run, 0 for all. By default, as many as take a second or two.
  std::optional<uint64_t> workgroups;
  uint64_t step_limit = 20'000'000;  // For each workgroup.
};

struct PassCheck {
  enum class Outcome {
    Checked,
    Partial,     // It was run, but there is a `reason` to doubt that finding nothing means much.
    NotRun,      // It has an instruction that the emulator lacks, or some of its inputs were not kept.
    NoCode,      // It is machine code alone.
    NoSnapshot,  // None of the kernel's passes were chosen for snapshots.
  };

  Id pass = 0;
  Outcome outcome = Outcome::Checked;
  std::string reason;  // A clause, unless it was checked.
  uint64_t workgroups = 0;
  uint64_t emulated_workgroups = 0;
  uint64_t thread_instructions = 0;
  bool has_lines = false;
  Agreement agreement;
  std::vector<std::string> assumptions;
  std::vector<std::string> unexamined;  // What a pass that was run may still hide, such as "the other workgroups".
  std::vector<KernelFinding> findings;

  bool was_run() const { return outcome == Outcome::Checked || outcome == Outcome::Partial; }
};

std::string_view name_of(PassCheck::Outcome outcome);

// `on_workgroup` may throw to stop it.
PassCheck check_pass(const Reader& reader, Id pass, const KernelCheckOptions& options,
                     const std::function<void()>& on_workgroup);

struct KernelChecks {
  std::vector<PassCheck> passes;  // In order.
  int64_t left_out_passes = 0;    // Of the kernels that were checked, with other arguments or inputs.
};

// A NaN or an infinity is found only in a pass of which `faults` say nothing.
KernelChecks check_kernels(const Reader& reader, const std::vector<Fault>& faults, const KernelCheckOptions& options,
                           const Progress& progress);

}  // namespace wg::capture
