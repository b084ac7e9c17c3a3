// Finds the instructions that made the NaNs and infinities which a pass stored, by emulating a little of it.
#pragma once

#include "capture/analysis/kernels/agreement.h"
#include "capture/analysis/kernels/kernel_findings.h"

namespace wg::capture {

// These two give nothing where the code or the inputs were not kept, or the kernel cannot be emulated. The first also
// gives up after about a second.

// One for each instruction whose value the slot holds after the pass, in order of address. A value that was only copied
// from memory has How::Loaded, and no place. Of a large grid, the workgroups that write its first, middle and last such
// elements are run. It is empty if the pass wrote none of them.
std::optional<std::vector<NonFiniteSource>> non_finite_sources(const Reader& reader, Id pass, int64_t slot);

// The instruction that made the first element of a fault of the kind "nan" or "inf".
std::optional<KernelFinding> locate_fault(const Reader& reader, const Fault& fault);

// Those of the whole grid, with stand-ins for the inputs that were not kept. Nothing if that takes over about a second.
std::optional<std::vector<NonFiniteSource>> non_finite_sources(const Reader& reader, Id pass, int64_t slot,
                                                               StandIn stand_in);

// A NaN or an infinity that the pass makes, and from whose bits it builds what it stores in one of the `slots`. It
// gives up after about a second.
std::optional<Fault> find_encoded_fault(const Reader& reader, Id pass, const std::vector<int64_t>& slots);

// Whether it is computed, and not in one of the ways in which masks are.
bool is_accident(const NonFiniteSource& source);

// Those of a run that has ended. `slot` is its place among the slots.
std::vector<NonFiniteSource> stored_sources(CapturedLaunch& captured, size_t slot, const WriteLog& log,
                                            const emulator::NonFiniteWatch& watch);

}  // namespace wg::capture
