// A job's folder in the window.
#include <gmock/gmock.h>

#include <QComboBox>
#include <filesystem>

#include "tests/app/desktop/window.h"
#include "tests/support/made_up_job.h"
#include "views/ranks/rank_map.h"

namespace wg {
namespace {

class RanksWindow : public Window {
 protected:
  RanksWindow() {
    std::filesystem::create_directory(folder / "job");
    MadeUpJob().write(folder / "job");
  }

  RankMap* map() { return static_cast<RankMap*>(named(window, "rank map")); }
  std::string open_name() { return std::filesystem::path(window.session().capture()->reader.path()).filename(); }
  std::string selected_kernel() {
    return window.session().capture()->reader.launch(window.session().selection().launch).name;
  }
  QColor colour_at(size_t row, size_t column) {
    return map()->grab().toImage().pixelColor(map()->box_of(row, column).center().toPoint());
  }
};

TEST_F(RanksWindow, AFolderOpensAtItsStraggler) {
  window.open(qs(folder / "job"));
  settle();
  ASSERT_TRUE(map()->isVisible());
  EXPECT_THAT(named<QLabel>(window, "straggler")->text().toStdString(), testing::StartsWith("Rank 3 is the straggler"));
  EXPECT_EQ(open_name(), "rank-3.wgcap");
  EXPECT_EQ(selected_kernel(), "matmul");
  EXPECT_EQ(colour_at(3, 4).rgb(), RankMap::waiting_colour(0).rgb());
  EXPECT_EQ(colour_at(0, 4).rgb(), RankMap::waiting_colour(1).rgb());
}

TEST_F(RanksWindow, TheStragglersLineIsOneClickAway) {
  window.open(qs(folder / "job"));
  settle();
  click_link("Ranks", "Show line");
  const QTreeView* stack = named<QTreeView>(window, "stack");
  ASSERT_TRUE(stack->isVisible());
  EXPECT_THAT(stack->currentIndex().data().toString().toStdString(), testing::HasSubstr("model.py:12"));
  EXPECT_EQ(open_name(), "rank-3.wgcap");
}

TEST_F(RanksWindow, ACellLeadsToItsRankAndCall) {
  window.open(qs(folder / "job"));
  settle();
  QTest::keyClick(named<QComboBox>(window, "rank columns"), Qt::Key_Down);
  settle();
  ASSERT_EQ(map()->map().columns.size(), 6);
  click(map(), map()->box_of(5, 1).center().toPoint());
  EXPECT_EQ(open_name(), "rank-5.wgcap");
  // The sum over all ranks is the ninth of an iteration's ten passes.
  EXPECT_EQ(window.session().selection().pass, 19);
  EXPECT_TRUE(map()->isVisible());
}

TEST_F(RanksWindow, OneRanksCaptureLeadsToItsFolder) {
  window.open(qs(folder / "job/rank-0.wgcap"));
  settle();
  click_tab("Ranks");
  click_link("Ranks", "Open the folder as a job");
  EXPECT_EQ(open_name(), "rank-3.wgcap");
}

}  // namespace
}  // namespace wg
