// Which lines of a CUDA source each compiler pass leaves out, by the verdict of a real preprocessor.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "capture/code/preprocessor_flags.h"
#include "engine/base/progress.h"

namespace wg::capture {

enum class SourcePass { Host, Device, PlainCpp };

struct ConditionsRequest {
  SourcePass pass = SourcePass::Device;
  std::string target = "sm_90";  // Of the device pass. The host pass sees it in __CUDA_ARCH_LIST__.
  // Where `#include "..."` looks. Left empty for source that comes from a capture.
  std::string folder;
  PreprocessorFlags flags;
};

struct Conditions {
  // For each line of the source. The `#if`, `#else` and `#endif` around a branch belong to what surrounds them.
  std::vector<bool> excluded;
  // "cpp" or the like: whose verdict it is.
  std::string preprocessor;
  // What makes the verdict less sure, such as a missing header, and any `#error` reached. They quote the source alone,
  // never a file that it includes.
  std::vector<std::string> notes;
};

// "host", "cpp", or an architecture such as "sm_90a" for the device pass. Throws for anything else.
ConditionsRequest parse_source_pass(std::string_view name);

// Runs the preprocessor as a child with a time limit. It reads what the source includes, so call this only when the
// user asks. Throws where there is no preprocessor or no verdict.
Conditions evaluate_conditions(std::string_view source, const ConditionsRequest& request,
                               const Progress& progress = no_progress);

}  // namespace wg::capture
