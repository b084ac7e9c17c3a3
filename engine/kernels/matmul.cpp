#include "engine/kernels/matmul.h"

#include <fmt/core.h>

#include "engine/base/text.h"
#include "engine/plan/layout.h"

namespace wg {
namespace {

Index whole(const Axis& axis) { return variable(axis.name, axis.size); }

}  // namespace

std::string Coordinates::parameters() const {
  return fmt::format("uint {}, uint {}, uint {}", batch.name, row.name, column.name);
}

Index Coordinates::operator()() const { return (whole(batch) * row.size + whole(row)) * column.size + whole(column); }

Index lane_of_run(const Axis& axis, int64_t lanes, int64_t lane) {
  return variable(axis.name, divide_up(axis.size, lanes)) * lanes + Index{.offset = lane};
}

PassWriter::RunIndex Coordinates::runs_along_row(int64_t lanes) const {
  return [*this, lanes](int64_t lane) {
    return (whole(batch) * row.size + lane_of_run(row, lanes, lane)) * column.size + whole(column);
  };
}

PassWriter::RunIndex Coordinates::runs_along_column(int64_t lanes) const {
  return [*this, lanes](int64_t lane) {
    return (whole(batch) * row.size + whole(row)) * column.size + lane_of_run(column, lanes, lane);
  };
}

PassWriter::Spot under_window(PassWriter& pass, const Value& value, const Index& channel, Index tap, Index place) {
  const Conv& conv = *value.as<Conv>();
  const Shape input = pass.graph[value.inputs[0]].shape;
  const Shape window = pass.graph[value.inputs[1]].shape;
  Code& code = pass.code;
  Index flat;
  int64_t below = 1;
  std::vector<std::string> outside;
  for (size_t axis = input.size(); axis-- > 2;) {
    const int64_t stride = conv.strides[axis - 2];
    const int64_t pad = conv.pads_begin[axis - 2];
    const Index reach = code.remainder(tap, window[axis]) * conv.dilations[axis - 2];
    const Index from = code.remainder(place, value.shape[axis]);
    Index at = from * stride + reach;
    if (conv.transposed || pad != 0 || at.largest() >= input[axis]) {
      // A position before the start wraps around, so one comparison tests both ends.
      const int64_t shift = conv.transposed ? pad : -pad;
      const std::string unshifted = conv.transposed ? fmt::format("{} - ({})", from.text(), reach.text()) : at.text();
      const std::string name =
          code.bind(fmt::format("{} {} {}u", unshifted, shift < 0 ? '-' : '+', std::abs(shift)), UINT32_MAX).text();
      const int64_t spacing = conv.transposed ? stride : 1;
      outside.push_back(fmt::format("{} >= {}u", name, input[axis] * spacing));
      if (spacing > 1) outside.push_back(fmt::format("{} % {}u != 0u", name, spacing));
      at = code.quotient(variable(name, input[axis] * spacing), spacing);
    }
    flat = at * below + flat;
    below *= input[axis];
    if (axis > 2) tap = code.quotient(tap, window[axis]);
    place = code.quotient(place, value.shape[axis]);
  }
  return {(place * input[1] + channel) * below + flat, join(outside, " || ")};
}

DType unit_dtype(const Plan& plan, const Group& group) {
  return plan.stored.at(stored_under(plan, group, plan.graph[group.anchor].inputs[1])).dtype;
}

std::string_view unit_type_name(DType dtype) { return dtype == DType::F32 ? "tf32" : name_of(dtype); }

bool takes_tf32(const KernelSource& kernel) { return without_comments(kernel.text).find(".tf32") != std::string::npos; }

// The instruction names each of its sums.
std::string wgmma_statement(DType dtype, int64_t n, bool b_along_k) {
  std::string registers;
  std::string operands;
  for (int64_t i = 0; i < n / 2; ++i) {
    registers += fmt::format("{}%{}", i == 0 ? "" : (i % 16 == 0 ? ",\"\n      \"" : ", "), i);
    operands += fmt::format("{}\"+f\"(s[{}].x[{}])", i == 0 ? "" : (i % 4 == 0 ? ",\n        " : ", "), i / 8, i % 8);
  }
  const char* transposes = dtype == DType::F32 ? "" : (b_along_k ? ", 0, 0" : ", 0, 1");
  return fmt::format(
      "  asm volatile(\"wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} {{\"\n"
      "      \"{3}}}, %{4}, %{5}, 1, 1, 1{6};\"\n      : {7}\n      : \"l\"(a), \"l\"(b) : \"memory\");",
      n, 256 / bits_of(dtype), unit_type_name(dtype), registers, n / 2, n / 2 + 1, transposes, operands);
}

std::vector<Variant> matmul_variants(const Plan& plan, const Group& group, const Target& target) {
  if (group.anchor == kNoValue || !(plan.graph[group.anchor].is<MatMul>() || plan.graph[group.anchor].is<Conv>()))
    return {};
  const Method method = method_of(plan, group, target.limits, target.matrix_units != MatrixUnits::None);
  const bool is_attention = group.softmax != kNoValue;
  if (method == Method::Fp16) {
    std::vector<Variant> fitting;
    if (!is_attention) fitting = fp16_variants(plan, group, target);
    if (is_attention && unit_dtype(plan, group) == DType::F16) fitting = attention_variants(plan, group, target, true);
    const std::vector<Variant> better =
        is_attention ? warp_attention_variants(plan, group, target) : pipelined_variants(plan, group, target);
    if (!better.empty() && fitting.size() > 1) fitting.resize(1);
    fitting.insert(fitting.begin(), better.begin(), better.end());
    if (!fitting.empty()) return fitting;
  }
  if (method == Method::Tf32) {
    if (std::vector<Variant> fitting = pipelined_variants(plan, group, target); !fitting.empty()) return fitting;
  }
  if (is_attention) return attention_variants(plan, group, target, false);
  if (method == Method::Vector) return matvec_variants(plan, group, target);
  std::vector<Variant> variants = vectorised_variants(plan, group, target);
  const bool vectorised_leads = !target.is_cpu && matmul_sizes(plan.graph, plan.graph[group.anchor]).m >= 64 &&
                                plan.graph[group.anchor].count() >= target.limits.busy_workgroups * 64 * 32;
  std::vector<Variant> tiled = tiled_variants(plan, group, target);
  variants.insert(vectorised_leads ? variants.end() : variants.begin(), tiled.begin(), tiled.end());
  return variants;
}

}  // namespace wg
