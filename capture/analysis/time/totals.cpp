#include "capture/analysis/time/totals.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

namespace wg::capture {

void Totals::add(const Totals& other) {
  if (other.passes == 0) return;
  first_pass = passes == 0 ? other.first_pass : std::min(first_pass, other.first_pass);
  if (other.timed > 0 && (timed == 0 || other.longest_ns > longest_ns)) {
    longest_ns = other.longest_ns;
    longest_pass = other.longest_pass;
  }
  passes += other.passes;
  timed += other.timed;
  total_ns += other.total_ns;
}

void Totals::add(Id pass, int64_t duration_ns, bool disturbed) {
  add(disturbed ? Totals{1, pass} : Totals{1, pass, 1, static_cast<double>(duration_ns), duration_ns, pass});
}

std::vector<Bundle> bundle_launches(const Reader& reader, const LaunchTotals& totals, const std::vector<Id>& launches,
                                    BundleBy by, size_t most) {
  // Kernels of one name, such as a shader's specialisations, count as one.
  std::map<std::string_view, Id> names;
  std::map<Id, Id> namesakes;
  const auto kernel_of = [&](const Launch& launch) {
    Id& namesake = namesakes[launch.kernel];
    if (namesake == 0) namesake = names.try_emplace(reader.kernel(launch.kernel).name, launch.kernel).first->second;
    return namesake;
  };
  std::map<std::array<int64_t, 4>, size_t> places;
  std::vector<Bundle> bundles;
  for (const Id id : launches) {
    const Totals& own = totals.at(id - 1);
    if (own.passes == 0) continue;
    const Launch& launch = reader.launch(id);
    const Extent grid = by == BundleBy::Grid ? launch.grid : Extent();
    const auto [place, is_new] = places.try_emplace(
        {by == BundleBy::Group ? launch.group : kernel_of(launch), grid.x, grid.y, grid.z}, bundles.size());
    if (is_new) bundles.emplace_back();
    bundles[place->second].launches.push_back(id);
    bundles[place->second].totals.add(own);
  }
  std::ranges::stable_sort(bundles, std::greater{},
                           [](const Bundle& one) { return std::pair(one.totals.total_ns, one.totals.passes); });
  if (bundles.size() <= most) return bundles;

  Bundle rest;
  for (const Bundle& one : std::span(bundles).subspan(most)) {
    rest.launches.insert(rest.launches.end(), one.launches.begin(), one.launches.end());
    rest.totals.add(one.totals);
    ++rest.folded;
  }
  std::ranges::sort(rest.launches);
  bundles.resize(most);
  bundles.push_back(std::move(rest));
  return bundles;
}

std::vector<Bundle> bundle_launches(const Reader& reader, const LaunchTotals& totals, BundleBy by, size_t most) {
  std::vector<Id> launches(totals.size());
  std::iota(launches.begin(), launches.end(), 1);
  return bundle_launches(reader, totals, launches, by, most);
}

const std::string& short_kernel_name(const Reader& reader, const Launch& launch) {
  const Kernel& kernel = reader.kernel(launch.kernel);
  return kernel.short_name.empty() ? kernel.name : kernel.short_name;
}

std::string name_of(const Reader& reader, const Bundle& bundle, BundleBy by) {
  if (bundle.folded > 0) return fmt::format("{} more", bundle.folded);
  const Launch& launch = reader.launch(bundle.launches.front());
  // wgpu gives a pass with no label an empty one.
  const std::string& group = reader.group(launch.group).name;
  return by == BundleBy::Group && !group.empty() ? group : short_kernel_name(reader, launch);
}

}  // namespace wg::capture
