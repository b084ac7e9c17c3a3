// Which PTX version, CUDA release and GPUs each instruction and each kernel of a PTX module needs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wg {

// The table starts here, so this version stands for itself and all before it. Versions are 10 × major + minor.
constexpr int kFirstPtxVersion = 50;

struct PtxNeed {
  int version = kFirstPtxVersion;
  // One plain target stands for itself and all later ones. `a` and `f` targets are listed in full. Empty where no
  // target has all that is asked for, and then the version means nothing.
  std::vector<std::string> targets;
  // The words that the table lacks. Where there are any, the version and targets are only a lower bound.
  std::vector<std::string> unknown;
  // Later than `version` where an older GPU gained a feature after a newer one had it.
  int version_on_oldest_target = kFirstPtxVersion;

  bool operator==(const PtxNeed&) const = default;
  // Whether every toolkit and GPU that the table knows will do.
  bool is_baseline() const;
};

// An instruction, or a directive that not every version has. Debug information is left out.
struct PtxUse {
  int line = 0;      // Where it starts, counted from 1.
  std::string form;  // "cp.async.cg.shared.global", "mov.u32 %clusterid", ".maxclusterrank"
  PtxNeed need;
};

// A form that sets a kernel's need.
struct PtxDecider {
  PtxUse first;
  int count = 0;
  bool sets_version = false;
  bool sets_targets = false;
};

struct PtxKernelNeed {
  std::string name;
  int line = 0;
  // Of its body, the functions that it calls and the module's declarations, whatever `.version` and `.target` say.
  PtxNeed need;
  std::vector<PtxDecider> deciders;  // With the unknown forms, in order of appearance.
};

struct PtxNeeds {
  int declared_version = 0;  // From `.version`; 0 where there is none.
  std::string declared_target;
  std::vector<PtxUse> uses;  // In order.
  std::vector<PtxKernelNeed> kernels;
};

// Reads any text, and never throws for what it holds.
PtxNeeds ptx_needs(std::string_view ptx);

std::string format_ptx_version(int version);  // "7.8"
// The first release that reads the version: "11.8". Empty for one that the table lacks.
std::string cuda_release_of(int version);
// "sm_80+", "sm_100a 100f", "no target"
std::string format_targets(const PtxNeed& need);
// The first of its targets: "sm_80 (Ampere)".
std::string oldest_gpu(const PtxNeed& need);
// "PTX 7.0 · CUDA 11.0 · sm_80+", "PTX ≤5.0 · CUDA ≤8.0 · sm_20+" or "unknown: ld.foo"
std::string describe(const PtxNeed& need);
// "Needs CUDA 12.0 (PTX 8.0) and sm_90a (Hopper) only", with what is unknown.
std::string summarise(const PtxNeed& need);
// "Written for PTX 9.0 (CUDA 13.0) and sm_90a"; empty where the module does not say.
std::string describe_declared(const PtxNeeds& needs);

}  // namespace wg
