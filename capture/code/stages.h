// A kernel at every compiler stage: those that are held, and those that compilers make from them on request.
#pragma once

#include "capture/code/listing.h"
#include "capture/code/preprocessor_flags.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct StallProfile;

// A capture's kernel or a loose file. A plain value, so a job can hold a copy. To compile an edit, keep only the edited
// source in `held`.
struct CodeUnit {
  std::string name;  // For messages: the kernel's or the file's.
  // Picks one kernel of a module, by its symbol or demangled name, or names a shader's entry point. May be empty.
  std::string kernel;
  // Where `#include` looks. Empty for a capture's kernel.
  std::string folder;
  std::vector<Code> held;
  PreprocessorFlags flags;
  std::map<uint32_t, std::string> constants;   // The bytes of each specialisation constant, by its id.
  std::string source_path;                     // Of the stage "source" of a recorded CUDA kernel.
  std::shared_ptr<const StallProfile> stalls;  // Null where it has no samples.
};

// These three run nothing.
CodeUnit unit_of_kernel(const Reader& reader, Id kernel);
CodeUnit unit_of_file(const std::string& path, const PreprocessorFlags& flags = {});
// By its ending, in either case: .comp, .glsl, .hlsl, .wgsl, .spv, .dxil, .cu, .ptx or .cubin.
bool is_kernel_file(std::string_view path);

struct Stage {
  std::string name;   // As --stage takes it: "spirv", "amd", "sass".
  std::string title;  // "SPIR-V", "AMD ISA", "SASS".
  // A held stage runs no compiler, unless another target is asked for.
  bool is_held = false;
};

// In the order of compilation, whether or not the tools are installed. Runs nothing.
std::vector<Stage> stages_in(const CodeUnit& unit);

struct StageTarget {
  std::string name;   // As --target takes it: "navi21", "sm_90".
  std::string title;  // "Radeon RX 6800 and 6900 (RDNA 2)".
};

// The default comes first. Empty where the stage has no choice. Runs nothing.
std::vector<StageTarget> targets_of(const CodeUnit& unit, std::string_view stage);

// A compiler's error or warning.
struct Diagnostic {
  std::string stage;  // The one whose text is at fault.
  int line = 0;       // In that text, counted from 1; 0 where it names none.
  bool is_error = true;
  std::string message;
};

struct StageResult {
  // Its `source_lines` count lines of the unit's source stage. After a failure, the text is the compiler's log.
  Listing listing;
  // For SASS: the line of the PTX stage, for the same target, that each line came from. Empty where that is unknown.
  std::vector<int> ptx_lines;
  Code code;  // What to save where `listing.opaque`, or for a raw copy.
  std::string target;
  std::string tool;  // What made it: "RADV, Mesa 22.3.6". Empty for a held stage.
  // As the compiler names them, such as "VGPRs". `describe_resources` words them.
  std::vector<std::pair<std::string, int64_t>> statistics;
  std::vector<Diagnostic> diagnostics;
  // The code did not compile or is invalid: at least one diagnostic is an error.
  bool failed = false;
};

// Blocks while the compilers run, each in a child process. `progress` is called several times a second, and stops them
// by throwing. An empty target is the default. Throws where the stage or target is unknown, or a tool is missing,
// crashes or runs out of time. Safe on any thread.
StageResult make_stage(const CodeUnit& unit, std::string_view stage, std::string_view target = {},
                       const Progress& progress = no_progress);

}  // namespace wg::capture
