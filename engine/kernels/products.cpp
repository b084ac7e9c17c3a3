// Matrix products, convolutions as products with an implicit right operand, and attention.
#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"
#include "engine/kernels/anchors.h"
#include "engine/kernels/hooks.h"
#include "engine/kernels/scalar.h"

namespace wg {
namespace {

struct Axis {
  const char* name;
  int64_t size;
};

// A hook's three parameters, as the coordinates of a dense tensor.
struct Coordinates {
  Axis batch, row, column;

  std::string parameters() const { return fmt::format("uint {}, uint {}, uint {}", batch.name, row.name, column.name); }
  Index operator()() const {
    return (variable(batch.name, batch.size) * row.size + variable(row.name, row.size)) * column.size +
           variable(column.name, column.size);
  }
};

// Whether a matrix operand is stored column by column.
bool is_transposed(const Graph& graph, const Group& group, ValueId id) {
  const auto is_member = [&](ValueId member) { return std::ranges::binary_search(group.members, member); };
  while (is_member(id) && (graph[id].is<Elementwise>() || is_reshape(graph, graph[id]))) id = graph[id].inputs[0];
  const auto* view = graph[id].as<View>();
  return is_member(id) && view != nullptr && !view->strides.empty() && view->strides.back() > 1;
}

void write_matmul_hooks(PassWriter& pass, const Value& value, const ProductSizes& sizes) {
  const Axis batch{"batch", sizes.batch};
  const Coordinates a{batch, {"m", sizes.m}, {"k", sizes.k}};
  const Coordinates b{batch, {"k", sizes.k}, {"n", sizes.n}};
  const Coordinates c{batch, {"m", sizes.m}, {"n", sizes.n}};
  pass.load_hook("load_a", a.parameters(), value.inputs[0], a);
  pass.load_hook("load_b", b.parameters(), value.inputs[1], b);
  pass.store_hook(c.parameters(), c);
  pass.draft.flag("A_ALONG_K", !is_transposed(pass.graph, pass.group, value.inputs[0]));
  pass.draft.flag("B_ALONG_K", is_transposed(pass.graph, pass.group, value.inputs[1]));
}

// The input's element under tap k of the window at place n, or zero in the padding.
void write_window_hook(PassWriter& pass, const Value& value, const ProductSizes& sizes) {
  const Conv& conv = *value.as<Conv>();
  const Shape input = pass.graph[value.inputs[0]].shape;
  const Shape window = pass.graph[value.inputs[1]].shape;
  const std::string_view type = computed_type(value.dtype);
  pass.begin(fmt::format("{} load_b(uint batch, uint k, uint n)", type));
  Code& code = pass.code;
  Index tap = variable("k", sizes.k);
  Index place = variable("n", sizes.n);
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
      const std::string name = code.fresh("at");
      const int64_t shift = conv.transposed ? pad : -pad;
      code.line(fmt::format("uint {} = {} {} {}u;", name,
                            conv.transposed ? fmt::format("{} - ({})", from.text(), reach.text()) : at.text(),
                            shift < 0 ? '-' : '+', std::abs(shift)));
      const int64_t spacing = conv.transposed ? stride : 1;
      outside.push_back(fmt::format("{} >= {}u", name, input[axis] * spacing));
      if (spacing > 1) outside.push_back(fmt::format("{} % {}u != 0u", name, spacing));
      at = code.quotient(variable(name, input[axis] * spacing), spacing);
    }
    flat = at * below + flat;
    below *= input[axis];
    tap = code.quotient(tap, window[axis]);
    place = code.quotient(place, value.shape[axis]);
  }
  if (!outside.empty()) code.line(fmt::format("if ({}) return {}(0);", join(outside, " || "), type));
  const Index channel = variable("batch", conv.groups) * (input[1] / conv.groups) + tap;
  code.line("return " + pass.evaluate(value.inputs[0], (place * input[1] + channel) * below + flat) + ";");
  pass.end();
}

// The product's batch is the convolution's group, m its output channel, and n its image and place.
void write_conv_hooks(PassWriter& pass, const Value& value, const ProductSizes& sizes) {
  const Coordinates a{{"batch", sizes.batch}, {"m", sizes.m}, {"k", sizes.k}};
  const Index batch = variable("batch", sizes.batch);
  const Index m = variable("m", sizes.m);
  pass.load_hook("load_a", a.parameters(), value.inputs[1], [&] {
    if (!value.as<Conv>()->transposed) return a();
    const int64_t taps = element_count(std::span(pass.graph[value.inputs[1]].shape).subspan(2));
    const Index k = variable("k", sizes.k);
    const Index channel = batch * (sizes.k / taps) + pass.code.quotient(k, taps);
    return (channel * sizes.m + m) * taps + pass.code.remainder(k, taps);
  });
  write_window_hook(pass, value, sizes);
  pass.store_hook("uint batch, uint m, uint n", [&] {
    const int64_t places = sizes.n / value.shape[0];
    const Index n = variable("n", sizes.n);
    const Index image = pass.code.quotient(n, places);
    return (image * value.shape[1] + batch * sizes.m + m) * places + pass.code.remainder(n, places);
  });
  pass.draft.flag("A_ALONG_K", true);
}

struct Tiling {
  int64_t m, n, k, items_m, items_n;

  int workgroup_size() const { return static_cast<int>(m / items_m * n / items_n); }
  int64_t workgroups(const ProductSizes& sizes) const {
    return sizes.batch * divide_up(sizes.m, m) * divide_up(sizes.n, n);
  }
};

// The largest tile that still keeps the device busy and is not mostly overhang.
Tiling choose_tiling(const ProductSizes& sizes, DType dtype, const Target& target) {
  if (target.is_cpu) return {sizes.m <= 16 ? 16 : 32, 32, 8, 4, 4};
  for (const Tiling& tiling : {Tiling{128, 128, 16, 8, 8}, Tiling{64, 64, 16, 4, 4}, Tiling{32, 32, 32, 2, 2}}) {
    const bool fits = bits_of(dtype) <= 32 || tiling.m < 128;
    if (fits && tiling.workgroups(sizes) * 2 >= target.limits.busy_workgroups && 2 * sizes.m > tiling.m &&
        2 * sizes.n > tiling.n)
      return tiling;
  }
  return {16, 16, 64, 1, 1};
}

}  // namespace

GroupSource generate_product(const Plan& plan, const Group& group, const Target& target) {
  const Value& value = plan.graph[group.anchor];
  const ProductSizes sizes = product_sizes(plan.graph, value);
  const bool tiled = sizes.m >= 4 || sizes.k > 256;
  PassWriter pass(plan, group, target, tiled ? "product.kernel" : "dot.kernel");
  pass.require_iterations(sizes.k * 3 / 2);
  value.is<Conv>() ? write_conv_hooks(pass, value, sizes) : write_matmul_hooks(pass, value, sizes);
  pass.draft.words["T"] = computed_type(value.dtype);
  auto& constants = pass.draft.constants;
  constants = {{"BATCH", sizes.batch}, {"M", sizes.m}, {"N", sizes.n}, {"K", sizes.k}};
  if (!tiled) return {{pass.finish(256, divide_up(value.count(), 256))}};

  const Tiling tiling = choose_tiling(sizes, value.dtype, target);
  constants.insert(constants.end(), {{"TILE_M", tiling.m},
                                     {"TILE_N", tiling.n},
                                     {"TILE_K", tiling.k},
                                     {"ITEMS_M", tiling.items_m},
                                     {"ITEMS_N", tiling.items_n}});
  return {{pass.finish(tiling.workgroup_size(), tiling.workgroups(sizes))}};
}

GroupSource generate_attention(const Plan& plan, const Group& group, const Target& target) {
  const Graph& graph = plan.graph;
  const Value& scores = graph[group.scores];
  const Value& anchor = graph[group.anchor];
  const ProductSizes sizes = product_sizes(graph, scores);
  const Axis batch{"batch", sizes.batch};
  const Axis query{"q", sizes.m};
  const Axis key{"k", sizes.n};
  const Axis head{"d", sizes.k};
  const Axis value_head{"d", anchor.shape.back()};

  PassWriter pass(plan, group, target, "attention.kernel");
  const auto load = [&](const char* name, ValueId id, const Coordinates& at) {
    pass.load_hook(name, at.parameters(), id, at);
  };
  load("load_query", scores.inputs[0], {batch, query, head});
  load("load_key", scores.inputs[1], {batch, head, key});
  load("load_value", anchor.inputs[1], {batch, key, value_head});
  const auto carry = [&](const char* name, const char* parameter, ValueId from, ValueId to) {
    const Coordinates at{batch, query, key};
    pass.begin(fmt::format("float {}({}, float {})", name, at.parameters(), parameter));
    pass.given(from, parameter);
    pass.code.line("return " + pass.evaluate(to, at()) + ";");
    pass.end();
  };
  carry("score", "product", group.scores, graph[group.softmax].inputs[0]);
  carry("weight", "probability", group.softmax, anchor.inputs[0]);
  const Coordinates result{batch, query, value_head};
  pass.store_hook(result.parameters(), result);

  // The tiles take under 32 KiB of shared memory at every width.
  const int64_t widest = std::max(head.size, value_head.size);
  const int64_t tile_q = widest <= 128 ? 16 : 8;
  const int64_t lanes = 128 / tile_q;
  pass.draft.constants = {{"QUERIES", query.size},         {"KEYS", key.size},      {"HEAD", head.size},
                          {"VALUE_HEAD", value_head.size}, {"WIDEST_HEAD", widest}, {"TILE_Q", tile_q},
                          {"TILE_K", 2 * tile_q},          {"LANES", lanes}};
  return {{pass.finish(128, batch.size * divide_up(query.size, tile_q))}};
}

}  // namespace wg
