// The rows of Groups by module, operator or line: a tree, with total and own times.
#include "engine/base/text.h"
#include "views/common/profiles.h"
#include "views/common/widgets.h"
#include "views/groups/groups_view.h"

namespace wg {
namespace {

using capture::TimeNode;

Cell tree_time_cell(double time_ns, bool muted) {
  return {.text = time_ns > 0 ? qs(format_duration(time_ns)) : QString(), .number = time_ns, .muted = muted};
}

bool shows_self(const ShownTree& shown) {
  return shown.subject == capture::TreeOf::Scopes || shown.subject == capture::TreeOf::Calls;
}

Row tree_row(const OpenCapture& capture, const ShownTree& shown, size_t index) {
  const TimeNode& node = shown.tree.nodes[index];
  const bool is_kernel = node.kind == TimeNode::Kind::Kernel;
  std::vector<Cell> cells{{.text = qs(node.name),
                           .tooltip = shown.describe(index),
                           .muted = node.kind == TimeNode::Kind::Missing,
                           .alarming = shown.is_faulty[index],
                           .swatch = is_kernel ? capture.colour_of(node.sum.launch) : QColor()}};
  if (shown.profile->total_ns > 0) {
    const double share = node.total_ns / shown.profile->total_ns;
    cells.push_back(tree_time_cell(node.total_ns, false));
    cells.push_back({.text = format_share(share), .number = share, .bar = share});
    if (shows_self(shown)) cells.push_back(tree_time_cell(node.self_ns, true));
  }
  cells.push_back({.text = format_passes(node.passes), .number = node.passes, .muted = true});
  if (shown.tree.nodes[0].backward_ns > 0) cells.push_back(tree_time_cell(node.backward_ns, true));
  return {std::move(cells), shown.selection_of(index)};
}

}  // namespace

std::vector<Column> tree_columns(const ShownTree& shown) {
  std::vector<Column> columns{{"Name"}};
  if (shown.profile->total_ns > 0) {
    columns.insert(columns.end(), {{"Total", 7, true}, {"Share", 10, true}});
    if (shows_self(shown)) columns.push_back({"Self", 7, true});
  }
  columns.push_back({"Passes", 6, true});
  if (shown.tree.nodes[0].backward_ns > 0) columns.push_back({"Backward", 8, true});
  return columns;
}

// Level by level, so that where there are too many, it is the deepest that are only counted.
std::vector<Row> tree_rows(const OpenCapture& capture, const ShownTree& shown) {
  constexpr size_t kMostTreeRows = 12'000;
  constexpr size_t kMostSiblings = 2000;
  Row whole;
  std::vector<std::pair<size_t, Row*>> waiting{{0, &whole}};
  for (size_t next = 0; next < waiting.size(); ++next) {
    const auto [index, row] = waiting[next];
    const std::vector<size_t>& children = shown.tree.nodes[index].children;
    const size_t listed = waiting.size() < kMostTreeRows ? std::min(children.size(), kMostSiblings) : 0;
    for (size_t child = 0; child < listed; ++child) row->children.push_back(tree_row(capture, shown, children[child]));
    if (listed < children.size()) {
      row->children.push_back({{{.text = QString("%1 more").arg(children.size() - listed),
                                 .tooltip = "The filter or a range brings them out.",
                                 .muted = true}},
                               shown.selection_of(children[listed])});
    }
    for (size_t child = 0; child < listed; ++child) waiting.emplace_back(children[child], &row->children[child]);
  }
  return std::move(whole.children);
}

}  // namespace wg
