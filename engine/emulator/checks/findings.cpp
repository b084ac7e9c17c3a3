#include "engine/emulator/checks/findings.h"

#include <algorithm>

namespace wg::emulator {

void Findings::add(const Finding& finding) {
  const auto line_of = [&](Pc pc) -> uint64_t {
    if (pc == kNone) return 0;
    const Place& place = program_.place_of(pc);
    return place.line == 0 ? 0 : (uint64_t{place.file} + 1) << 32 | place.line;
  };
  const uint64_t line = line_of(finding.pc);
  // An uninitialised value is one fault wherever it is used.
  const uint64_t other_line = finding.kind == Finding::Kind::Uninitialised ? 0 : line_of(finding.other_pc);
  const bool overruns = finding.kind == Finding::Kind::OutOfBounds;
  const std::array<uint64_t, 5> key{mode_of(finding.kind), std::min(line, other_line), std::max(line, other_line),
                                    finding.object, overruns && finding.use == Finding::Use::Write};
  const auto [place, is_new] = places_.try_emplace(key, list_.size());
  if (is_new) {
    list_.push_back(finding);
  } else {
    list_[place->second].count += finding.count;
    list_[place->second].is_unused &= finding.is_unused;
  }
  if (overruns) overruns_[finding.pc] = place->second;
}

void Findings::note_use(Pc read) {
  if (const auto found = overruns_.find(read); found != overruns_.end()) list_[found->second].is_unused = false;
}

uint32_t object_at(const Program& program, Space space, uint64_t address) {
  const auto found = std::ranges::find_if(
      program.objects, [&](const Object& object) { return object.space == space && object.holds(address, 1); });
  return found == program.objects.end() ? kNone : static_cast<uint32_t>(found - program.objects.begin());
}

}  // namespace wg::emulator
