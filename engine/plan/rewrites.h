// The named rewrites that make a graph ready for fusion. Each keeps the inputs and outputs, in order.
#pragma once

#include <functional>
#include <optional>

#include "engine/graph/builder.h"
#include "engine/plan/plan.h"

namespace wg {

// Copies a graph value by value. The rule sees each value with its inputs already renumbered, and may build what stands
// in for it, which then takes its name.
using Rule = std::function<std::optional<ValueId>(Builder& builder, const Graph& rebuilt, const Value& value)>;
Graph rebuild(const Graph& graph, const Rule& rule);

// Which values the outputs need.
std::vector<bool> live_values(const Graph& graph);
// The value under a chain of Views, or under those of them that are reshapes.
ValueId under_views(const Graph& graph, ValueId id);
ValueId under_reshapes(const Graph& graph, ValueId id);
// The number, if every element of the value is one constant.
std::optional<double> uniform_value(const Graph& graph, ValueId id);

Graph remove_dead_values(const Graph& graph);
// Constants that hold the very same bytes, as each turn of a loop may make, are read from the first of them.
Graph share_weights(const Graph& graph);
// Views of constants stay views, and quantised weights stay packed.
Graph fold_constants(const Graph& graph, const Progress& progress);
// The kernels for softmax and the norms work in f32, so in f64 these become reductions and elementwise steps.
Graph spell_out_f64_rows(const Graph& graph);
Graph split_wide_concats(const Graph& graph, const Limits& limits);
Graph split_long_matmuls(const Graph& graph, const Limits& limits);

// These replace values in place, and leave what they swallow dead. They spare the nodes marked as unfused.
void recognise_norms(Graph& graph, const std::vector<bool>& unfused_nodes);
void recognise_gelus(Graph& graph, const std::vector<bool>& unfused_nodes);

}  // namespace wg
