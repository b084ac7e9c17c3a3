// The blocks of a function in the order in which they can run, and which points of a run come before which.
#pragma once

#include "engine/spirv/expressions.h"

namespace wg::spirv {

struct Block {
  uint32_t label = 0;
  std::span<const Instruction> code;  // after the label; the last one leaves the block
  bool starts_loop = false;
  // Of a block that starts a loop: the variables and pointer parameters that the loop may write.
  std::vector<uint32_t> written_in_loop;
  bool calls_in_loop = false;
};

// Each comes after all that lead to it, but for the ends of loops.
std::vector<Block> order_blocks(const Module& module, std::span<const Instruction> function);

// The literals and labels of an OpSwitch, without its default.
std::vector<std::pair<int64_t, uint32_t>> cases_of(const Module& module, const Instruction& at);

// The tree of dominators, which grows as the code is followed. A point's ancestors are passed on every way to it.
class Points {
 public:
  using Point = uint32_t;
  static constexpr Point kStart = 0;

  explicit Points(Expressions& expressions) : expressions_(expressions), nodes_(1) {}

  // The condition holds from the new point on. It may be 0.
  Point add(Point parent, Expression condition = 0);
  bool dominates(Point first, Point second) const { return ancestor(second, nodes_[first].depth) == first; }
  Point meet(Point first, Point second) const;
  // What decides that `first` is reached rather than `second`, if one branch alone does; otherwise 0.
  Expression choice_of(Point first, Point second) const;
  Guard guard_of(Point point) const { return nodes_[point].guard; }

 private:
  struct Node {
    Point parent = kStart;
    Point jump = kStart;  // a further ancestor, so that any is found in a logarithmic number of steps
    uint32_t depth = 0;
    Expression condition = 0;
    Guard guard = 0;
  };

  Point ancestor(Point point, uint32_t depth) const;

  Expressions& expressions_;
  std::vector<Node> nodes_;
};

}  // namespace wg::spirv
