#include "capture/sources/program/stall_counts.h"

#include <algorithm>

#include "capture/store/stalls.h"
#include "engine/cubin/cubin.h"
#include "engine/cubin/lines.h"

namespace wg::capture {
namespace {

Stack stack_at(const CubinLines& lines, int64_t offset) {
  Stack stack;
  const CubinLines::Row* row = lines.row_at(offset);
  for (uint32_t at = row != nullptr ? row->location : 0; at != 0; at = lines.locations[at].inlined_at) {
    const CubinLines::Location& location = lines.locations[at];
    stack.push_back({lines.files[location.file], location.line, location.function});
  }
  return stack;
}

}  // namespace

void StallCounts::add_kernel(const spool::Kernel& kernel, Id id) {
  for (const spool::Id code : kernel.code) first_kernels_.try_emplace({code, kernel.entry}, id);
}

void StallCounts::add(const spool::Stalls& stalls) {
  auto& samples = samples_[{stalls.cubin, stalls.entry}];
  for (const spool::Stalls::Count& count : stalls.counts) samples[{count.offset, count.reason}] += count.samples;
}

void StallCounts::write(Writer& writer, const std::unordered_map<spool::Id, spool::Code>& code) const {
  for (const auto& [function, samples] : samples_) {
    const auto kernel = first_kernels_.find(function);
    const std::string& cubin = code.at(function.first).content;
    if (kernel == first_kernels_.end()) {
      if (std::ranges::count(cubin_kernels(cubin), function.second, &CubinKernel::symbol) > 0) continue;
      int64_t count = 0;
      for (const auto& entry : samples) count += entry.second;
      writer.add_loss({"samples", count, "these stall samples are of " + function.second + ", which kernels call"});
      continue;
    }
    const CubinLines lines = cubin_lines(cubin, function.second);
    for (const auto& [place, count] : samples) {
      const Id stack = writer.add_stack(stack_at(lines, place.first));
      add_stall(writer.next_record(), kernel->second, {place.first, place.second, count, stack});
    }
  }
}

}  // namespace wg::capture
