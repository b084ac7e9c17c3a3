#include "views/graph/colouring.h"

#include <algorithm>
#include <cmath>

#include "engine/base/text.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

constexpr int kLegendSteps = 3;

// One hue, ever further from the background, so that it reads without telling colours apart.
QColor shade(const QColor& strongest, double share) { return blend(theme().raised, strongest, 0.08 + 0.92 * share); }

Colouring by_time(const Timing& timing) {
  if (timing.total_ns <= 0) return {.note = "No pass was timed."};
  const QColor strongest(0xf0902e);
  double longest_ns = 1;
  for (const GroupTiming& group : timing.groups) longest_ns = std::max(longest_ns, group.time.median_ns);
  const auto mark = [&](double time_ns) {
    return Colouring::Mark{shade(strongest, std::max(time_ns, 0.0) / longest_ns), qs(format_duration(time_ns))};
  };
  Colouring colouring;
  for (const GroupTiming& group : timing.groups) colouring.groups[group.group] = mark(group.time.median_ns);
  for (int step = 0; step <= kLegendSteps; ++step) colouring.legend.push_back(mark(longest_ns * step / kLegendSteps));
  return colouring;
}

// On a logarithmic scale, from the least error to the greatest.
Colouring by_error(const OpenCapture& capture, double Comparison::*error) {
  if (capture.comparisons.all().empty()) return {.note = "No errors were taken: run again with --check."};
  const ErrorRange range = error_range(capture.comparisons, {error});
  const auto mark = [&](double value) {
    const double share = std::log(std::max(value, range.least) / range.least) / std::log(range.most / range.least);
    return Colouring::Mark{std::isinf(value) ? theme().fault : shade(0x9a6be8, std::min(share, 1.0)),
                           format_error(value)};
  };
  Colouring colouring;
  bool has_infinity = false;
  for (const auto& [launch, comparison] : capture.comparisons.all()) {
    if (!std::isnan(comparison.*error)) colouring.groups[capture.reader.launch(launch).group] = mark(comparison.*error);
    has_infinity |= std::isinf(comparison.*error);
  }
  for (int step = 0; step <= kLegendSteps; ++step)
    colouring.legend.push_back(mark(range.least * std::pow(range.most / range.least, double(step) / kLegendSteps)));
  if (has_infinity) colouring.legend.push_back(mark(INFINITY));
  return colouring;
}

QColor colour_of(Severity severity) {
  if (severity == Severity::Note) return blend(theme().raised, theme().fault, 0.25);
  return severity == Severity::Fault ? theme().fault : QColor(0xf0c24a);
}

Colouring by_faults(const OpenCapture& capture) {
  if (capture.faults.empty())
    return {.note = capture.coverage.shortfall.empty() ? "No faults were found." : "Faults were not looked for."};
  Colouring colouring;
  for (const auto& [severity, meaning] :
       {std::pair{Severity::Fault, "fault"}, {Severity::Warning, "warning"}, {Severity::Note, "hands it on"}}) {
    colouring.legend.push_back({colour_of(severity), meaning});
    for (const ListedFault& listed : capture.faults) {
      if (listed.fault.severity != severity || listed.place.launch == 0) continue;
      colouring.groups.try_emplace(capture.reader.launch(listed.place.launch).group,
                                   Colouring::Mark{colour_of(severity), kind_of(listed)});
    }
  }
  return colouring;
}

}  // namespace

Colouring colour_groups(const OpenCapture& capture, ColourBy by) {
  if (by == ColourBy::Time) return by_time(capture.timing);
  if (by == ColourBy::Faults) return by_faults(capture);
  return by_error(capture, by == ColourBy::LocalError ? &Comparison::local_error : &Comparison::accumulated_error);
}

}  // namespace wg
