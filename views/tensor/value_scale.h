// How values become colours or heights: over which range, and whether by their logarithm.
#pragma once

#include <QString>
#include <optional>
#include <span>
#include <vector>

namespace wg {

// What the user has chosen.
struct ScaleChoice {
  enum class Range { Whole, WithoutOutliers, Given };

  Range range = Range::Whole;
  double low = 0;  // Of a given range, as is the next.
  double high = 0;
  bool is_log = false;

  bool operator==(const ScaleChoice&) const = default;
};

// "-1:1", "-1 to 1", or "2" for -2 to 2. Nothing for any other text.
std::optional<std::pair<double, double>> parse_value_range(const QString& text);

// A logarithmic one takes both signs, and is linear near 0.
class ValueScale {
 public:
  ValueScale() = default;
  // `min` and `max` bound the finite values, of which `sample` holds some.
  ValueScale(const ScaleChoice& choice, double min, double max, std::span<const double> sample);

  // They never meet, so that a constant tensor has a scale too.
  double low() const { return low_; }
  double high() const { return high_; }
  bool is_log() const { return linear_up_to_ > 0; }
  // From 0 at the low end to 1 at the high one, and beyond.
  double share_of(double value) const;
  // Round values within it.
  std::vector<double> ticks(int most) const;

 private:
  double warp(double value) const;

  double low_ = 0;
  double high_ = 1;
  double linear_up_to_ = 0;
};

}  // namespace wg
