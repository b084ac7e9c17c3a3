#include "capture/analysis/values/makers.h"

#include <fmt/core.h>

#include <cmath>

#include "capture/analysis/kernels/captured_memory.h"
#include "capture/analysis/kernels/non_finite_sources.h"
#include "capture/analysis/values/last_writer.h"

namespace wg::capture {
namespace {

bool holds_non_finite(const SlotFacts& slot) {
  return slot.may_be_written() && slot.after &&
         slot.after->value.stats.nan_count + slot.after->value.stats.inf_count > 0;
}

// It adds the share of the slot's that the pass made itself. That is of the workgroups that were run.
std::optional<Fault> own_fault(const SlotFacts& slot, Fault place, const std::vector<NonFiniteSource>& sources,
                               double& share) {
  // A -Inf is as likely to be a mask.
  const auto is_made = [](const NonFiniteSource& source) {
    return source.how == NonFiniteSource::How::Computed && (std::isnan(source.value) || source.value > 0);
  };
  const auto first = std::ranges::find_if(sources, is_made);
  if (first == sources.end()) return std::nullopt;
  int64_t all = 0;
  for (const NonFiniteSource& source : sources) {
    if (std::isnan(source.value) != std::isnan(first->value)) continue;
    all += source.count;
    place.count += is_made(source) ? source.count : 0;
  }
  share += static_cast<double>(place.count) / static_cast<double>(all);
  place.kind = std::isnan(first->value) ? "nan" : "inf";
  place.element = first->first_offset * 8 / bits_of(slot.after->value.dtype);
  place.index = index_in(slot, *place.element);
  place.detail = "Its inputs hold some too, but run on the CPU, it makes these of sound ones.";
  return place;
}

}  // namespace

LaterMakers find_later_makers(const Reader& reader, const Lineage& lineage, bool may_emulate) {
  constexpr double kSlack = 1.001;
  LaterMakers found;
  double share = 0;
  SlotReader slots(reader);
  for (const Id pass : lineage.suspects) {
    if (pass > lineage.masked_in) break;
    const PassFacts facts = slots.of(reader.pass(pass));
    for (const SlotFacts& slot : facts.slots) {
      if (!holds_non_finite(slot)) continue;
      const Fault place{.pass = pass, .slot = slot.binding.slot, .tensor = name_or_place(slot.binding)};
      const auto sources = may_emulate ? non_finite_sources(reader, pass, slot.binding.slot) : std::nullopt;
      double own_share = 0;
      int64_t seen = 0;
      for (const NonFiniteSource& source : sources.value_or(std::vector<NonFiniteSource>())) seen += source.count;
      if (std::optional<Fault> fault = sources ? own_fault(slot, place, *sources, own_share) : std::nullopt) {
        found.faults.push_back(std::move(*fault));
        // What it both masked and made is all that it wrote.
        share += pass == lineage.masked_in && own_share < 1 ? 0 : own_share;
      } else if (seen < slot.after->value.stats.nan_count) {
        found.unknown.push_back(place);
      }
    }
  }
  found.explain_all = lineage.passed_share <= share * kSlack;
  return found;
}

std::optional<Fault> find_writer_of_bits(const Reader& reader, const Fault& arrival) {
  SlotReader slots(reader);
  const Pass pass = reader.pass(arrival.pass);
  const PassFacts facts = slots.of(pass);
  const SlotFacts* given = find_slot(facts, arrival.slot);
  if (given == nullptr || !given->before || given->is_fresh || !arrival.element) return std::nullopt;
  // Statistics in another type show no NaN, so the search is for a number.
  const Writing writing =
      WriterSearch(reader, slots, pass, false, no_progress).find(spot_of(*given, arrival.element, {}));
  const SlotFacts* written = writing.transfer ? nullptr : find_slot(writing.facts, writing.slot);
  if (written == nullptr || !written->after || is_float(written->after->value.dtype)) return std::nullopt;
  // Memory that has gone on to another tensor holds other bytes.
  if (written->after->value.stats.hash != given->before->value.stats.hash) return std::nullopt;
  Fault fault = arrival;
  fault.pass = writing.pass.id;
  fault.slot = writing.slot;
  fault.moment = Moment::After;
  fault.tensor = name_or_place(written->binding);
  fault.element = writing.element;
  fault.index = writing.element ? index_in(*written, *writing.element) : std::nullopt;
  fault.detail = fmt::format("It stores their bits as {}, which pass {} reads as {}.",
                             name_of(written->after->value.dtype), pass.id, name_of(given->before->value.dtype));
  return fault;
}

std::vector<Fault> find_encoded_faults(const Reader& reader, const std::vector<CoverageGap>& gaps) {
  constexpr size_t kMostTried = 4;
  std::vector<Fault> faults;
  std::set<Id> tried;
  for (const CoverageGap& gap : gaps) {
    if (gap.first_pass == 0 || tried.size() == kMostTried || tried.contains(gap.first_pass)) continue;
    const Pass pass = reader.pass(gap.first_pass);
    const PassFacts facts = SlotReader(reader).of(pass);
    std::vector<int64_t> slots;
    for (const SlotFacts& slot : facts.slots) {
      const bool shows_no_floats = slot.after && !is_float(slot.after->value.dtype) && slot.after->runs.empty();
      if (slot.may_be_written() && shows_no_floats && (!slot.is_searched() || !facts.unseen.empty()))
        slots.push_back(slot.binding.slot);
    }
    if (slots.empty() || !has_inputs(reader, pass)) continue;
    tried.insert(pass.id);
    if (std::optional<Fault> fault = find_encoded_fault(reader, pass.id, slots)) faults.push_back(std::move(*fault));
  }
  return faults;
}

}  // namespace wg::capture
