#include "capture/code/tiles/matmuls.h"

#include <algorithm>

#include "capture/analysis/values/definition.h"
#include "capture/code/tiles/call.h"
#include "engine/base/error.h"

namespace wg::tiles {
namespace {

// The input that a value only rearranges, pads or converts.
std::optional<ValueId> stored_source(const Graph& graph, ValueId id) {
  while (!graph[id].is<Input>()) {
    const Value& value = graph[id];
    if (value.is<Concat>()) {
      // Padding is a broadcast constant.
      const auto is_padding = [&graph](ValueId part) {
        return graph[graph[part].is<View>() ? graph[part].inputs[0] : part].is<Constant>();
      };
      const auto part = std::ranges::find_if_not(value.inputs, is_padding);
      if (part == value.inputs.end()) return std::nullopt;
      id = *part;
    } else if (value.is<View>() || value.is(ScalarOp::Cast) || value.is(ScalarOp::Dequantize)) {
      id = value.inputs[0];
    } else {
      return std::nullopt;
    }
  }
  return id;
}

// A row for each output pixel and a column for each tap, or if transposed, for each input pixel and channel.
Shape unfolded_image(const Graph& graph, const Value& value, const Conv& conv) {
  const Shape& image = graph[value.inputs[0]].shape;
  Shape pixels = conv.transposed ? image : value.shape;
  pixels[1] = 1;
  Shape taps = conv.transposed ? Shape{1, 1} : graph[value.inputs[1]].shape;
  taps[0] = 1;
  taps[1] = image[1] / conv.groups;
  Shape shape{element_count(pixels), element_count(taps)};
  if (conv.groups > 1) shape.insert(shape.begin(), conv.groups);
  return shape;
}

}  // namespace

std::vector<Matmul> matmuls_of(const capture::Reader& reader, capture::Id group) {
  const Progress progress = no_progress;
  const capture::Definition definition(reader, group, progress);
  const Graph& graph = definition.graph();
  const std::vector<capture::Term>& terms = definition.terms();
  const DType output = reader.tensor(terms.back().tensor).dtype;

  std::vector<Matmul> matmuls;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    const auto* conv = value.as<Conv>();
    if (conv == nullptr && !value.is<MatMul>()) continue;
    const Value& left = graph[value.inputs[0]];
    Matmul matmul{terms[id].node == 0 ? reader.group(group).name : reader.node(terms[id].node).name,
                  conv == nullptr ? left.shape : unfolded_image(graph, value, *conv), left.dtype};
    if (const std::optional<ValueId> source = stored_source(graph, value.inputs[0])) {
      const DType stored = reader.tensor(terms[*source].tensor).dtype;
      if (!c_name_of(stored).empty()) matmul.dtype = stored;
    } else {
      // Under --precision fp16 the terms keep the model's type, and only the tensors tell how floats are stored.
      if (left.dtype == graph.values.back().dtype && !c_name_of(output).empty()) matmul.dtype = output;
      matmul.note = "The group computes this operand; the model takes it as stored.";
    }
    if (conv != nullptr) {
      matmul.note = conv->transposed ? "The image is taken as a matrix of pixels by channels."
                                     : "The image is taken as already unfolded (im2col), pixels by taps.";
    }
    matmuls.push_back(std::move(matmul));
  }
  if (matmuls.empty()) throw bad_input("'{}' has no matmul or convolution", reader.group(group).name);
  return matmuls;
}

}  // namespace wg::tiles
