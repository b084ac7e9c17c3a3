// Calls of a model's own functions and the branches of its Ifs become plain nodes of its one graph.
#pragma once

#include "engine/onnx/source.h"

namespace wg {

// Names from inside a function or a branch get the outer node's name in front. A branch's nodes get a guard, and an If
// takes as inputs its condition, the results of its then-branch and those of its else-branch.
// A loop keeps its body, flattened too. What the body reads from outside becomes its last parameters, and the loop's
// last inputs; the attribute "captured" counts them.
void flatten(Source& source);

}  // namespace wg
