#include "app/cli/describe.h"

#include <sys/stat.h>
#include <charconv>

#include "engine/base/error.h"

namespace wg::cli {

std::string format_layout(DType dtype, const Shape& shape) {
  return fmt::format("{}:{}", name_of(dtype), format_shape(shape));
}

std::string format_layout(const capture::Value& value) {
  return format_layout(value.dtype, value.shape) + (value.is_guess ? " (guessed)" : "");
}

std::string format_statistic(double statistic) {
  if (std::abs(statistic) < 1e10 && statistic == std::floor(statistic)) return fmt::format("{:.0f}", statistic);
  return std::isnan(statistic) ? "-" : fmt::format("{:.6g}", statistic);
}

std::string format_extent(const capture::Extent& extent) {
  if (extent == capture::kNoExtent) return "-";
  return fmt::format("{}x{}x{}", extent.x, extent.y, extent.z);
}

Json to_json(const capture::Extent& extent) { return Json::array(Shape{extent.x, extent.y, extent.z}); }

Json to_json(const capture::Snapshot& snapshot) {
  const capture::Value& value = snapshot.value;
  return Json::object({{"pass", snapshot.pass},
                       {"slot", snapshot.slot},
                       {"moment", name_of(snapshot.moment)},
                       {"dtype", name_of(value.dtype)},
                       {"shape", Json::array(value.shape)},
                       {"min", value.stats.min},
                       {"max", value.stats.max},
                       {"mean", value.stats.mean},
                       {"nan_count", value.stats.nan_count},
                       {"inf_count", value.stats.inf_count},
                       {"zero_count", value.stats.zero_count},
                       {"has_bytes", value.has_bytes},
                       {"dtype_is_guess", value.is_guess}});
}

Json to_json(const std::vector<capture::ByteRange>& changes) {
  std::vector<Json> ranges;
  ranges.reserve(changes.size());
  for (const auto& [offset, size] : changes) ranges.push_back(Json::object({{"offset", offset}, {"size", size}}));
  return Json::array(ranges);
}

std::optional<double> parse_limit(std::string_view flag, const std::vector<std::string>& given, std::string_view unit) {
  if (given.empty()) return std::nullopt;
  std::string_view text = given.back();
  if (text.ends_with(unit)) text.remove_suffix(unit.size());
  double limit = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), limit);
  if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(limit) || limit < 0)
    throw bad_input("{} takes a number from 0 up, not '{}'", flag, given.back());
  return limit;
}

Json error_json(double error) { return std::isinf(error) ? Json("inf") : Json(error); }

void require_other_file(const std::string& output, const std::string& capture_path) {
  struct stat first {};
  struct stat second {};
  if (stat(output.c_str(), &first) == 0 && stat(capture_path.c_str(), &second) == 0 && first.st_dev == second.st_dev &&
      first.st_ino == second.st_ino) {
    throw bad_input("{} is the capture itself; choose another name for -o", output);
  }
}

}  // namespace wg::cli
