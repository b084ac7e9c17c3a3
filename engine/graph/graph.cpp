#include "engine/graph/graph.h"

#include <fmt/format.h>

#include <array>

namespace wg {
namespace {

std::string describe(const Rows& rows) { return fmt::format("rows={}x{}x{}", rows.outer, rows.length, rows.inner); }
std::string describe(const Shape& list) { return fmt::format("[{}]", fmt::join(list, ",")); }

std::string describe(const Input& /*input*/) { return "input"; }
std::string describe(const Constant& constant) {
  return constant.tensor.count() == 1 ? fmt::format("constant {}", constant.tensor.real(0)) : "constant";
}
std::string describe(const Elementwise& elementwise) { return std::string(name_of(elementwise.op)); }
std::string describe(const View& view) {
  return fmt::format("view offset={} strides={}", view.offset, describe(view.strides));
}
std::string describe(const Concat& concat) { return fmt::format("concat axis={}", concat.axis); }
std::string describe(const Gather& gather) { return fmt::format("gather axis={}", gather.axis); }
std::string describe(const Scatter& scatter) {
  static constexpr std::array kNames{"replace", "add", "mul", "min", "max"};
  return fmt::format("scatter {} axis={}", kNames[static_cast<size_t>(scatter.combine)], scatter.axis);
}
std::string describe(const Reduce& reduce) {
  static constexpr std::array kNames{"sum", "prod", "min", "max", "arg_min", "arg_max", "arg_min_last", "arg_max_last"};
  return fmt::format("reduce {} {}", kNames[static_cast<size_t>(reduce.kind)], describe(reduce.rows));
}
std::string describe(const Scan& scan) { return "scan " + describe(scan.rows); }
std::string describe(const TopK& top) {
  return fmt::format("top_k {} k={} {}", top.largest ? "largest" : "smallest", top.k, describe(top.rows));
}
std::string describe(const Softmax& softmax) {
  return fmt::format("{} {}", softmax.log ? "log_softmax" : "softmax", describe(softmax.rows));
}
std::string describe(const Normalize& norm) {
  return fmt::format("normalize {} epsilon={} {}", norm.centre ? "centred" : "rms", norm.epsilon, describe(norm.rows));
}
std::string describe(const MatMul& /*matmul*/) { return "matmul"; }
std::string describe(const Conv& conv) {
  return fmt::format("{} strides={} dilations={} pads={} groups={}", conv.transposed ? "conv_transposed" : "conv",
                     describe(conv.strides), describe(conv.dilations), describe(conv.pads_begin), conv.groups);
}

}  // namespace

bool is_reshape(const Graph& graph, const Value& value) {
  const View* view = value.as<View>();
  if (view == nullptr || value.count() != graph[value.inputs[0]].count()) return false;
  if (value.count() == 0) return true;
  const Shape dense = strides_of(value.shape);
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (value.shape[axis] > 1 && view->strides[axis] != dense[axis]) return false;
  }
  return view->offset == 0;
}

std::string print(const Graph& graph) {
  std::string text;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    text += fmt::format("%{}: {} {} = {}", id, name_of(value.dtype), format_shape(value.shape),
                        std::visit([](const auto& primitive) { return describe(primitive); }, value.primitive));
    for (const ValueId input : value.inputs) text += fmt::format(" %{}", input);
    if (!value.name.empty()) text += fmt::format(" \"{}\"", value.name);
    text += '\n';
  }
  return text;
}

}  // namespace wg
