// All that went wrong in a capture, as one list: wrong values, what emulation finds, crashes, hangs and lack of memory.
#include <algorithm>

#include "capture/analysis/kernels/emulated_faults.h"
#include "capture/analysis/memory/memory_words.h"
#include "capture/analysis/stoppages.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/analysis/values/faults.h"
#include "views/common/session.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using Seen = ListedFault::Seen;

void set_site(ListedFault& listed, const capture::PassSite& site) {
  listed.scope = site.scope;
  listed.source = site.source;
  listed.is_backward = site.is_backward;
}

ListedFault listed_stoppage(const capture::Stoppage& stoppage) {
  constexpr size_t kMostFronts = 8;
  ListedFault listed{.fault = {.kind = stoppage.kind,
                               .severity = stoppage.severity,
                               .detail = stoppage.detail,
                               .advice = stoppage.advice},
                     .headline = stoppage.title,
                     .seen = Seen::Device};
  if (stoppage.fronts.empty()) return listed;
  listed.fault.pass = stoppage.fronts.front().launch.pass;
  listed.stack = stoppage.fronts.front().launch.stack;
  set_site(listed, stoppage.fronts.front().site);
  for (const auto& front : std::span(stoppage.fronts).first(std::min(stoppage.fronts.size(), kMostFronts)))
    listed.facts.emplace_back("Unfinished", describe(front));
  return listed;
}

ListedFault listed_refusal(const capture::OutOfMemory& error) {
  return {
      .fault = {.kind = "out_of_memory", .severity = error.severity(), .advice = advice_on(error)},
      .headline = headline(error),
      .seen = Seen::Memory,
      .stack = error.asker.stack,
      .scope = describe_scope(error.asker),
      .source = error.asker.source,
      .is_backward = error.asker.is_backward,
      .facts = {
          {"Live", describe_live(error)}, {"Pool", describe_fragmentation(error)}, {"Device", describe_room(error)}}};
}

}  // namespace

QString kind_of(const ListedFault& listed) {
  const std::string& kind = listed.fault.kind;
  return kind == "nan" ? "NaN" : kind == "inf" ? "Inf" : qs(kind).replace('_', ' ');
}

void OpenCapture::list_faults(bool emulates, const Progress& progress) {
  capture::FaultList found = capture::list_faults(reader, progress);
  if (emulates) {
    const capture::EmulatedFaults emulated = capture::find_emulated_faults(reader, found, progress);
    emulation = emulated.extent;
    for (const capture::EmulatedFault& one : emulated.faults)
      faults.push_back({.fault = one.fault, .headline = one.headline, .seen = Seen::Emulation, .facts = one.facts});
  }
  coverage = found.coverage;
  unlisted_faults = found.unlisted;
  for (const capture::Fault& fault : found.faults) faults.push_back({fault, capture::headline(reader, fault)});
  // A race or an overrun comes before the wrong values of its pass, which it may have caused.
  if (emulates) std::ranges::stable_sort(faults, {}, [](const ListedFault& listed) { return listed.fault.pass; });

  std::map<std::pair<Id, Id>, capture::PassSite> sites;
  for (ListedFault& listed : faults) {
    const capture::Pass pass = reader.pass(listed.fault.pass);
    const auto [site, is_new] = sites.try_emplace({pass.scope, pass.stack});
    if (is_new) site->second = capture::site_of(reader, pass.scope, pass.stack);
    listed.stack = pass.stack;
    set_site(listed, site->second);
  }
  // These end a program, and so come last.
  std::ranges::transform(capture::find_out_of_memory(reader, progress), std::back_inserter(faults), listed_refusal);
  std::ranges::transform(capture::find_stoppages(reader), std::back_inserter(faults), listed_stoppage);

  for (size_t index = 0; ListedFault & listed : faults) {
    const capture::Fault& fault = listed.fault;
    listed.place = {
        .launch = fault.pass == 0 ? 0 : reader.pass(fault.pass).launch, .pass = fault.pass, .fault = index++};
    if (listed.seen == Seen::Values) {
      listed.place.slot = fault.slot;
      listed.place.moment = fault.moment;
      listed.place.element = fault.element;
    }
    if (fault.severity != capture::Severity::Fault || fault.pass == 0) continue;
    listed.on_timeline = on_timeline(listed.place);
    faulty_launches.insert(listed.place.launch);
    faulty_passes.insert(fault.pass);
  }
}

}  // namespace wg
