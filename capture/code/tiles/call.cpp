#include "capture/code/tiles/call.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::tiles {

std::string_view c_name_of(DType dtype) {
  const auto* type = std::ranges::find(kTypes, dtype, &ElementType::dtype);
  return type == kTypes.end() ? std::string_view() : type->name;
}

std::optional<DType> find_type(std::string_view name) {
  for (const ElementType& type : kTypes) {
    if (name == type.name || (type.name.ends_with("_t") && name == type.name.substr(0, type.name.size() - 2)))
      return type.dtype;
  }
  return std::nullopt;
}

DType read_type(std::string_view name) {
  if (const auto dtype = find_type(name)) return *dtype;
  if (const auto dtype = parse_dtype(name); dtype && !c_name_of(*dtype).empty()) return *dtype;
  throw bad_input("load_gm_to_ca takes half, bfloat16, float, int8, uint8, int32 or uint32, not '{}'", name);
}

std::string format_call(const Call& call) {
  const auto pointer = [&call](std::string_view name, int64_t bytes) {
    if (bytes == 0) return std::string(name);
    return fmt::format("{} {} {}", name, bytes < 0 ? '-' : '+', std::abs(bytes) / element_bytes(call.dtype));
  };
  const std::string start = fmt::format("load_gm_to_ca({}, {}, {}, {}, {}", pointer("dst", call.dst_bytes),
                                        pointer("src", call.src_bytes), call.base_index, call.repeat, call.src_stride);
  if (call.form == Form::Short) return fmt::format("{}, {});", start, call.sid);
  const std::string mode = call.mode == 0 ? "inc" : call.mode == 1 ? "dec" : std::to_string(call.mode);
  return fmt::format("{}, {}, {}, {}{});", start, call.dst_gap, call.sid,
                     call.form == Form::LongWithWait ? fmt::format("{}, ", call.wait) : "", mode);
}

double bytes_per_cycle(int64_t repeat) {
  struct Point {
    int64_t repeat;
    double rate;
  };
  // From mskpp, Huawei's performance model, for the 910B1.
  static constexpr std::array<Point, 9> kRates = {{{1, 12.58},
                                                   {2, 24.6},
                                                   {4, 49.51},
                                                   {8, 94.53},
                                                   {16, 175.65},
                                                   {24, 211.14},
                                                   {48, 216.78},
                                                   {96, 226.05},
                                                   {128, 229.42}}};
  const auto* above = std::ranges::lower_bound(kRates, repeat, {}, &Point::repeat);
  if (above == kRates.begin()) return above->rate;
  const Point& below = *(above - 1);
  if (above == kRates.end()) return below.rate;
  return std::lerp(below.rate, above->rate,
                   static_cast<double>(repeat - below.repeat) / static_cast<double>(above->repeat - below.repeat));
}

void Cost::add(const Cost& other, int64_t times) {
  calls += other.calls * times;
  bytes += other.bytes * times;
  cycles += other.cycles * static_cast<double>(times);
}

Cost cost_of(const Call& call) {
  const int64_t bytes = call.repeat * kFractalBytes;
  return {1, bytes, static_cast<double>(bytes) / bytes_per_cycle(call.repeat)};
}

std::string describe(const Cost& cost) {
  return fmt::format(
      "{}, {}, {:.0f} modelled MTE2 cycles{}", counted(cost.calls, "call", "calls"), format_bytes(cost.bytes),
      cost.cycles,
      cost.bytes == 0 ? "" : fmt::format(" ({:.1f} B a cycle)", static_cast<double>(cost.bytes) / cost.cycles));
}

}  // namespace wg::tiles
