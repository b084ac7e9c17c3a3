#include "capture/sources/program/stall_counts.h"

#include "capture/store/stalls.h"

namespace wg::capture {

void StallCounts::add_kernel(const spool::Kernel& kernel, Id id) {
  for (const spool::Id code : kernel.code) first_kernels_.try_emplace({code, kernel.entry}, id);
}

void StallCounts::add(const spool::Stalls& stalls) {
  auto& samples = samples_[{stalls.cubin, stalls.entry}];
  for (const spool::Stalls::Count& count : stalls.counts) samples[{count.offset, count.reason}] += count.samples;
}

void StallCounts::write(Writer& writer, const std::unordered_map<spool::Id, spool::Code>& /*code*/) const {
  for (const auto& [function, samples] : samples_) {
    const auto kernel = first_kernels_.find(function);
    if (kernel == first_kernels_.end()) continue;
    for (const auto& [place, count] : samples)
      add_stall(writer.next_record(), kernel->second, {place.first, place.second, count});
  }
}

}  // namespace wg::capture
