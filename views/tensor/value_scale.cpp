#include "views/tensor/value_scale.h"

#include <QRegularExpression>
#include <algorithm>
#include <cmath>

#include "views/common/painting.h"

namespace wg {
namespace {

double quantile_of(std::vector<double>& values, double share) {
  const auto place = values.begin() + std::llround(share * double(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace

std::optional<std::pair<double, double>> parse_value_range(const QString& text) {
  static const QRegularExpression separator(R"(\s*(:|\.\.|to)\s*|\s+)");
  std::vector<double> ends;
  for (const QString& part : text.trimmed().replace(QChar(0x2212), '-').split(separator)) {
    bool is_number = false;
    ends.push_back(part.toDouble(&is_number));
    if (!is_number || !std::isfinite(ends.back())) return std::nullopt;
  }
  if (ends.size() == 1) ends = {-std::abs(ends[0]), std::abs(ends[0])};
  return ends.size() == 2 && ends[0] < ends[1] ? std::optional(std::pair(ends[0], ends[1])) : std::nullopt;
}

ValueScale::ValueScale(const ScaleChoice& choice, double min, double max, std::span<const double> sample) {
  std::vector<double> finite;
  if (choice.is_log || choice.range == ScaleChoice::Range::WithoutOutliers)
    std::ranges::copy_if(sample, std::back_inserter(finite), [](double value) { return std::isfinite(value); });
  if (choice.range == ScaleChoice::Range::Given) {
    std::tie(min, max) = std::pair(choice.low, choice.high);
  } else if (choice.range == ScaleChoice::Range::WithoutOutliers && finite.size() > 2) {
    // A hundredth at each end, and at least one.
    const double share = std::max(0.01, 1 / double(finite.size() - 1));
    const double low = quantile_of(finite, share);
    const double high = quantile_of(finite, 1 - share);
    if (low < high) std::tie(min, max) = std::pair(low, high);
  }
  if (!(min <= max)) return;
  constexpr double kLargest = 1e307;
  const double margin = min == max ? std::max(1.0, std::abs(min)) : 0;
  low_ = std::clamp(min - margin, -kLargest, kLargest / 2);
  high_ = std::max(std::min(max + margin, kLargest), std::nextafter(low_, kLargest));
  if (!choice.is_log) return;
  std::erase(finite, 0.0);
  for (double& value : finite) value = std::abs(value);
  const double largest = std::max(-low_, high_);
  const double small = finite.empty() ? largest : std::min(quantile_of(finite, 0.05), largest);
  linear_up_to_ = std::pow(10, std::floor(std::log10(std::max({small, largest * 1e-60, 1e-300}))));
}

double ValueScale::warp(double value) const { return is_log() ? std::asinh(value / linear_up_to_) : value; }

double ValueScale::share_of(double value) const {
  const double share = (warp(value) - warp(low_)) / (warp(high_) - warp(low_));
  return std::isnan(share) ? 0.5 : std::clamp(share, -1e6, 1e6);
}

std::vector<double> ValueScale::ticks(int most) const {
  std::vector<double> ticks;
  const auto add = [&](double value) {
    if (value >= low_ && value <= high_) ticks.push_back(value);
  };
  if (is_log()) {
    const auto decades = static_cast<int>((warp(high_) - warp(low_)) / std::log(10.0));
    const int step = decades / most + 1;
    add(0);
    for (int power = step; power < 64; power += step) {
      for (const double sign : {-1.0, 1.0}) add(sign * linear_up_to_ * std::pow(10, power));
    }
  }
  if (ticks.size() < 2) {
    ticks.clear();
    const double step = round_step((high_ - low_) / most);
    for (int tick = 0; tick <= most; ++tick) add((std::ceil(low_ / step) + tick) * step + 0.0);
  }
  std::ranges::sort(ticks);
  return ticks;
}

}  // namespace wg
