#include "engine/reference/indices.h"

namespace wg {

int64_t indexed_length(const Graph& graph, const Value& value) {
  return graph[value.inputs[0]].shape[value.is<Gather>() ? value.as<Gather>()->axis : value.as<Scatter>()->axis];
}

ValueId distinct_indices(const Graph& graph, const Value& value) {
  ValueId id = value.inputs[1];
  while (const View* view = graph[id].as<View>()) {
    int64_t distinct = 1;
    for (size_t axis = 0; axis < view->strides.size(); ++axis) {
      if (view->strides[axis] != 0) distinct *= graph[id].shape[axis];
    }
    if (distinct != graph[graph[id].inputs[0]].count()) break;
    id = graph[id].inputs[0];
  }
  return id;
}

std::optional<BadIndices> find_bad_indices(const Tensor& indices, int64_t length) {
  std::optional<BadIndices> bad;
  for (int64_t i = 0, count = indices.count(); i < count; ++i) {
    const int64_t index = indices.integer(i);
    if (index >= -length && index < length) continue;
    if (!bad) bad = BadIndices{i, index};
    ++bad->count;
  }
  return bad;
}

}  // namespace wg
