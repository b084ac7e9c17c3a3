// The graph's two layouts, and the reading of a capture's command line.
#include "views/graph/layout.h"

#include <gmock/gmock.h>

#include <QDir>

#include "engine/base/error.h"
#include "tests/views/support.h"
#include "views/setup/options.h"
#include "views/setup/rerun.h"

namespace wg {
namespace {

// A chain with a skip over every second box.
struct Ladder {
  explicit Ladder(size_t count) {
    for (size_t box = 0; box < count; ++box) {
      sizes.emplace_back(200, 30 + box % 5 * 16);
      if (box >= 2 && box % 2 == 0) edges.push_back({box - 2, box});
      if (box >= 1) edges.push_back({box - box % 3 / 2 - 1, box});
    }
  }
  std::vector<QSizeF> sizes;
  GraphEdges edges;
};

void expect_readable(const Ladder& graph, const GraphLayout& layout) {
  ASSERT_EQ(layout.boxes.size(), graph.sizes.size());
  ASSERT_EQ(layout.curves.size(), graph.edges.size());
  for (size_t a = 0; a < layout.boxes.size(); ++a) {
    EXPECT_EQ(layout.boxes[a].size(), graph.sizes[a]);
    for (size_t b = a - std::min<size_t>(a, 40); b < a; ++b) EXPECT_FALSE(layout.boxes[a].intersects(layout.boxes[b]));
  }
  for (size_t i = 0; i < graph.edges.size(); ++i) {
    const QRectF from = layout.boxes[graph.edges[i].from];
    const QRectF to = layout.boxes[graph.edges[i].to];
    EXPECT_LT(from.bottom(), to.top());
    EXPECT_TRUE(from.adjusted(-2, -2, 2, 2).contains(layout.curves[i].first()));
    EXPECT_TRUE(to.adjusted(-2, -2, 2, 2).contains(layout.curves[i].last()));
  }
}

TEST(Layout, GraphvizPlacesBoxesApartWithEdgesRunningDown) {
  const Ladder graph(40);
  const GraphLayout layout = lay_out(graph.sizes, graph.edges, no_progress);
  EXPECT_TRUE(layout.by_graphviz);
  expect_readable(graph, layout);
}

TEST(Layout, AHugeGraphFallsBackToLayers) {
  const Ladder graph(10'000);
  const GraphLayout layout = lay_out(graph.sizes, graph.edges, no_progress);
  EXPECT_FALSE(layout.by_graphviz);
  expect_readable(graph, layout);
}

TEST(Layout, ACancelledLayoutIsLeftBehindAndTheNextOneWaitsItsTurn) {
  const Ladder large(1200);
  const auto cancel = [](std::string_view, int64_t, int64_t) { throw Error(Cause::Interrupted, "cancelled"); };
  EXPECT_THROW(lay_out(large.sizes, large.edges, cancel), Error);
  const Ladder small(10);
  expect_readable(small, lay_out(small.sizes, small.edges, no_progress));
}

TEST(Rerun, ACommandLineNeverSaysWhereToWrite) {
  OptionForm form([] {});
  for (const OptionSection& section : run_options()) {
    for (const Option& option : section.options) form.add(option);
  }
  form.set_arguments(shell_words("warpglass run --force m.onnx --outputs /out --only 'a b' --only=c --seed=7 --no-fuse "
                                 "--inputs data --device cuda"),
                     QDir("/models"));
  EXPECT_EQ(shell_line(form.arguments()).toStdString(),
            "--device cuda --no-fuse --only 'a b' --only c --inputs /models/data --seed 7");
}

}  // namespace
}  // namespace wg
