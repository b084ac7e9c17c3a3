// A profile as a tree: scopes or lines from the outside in, or operators, lines and kernels over their callers.
#pragma once

#include <array>

#include "capture/analysis/profile/places.h"
#include "capture/analysis/profile/profile.h"

namespace wg::capture {

// The first two end in kernels. The others start with their subject, and end in its outermost caller.
enum class TreeOf { Scopes, Calls, OperatorCallers, LineCallers, KernelCallers };

struct TimeNode {
  enum class Kind { Whole, Range, Module, Operator, Line, Kernel, Missing };

  Kind kind = Kind::Whole;
  std::string name;
  std::string detail;  // A module's path, or a line with its file's whole path.
  size_t parent = 0;
  size_t depth = 0;
  std::vector<size_t> children;  // The heaviest first.
  double weight = 0;             // As Profile::weight_of() gives it.
  double passes = 0;
  double total_ns = 0;
  double self_ns = 0;  // Outside any other of its kind that it holds.
  double backward_ns = 0;
  // What stands for it: the heaviest sum of its heaviest stack.
  PassSum sum;
  size_t place = 0;  // Among that sum's scopes, or for a line, among its user's frames.

  bool is_scope() const { return kind == Kind::Range || kind == Kind::Module || kind == Kind::Operator; }
};

struct TimeTree {
  std::vector<TimeNode> nodes;                 // The first is the whole, and a parent comes before its children.
  std::map<std::array<Id, 3>, size_t> leaves;  // By scope, stack and launch.

  // From below the whole down to the leaf in which passes like this one count. Empty where there are none.
  std::vector<size_t> path_to(const Pass& pass) const;
};

// With `is_wanted`, only passes count that have a wanted name or detail on their way.
TimeTree time_tree(const Reader& reader, ProgramPlaces& places, const Profile& profile, TreeOf subject,
                   const std::function<bool(const std::string&)>& is_wanted = {},
                   const Progress& progress = no_progress);

}  // namespace wg::capture
