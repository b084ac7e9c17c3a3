#include "engine/kernels/boxes.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/base/text.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

constexpr int64_t kBoxAlignmentBytes = 16;
constexpr int64_t kBoxRowBytes = 128;

int64_t element_bytes_of(const PassWriter& pass, ValueId operand) {
  return bits_of(pass.plan.stored.at(stored_under(pass.plan, pass.group, operand)).dtype) / 8;
}

// The whole axis first, and then the parts that hold whole boxes.
std::vector<int64_t> periods_of(int64_t size) {
  constexpr int64_t kLeastBox = 32;
  constexpr int64_t kLongestPart = 4096;
  std::vector<int64_t> periods{size};
  for (int64_t period = kLongestPart; period > 0 && size % kLeastBox == 0; period -= kLeastBox) {
    if (period < size && size % period == 0) periods.push_back(period);
  }
  return periods;
}

struct Origin {
  Index place;  // of a period's first element
  int64_t pitch = 0;
};

// In terms of the variables batch, line_part and along_part. Nothing if the periods are too long to have one pitch.
std::optional<Origin> origin_of(PassWriter& pass, const Lines& lines) {
  const Shape& shape = pass.graph[lines.operand].shape;
  const Index batch = variable("batch", element_count(std::span(shape).first(shape.size() - 2)));
  const Index line = variable("line_part", lines.count / lines.count_period) * lines.count_period +
                     variable("inner_line", lines.count_period);
  const Index along = variable("along_part", lines.length / lines.length_period) * lines.length_period +
                      variable("inner_along", lines.length_period);
  const Index within = lines.are_columns ? along * lines.count + line : line * lines.length + along;
  Origin origin{pass.place_under(lines.operand, batch * (lines.count * lines.length) + within)};
  if (pass.code.text().find("inner_") != std::string::npos) return std::nullopt;

  int64_t step = 0;
  for (const Index::Term& term : origin.place.terms) {
    if (term.variable == "inner_line") origin.pitch += term.factor;
    if (term.variable == "inner_along") step += term.factor;
  }
  std::erase_if(origin.place.terms, [](const Index::Term& term) { return term.variable.starts_with("inner_"); });
  const int64_t unit = kBoxAlignmentBytes / element_bytes_of(pass, lines.operand);
  const bool is_aligned =
      origin.pitch % unit == 0 && origin.place.offset % unit == 0 &&
      std::ranges::all_of(origin.place.terms, [&](const Index::Term& term) { return term.factor % unit == 0; });
  return step == 1 && origin.pitch > 0 && is_aligned ? std::optional(origin) : std::nullopt;
}

TensorMapShape::Axes axes_of(std::initializer_list<int64_t> values) {
  TensorMapShape::Axes axes{};
  std::ranges::copy(values, axes.begin());
  return axes;
}

}  // namespace

std::optional<Lines> lines_of(const Plan& plan, const Group& group, const Target& target, ValueId operand,
                              bool are_columns) {
  const Shape& shape = plan.graph[operand].shape;
  const int64_t along_axis = std::ssize(shape) - (are_columns ? 2 : 1);
  if (step_along(plan, group, operand, along_axis) != 1) return std::nullopt;
  Lines lines{operand, are_columns, shape[shape.size() - (are_columns ? 1 : 2)], shape[along_axis]};
  // A copy's coordinates are signed.
  if (std::max(lines.count, lines.length) > INT32_MAX / 2) return std::nullopt;
  PassWriter rehearsal(plan, group, target, {});
  for (const int64_t length_period : periods_of(lines.length)) {
    for (const int64_t count_period : periods_of(lines.count)) {
      lines.length_period = length_period;
      lines.count_period = count_period;
      rehearsal.begin({});
      const std::optional<Origin> origin = origin_of(rehearsal, lines);
      if (!origin) continue;
      lines.pitch = origin->pitch;
      lines.is_one_matrix = origin->place.terms.empty() && count_period == lines.count && length_period == lines.length;
      return lines;
    }
  }
  return std::nullopt;
}

void write_box_hook(PassWriter& pass, const std::string& name, const Lines& lines, int64_t box_count, bool interleaves,
                    bool is_multicast) {
  const int64_t size = element_bytes_of(pass, lines.operand);
  const int64_t pitch = lines.pitch * size;
  pass.begin(
      fmt::format("void {}(uvec4& to, uint64_t& arrivals, uint receivers, uint batch, uint line, uint along)", name));
  const auto count_parts = [&](const char* axis, int64_t whole, int64_t period) {
    if (period < whole) pass.code.line(fmt::format("uint {0}_part = {0} / {1}u;", axis, period));
  };
  count_parts("line", lines.count, lines.count_period);
  count_parts("along", lines.length, lines.length_period);
  Index origin = origin_of(pass, lines).value_or(Origin{}).place;
  TensorMapShape shape{.offset_bytes = static_cast<uint64_t>(std::exchange(origin.offset, 0) * size),
                       .element_bytes = static_cast<uint64_t>(size)};
  std::vector<std::string> corner;
  if (interleaves) {
    // Line 8 q + 2 j + e comes as line 8 j + 2 q + e.
    shape.sizes = axes_of({lines.length, 2, 4, 4, lines.count / 32});
    shape.stride_bytes = axes_of({size, pitch, 8 * pitch, 2 * pitch, 32 * pitch});
    shape.box = axes_of({kBoxRowBytes / size, 2, 4, 4, box_count / 32});
    corner = {"along", "0u", "0u", "0u", "line / 32u"};
  } else {
    // The last axis only moves the origin.
    const int64_t unit = kBoxAlignmentBytes / size;
    shape.sizes = axes_of({lines.length_period, lines.count_period, origin.largest() / unit + 1});
    shape.stride_bytes = axes_of({size, pitch, kBoxAlignmentBytes});
    shape.box = axes_of({kBoxRowBytes / size, box_count, 1});
    corner = {lines.length_period == lines.length ? "along" : fmt::format("along % {}u", lines.length_period),
              lines.count_period == lines.count ? "line" : fmt::format("line % {}u", lines.count_period),
              pass.code.quotient(origin, unit).text()};
  }
  shape.axes = corner.size();

  std::vector<std::string> places;
  for (std::string& coordinate : corner) {
    places.push_back(fmt::format("%{}", places.size() + 4));
    coordinate = fmt::format("\"r\"({})", coordinate);
  }
  const std::string map = "map_for_" + name;
  pass.code.line(fmt::format(
      "asm volatile(\"cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{} [%0], [%1, "
      "{{{}}}], "
      "[%2]{};\"",
      shape.axes, is_multicast ? ".multicast::cluster" : "", join(places, ", "), is_multicast ? ", %3" : ""));
  pass.code.line(
      fmt::format("    :: \"r\"(shared_address(to)), \"l\"({}), \"r\"(address_of(arrivals)), "
                  "\"h\"(uint16_t(receivers)), {} : \"memory\");",
                  map, join(corner, ", ")));
  pass.end();
  pass.draft.maps.push_back({map, pass.bind_for_reading(stored_under(pass.plan, pass.group, lines.operand)), shape});
}

}  // namespace wg
