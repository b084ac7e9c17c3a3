// The emulator's part of `warpglass check`: the line that made the first fault, and with --kernels its own findings.
#pragma once

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/kernels/kernel_checks.h"
#include "capture/analysis/values/fault_list.h"

namespace wg::cli {

struct KernelFlags {
  bool is_on = false;
  std::optional<int64_t> pass;
  std::optional<int64_t> workgroups;
  std::optional<int64_t> step_limit;
};

void add_kernel_flags(Command& command, KernelFlags& flags);

class KernelReport {
 public:
  // With --kernels, it adds its findings to `found` in order of pass, and what it could not check to the shortfall.
  // The faults that the methods take are those of `found`, which must not change afterwards.
  KernelReport(const capture::Reader& reader, capture::FaultList& found, const KernelFlags& flags,
               const Progress& progress);

  // The fault's JSON with "line", "other_line", "threads", "address" and the like.
  Json with_details(const capture::Fault& fault, const Json& json) const;
  std::string headline(const capture::Fault& fault) const;
  // For a table of three columns: an indent, a name and a text.
  void add_rows(const capture::Fault& fault, Table& table) const;

  bool is_on() const { return is_on_; }
  // Null, and nothing, without --kernels.
  Json coverage() const;
  void print_coverage() const;

 private:
  void merge_findings(capture::FaultList& found);
  void print_unexamined() const;
  const capture::KernelFinding* finding_of(const capture::Fault& fault) const;

  const capture::Reader& reader_;
  bool is_on_;
  std::vector<capture::PassCheck> checks_;
  int64_t left_out_passes_ = 0;
  std::map<const capture::Fault*, const capture::KernelFinding*> own_;
  std::map<const capture::Fault*, capture::KernelFinding> located_;
};

}  // namespace wg::cli
