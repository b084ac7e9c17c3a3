// What the emulator finds in a kernel, in the capture's terms and in words.
#pragma once

#include "capture/analysis/kernels/captured_launch.h"
#include "engine/emulator/checks/findings.h"
#include "engine/emulator/checks/non_finite.h"

namespace wg::capture {

// An instruction of a kernel, and the line that it comes from.
struct CodePlace {
  std::string file;
  int64_t line = 0;  // 0 where the code has no debug information.
  std::string text;  // Of that line, where the code embeds its source.
  std::string opcode;
  int64_t assembly = 0;  // A line of the PTX, or an instruction of the SPIR-V module, from 1.
};

struct KernelThread {
  emulator::Dim3 workgroup{};
  emulator::Dim3 local{};
  std::array<int64_t, 3> global{};
};

struct KernelAddress {
  std::string space;  // "global", "shared", "private" or "parameter"
  std::string name;   // Of the binding or variable. Empty where it lies in none.
  std::optional<int64_t> slot;
  int64_t offset = 0;  // From its start, and so perhaps negative.
  int64_t size = 0;
  std::string element;  // As the source names it: "x[256]". Empty where that is unknown.
};

// The instruction that made a NaN or an infinity.
struct NonFiniteSource {
  using How = emulator::NonFiniteOrigin::How;

  How how = How::Computed;
  CodePlace place;
  double value = 0;
  std::string type;              // "f16"
  std::vector<double> operands;  // Of one such time. Empty for a matrix product or a reduction.
  KernelThread thread;
  std::optional<CodePlace> cause;  // Of a NaN that comes from an infinity: where that was computed.
  int64_t count = 0;               // Of the elements that hold it.
  int64_t first_offset = 0;        // In bytes, from the slot's start.
};

struct KernelFinding {
  // Its kind is "race", "divergent_barrier", "out_of_bounds", "uninitialised", "nan", "inf", "step_limit", "deadlock"
  // or "trap".
  Fault fault;
  std::string headline;
  CodePlace place;
  std::optional<CodePlace> other_place;
  std::vector<KernelThread> threads;
  std::optional<KernelAddress> address;
  std::string neighbour;  // What an overrun hits, where that is known.
  std::optional<NonFiniteSource> source;
};

CodePlace place_of(const CapturedLaunch& captured, emulator::Pc pc);
// "sum.comp:11", or without lines "instruction 57".
std::string describe(const CodePlace& place);
// "OpFDiv of 0 and 0 gives nan (f32) in thread 100".
std::string describe(const NonFiniteSource& source);

// Whether it is a read outside an image.
bool is_of_image(const CapturedLaunch& captured, const emulator::Finding& finding);
KernelFinding explain(const Reader& reader, const CapturedLaunch& captured, const emulator::Finding& finding);
// Of a workgroup that did not finish.
KernelFinding explain(const CapturedLaunch& captured, const emulator::Ending& ending);
// `slot` is its place among the slots.
KernelFinding explain(const CapturedLaunch& captured, size_t slot, const NonFiniteSource& source);
// Of a NaN that became an ordinary number before it was stored at the address.
KernelFinding explain_lost_nan(const CapturedLaunch& captured, const emulator::NonFiniteWatch& watch, uint32_t origin,
                               uint64_t address);
NonFiniteSource source_of(const CapturedLaunch& captured, const emulator::NonFiniteWatch& watch, uint32_t origin);

}  // namespace wg::capture
