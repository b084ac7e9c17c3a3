#include "capture/sources/import/event_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "capture/store/packing.h"
#include "engine/base/scan.h"

namespace wg::capture {

namespace {

// Nearly all times are digits with up to three decimals.
std::optional<int64_t> plain_nanoseconds(std::string_view microseconds) {
  constexpr int64_t kLimitUs = (int64_t{1} << 61) / 1000;
  int64_t time = 0;
  size_t at = 0;
  const auto is_digit = [&] { return at < microseconds.size() && microseconds[at] >= '0' && microseconds[at] <= '9'; };
  while (is_digit() && time < kLimitUs) time = 10 * time + (microseconds[at++] - '0');
  if (at == 0 || time >= kLimitUs) return std::nullopt;
  if (at < microseconds.size() && (microseconds[at++] != '.' || !is_digit())) return std::nullopt;
  for (int place = 0; place < 3; ++place) time = 10 * time + (is_digit() ? microseconds[at++] - '0' : 0);
  return at == microseconds.size() ? std::optional(time) : std::nullopt;
}

}  // namespace

// A long double holds the nanoseconds since 1970, which some profilers count from.
std::optional<int64_t> nanoseconds(std::string_view microseconds) {
  constexpr long double kLimitNs = 0x1p61L;
  if (const std::optional<int64_t> plain = plain_nanoseconds(microseconds)) return plain;
  int64_t whole = 0;
  const char* const end = microseconds.data() + microseconds.size();
  const auto [point, overflow] = std::from_chars(microseconds.data(), end, whole);
  double fraction = 0;
  long double time_ns = 0;
  if (overflow == std::errc() && microseconds.find_first_of("eE") == std::string_view::npos) {
    if (point != end && (*point != '.' || std::from_chars(point, end, fraction).ptr != end)) return std::nullopt;
    time_ns = (static_cast<long double>(whole) + (microseconds[0] == '-' ? -fraction : fraction)) * 1000;
  } else {
    const auto [stop, error] = std::from_chars(microseconds.data(), end, fraction);
    if (error != std::errc() || stop != end) return std::nullopt;
    time_ns = fraction * 1000.0L;
  }
  return std::abs(time_ns) < kLimitNs ? std::optional<int64_t>(std::llround(time_ns)) : std::nullopt;
}

// "[392, 2, 1]" or "392,2,1", or else the three arguments NAME_x, NAME_y and NAME_z.
Extent extent_of(const TraceEvent& event, const std::string& name) {
  std::string_view list = event.argument({name});
  // XLA puts all of a launch in one text: "regs:32 grid:8,1,1 block:128,1,1".
  if (const std::string_view details = event.argument({"kernel_details"}); scan::contains(details, name + ":"))
    list = details.substr(details.find(name + ":"));
  Extent extent;
  for (const auto& [side, suffix] : {std::pair{&extent.x, "_x"}, {&extent.y, "_y"}, {&extent.z, "_z"}}) {
    list.remove_prefix(std::min(list.find_first_of("0123456789"), list.size()));
    *side = whole_number(list.empty() ? event.argument({name + suffix}) : list);
    list.remove_prefix(std::min(list.find_first_not_of("0123456789."), list.size()));
  }
  if (std::max({extent.x, extent.y, extent.z}) < 1) return kNoExtent;
  return {std::max<int64_t>(extent.x, 1), std::max<int64_t>(extent.y, 1), std::max<int64_t>(extent.z, 1)};
}

Kernel kernel_of(const TraceEvent& event, std::string_view api) {
  Kernel kernel{.name = event.name, .api = std::string(api), .workgroup = extent_of(event, "block")};
  const auto add = [&](const char* property, std::string_view argument) {
    if (const std::string_view value = event.argument({argument}); !value.empty())
      kernel.properties.emplace_back(property, whole_number(value));
  };
  add("registers", "registers per thread");
  add("shared_bytes", "shared memory");
  return kernel;
}

int64_t correlation_of(const TraceEvent& event) {
  return whole_number(event.argument({"correlation", "correlation_id"}));
}

int64_t external_id_of(const TraceEvent& event) { return whole_number(event.argument({"External id", "external id"})); }

int64_t sequence_of(const TraceEvent& event) {
  const std::string_view number = event.argument({"Sequence number"});
  if (number.empty() || number.starts_with('-')) return 0;
  // Each process counts for itself, from 0.
  const auto key =
      static_cast<int64_t>(std::hash<std::string>()(fmt::format("{} {}", event.process, whole_number(number))) >> 4U);
  const bool is_backward = whole_number(event.argument({"Fwd thread id"})) > 0 ||
                           event.name.starts_with("autograd::engine::evaluate_function");
  return is_backward ? -key : key;
}

std::string pack_values(const TraceEvent& event, std::initializer_list<std::string_view> names) {
  Packer packer;
  for (const std::string_view name : names) {
    if (const std::string_view value = event.argument({name}); !value.empty())
      packer(std::string(name), std::string(value));
  }
  return packer.bytes();
}

std::vector<std::pair<std::string, std::string>> unpack_values(const std::string& packed) {
  std::vector<std::pair<std::string, std::string>> values;
  for (Unpacker unpacker(packed); !unpacker.is_at_end();) {
    auto& value = values.emplace_back();
    unpacker(value.first, value.second);
  }
  return values;
}

}  // namespace wg::capture
