#include <gmock/gmock.h>

#include "capture/store/tuning.h"
#include "tests/app/desktop/window.h"
#include "tests/support/made_up_run.h"
#include "views/common/table.h"
#include "views/roofline/roofline_plot.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class RooflineWindow : public Window {
 protected:
  void open(const std::string& path) {
    window.open(qs(path));
    settle();
    // Qt shows the widgets that the last job added in the loop's next turn.
    QCoreApplication::processEvents();
  }

  RooflinePlot* plot() { return static_cast<RooflinePlot*>(named(window, "roofline plot")); }

  // What a view's labels and tables show, a line to a label or a row.
  std::string words_of(const QString& view) {
    QStringList lines;
    for (const QLabel* label : named(window, view)->findChildren<QLabel*>()) {
      if (label->isVisible()) lines << label->text();
    }
    for (const QTreeView* table : named(window, view)->findChildren<QTreeView*>()) {
      const QAbstractItemModel& model = *table->model();
      for (int row = 0; table->isVisible() && row < model.rowCount(); ++row) {
        QStringList cells;
        for (int column = 0; column < model.columnCount(); ++column)
          cells << model.index(row, column).data().toString();
        lines << cells.join('|');
      }
    }
    return lines.join('\n').toStdString();
  }
};

TEST_F(RooflineWindow, FollowsAndMovesTheSelection) {
  write_counted_capture(folder / "a.wgcap");
  open(folder / "a.wgcap");
  EXPECT_THAT(words_of("Summary"), AllOf(HasSubstr("400 µs\nBound by memory"), HasSubstr("<b>gemm</b> takes 200 µs")));
  EXPECT_THAT(words_of("Summary"), AllOf(HasSubstr("memory ceiling\n1.00 TB/s"), HasSubstr("\n228 KiB")));
  click(named(window, "arithmetic_bound"));
  ASSERT_TRUE(plot()->isVisible());
  EXPECT_EQ(window.session().selection().pass, 2);
  EXPECT_EQ(plot()->marked(), 1);
  EXPECT_THAT(words_of("Roofline"), AllOf(HasSubstr("hardware counters"), HasSubstr("700 FLOP/B")));

  plot()->replot();
  // The stream has the least intensity, and the matmul the most arithmetic.
  EXPECT_LT(plot()->centre_of(0).x(), plot()->centre_of(2).x());
  EXPECT_LT(plot()->centre_of(1).y(), plot()->centre_of(0).y());
  click(plot(), plot()->centre_of(2).toPoint());
  EXPECT_EQ(window.session().selection().pass, 3);
  EXPECT_THAT(words_of("Roofline"), HasSubstr("100 GB/s"));

  press(Qt::Key_F10);
  EXPECT_FALSE(plot()->marked());
  EXPECT_THAT(words_of("Roofline"), HasSubstr("No counters were read"));
}

TEST_F(RooflineWindow, SaysWhyItHasNothing) {
  MadeUpRun run(folder / "a.wgcap");
  run.pass(run.launch("k", {}), 1000);
  run.writer.add_loss({"counters", 1, "permission is denied"});
  run.writer.finish();
  open(folder / "a.wgcap");
  click_tab("Roofline");
  EXPECT_THAT(words_of("Roofline"), HasSubstr("Permission is denied."));
  open_small();
  click_tab("Roofline");
  EXPECT_FALSE(plot()->isVisible());
  EXPECT_THAT(words_of("Roofline"), HasSubstr("--counters"));
}

// Expected values are facts of tests/fixtures/h100_pytorch.py. Passes 215 to 219 are its inspected step.
TEST_F(RooflineWindow, EveryViewShowsARealCapture) {
  open(WG_FIXTURES "/h100_pytorch.wgcap");
  EXPECT_THAT(words_of("Summary"),
              AllOf(HasSubstr("219\nof 6 kernels"), HasSubstr("Bound by launches"), HasSubstr("H100")));
  EXPECT_THAT(words_of("Groups"),
              AllOf(HasSubstr("|warm-up|53|"), HasSubstr("|step|159|"), HasSubstr("|inspected|5|disturbed")));
  EXPECT_TRUE(named(window, "Timeline")->isVisible());

  click(named(window, "memory_bound"));
  EXPECT_EQ(window.session().selection().pass, 216);
  EXPECT_THAT(words_of("Roofline"), AllOf(HasSubstr("Bound by|memory"), HasSubstr("DRAM read|256 MiB")));
  EXPECT_THAT(words_of("Bindings"), AllOf(HasSubstr("grid 65536×1×1"), HasSubstr("256 MiB")));
  plot()->replot();
  click(plot(), plot()->centre_of(1).toPoint());
  EXPECT_THAT(words_of("Roofline"), AllOf(HasSubstr("nvjet"), HasSubstr("Bound by|arithmetic")));

  press(Qt::Key_F10);
  press(Qt::Key_F10);
  click_tab("Tensor");
  EXPECT_THAT(words_of("Tensor"), HasSubstr("bf16"));
  EXPECT_EQ(readout(), "[0] = 2");
  click_tab("Memory");
  EXPECT_TRUE(named(window, "binding map")->isVisible());
  for (const auto& [view, words] : {std::pair{"Graph", "no graph"},
                                    {"Code", "no code"},
                                    {"Faults", "sqrt_kernel_cuda> makes 1 NaN"},
                                    {"Errors", "no reference"},
                                    {"Compare", "with another"}}) {
    click_tab(view);
    EXPECT_THAT(words_of(view), HasSubstr(words));
  }
  window.session().reveal("Pass");
  settle();
  EXPECT_THAT(words_of("Pass"), HasSubstr("cuLaunchKernel"));
}

TEST_F(RooflineWindow, TuningShowsEveryVariantAndWhyTheWinnerWon) {
  {
    MadeUpRun run(folder / "a.wgcap");
    const Id timed = run.writer.add_run(capture::RunKind::Timed, 1'050'000);
    run.writer.add_pass({.run = timed, .launch = run.launch("relu", {}), .duration_ns = 900'000});
    run.writer.add_pass(
        {.run = timed, .step = 1, .launch = run.launch("gemm", {}), .start_ns = 900'000, .duration_ns = 150'000});
    run.writer.add_tuning({2,
                           2,
                           false,
                           1,
                           {{"small", "timed", 400'000, 100},
                            {"<b>large</b>", "timed", 100'000, 100},
                            {"middle", "timed", 125'000, 100},
                            {"huge", "failed", NAN, NAN, "too many registers"},
                            {"odd", "untried"}}});
    run.writer.finish();
  }
  open(folder / "a.wgcap");
  window.session().reveal("Tuning");
  settle();
  EXPECT_THAT(words_of("Tuning"), HasSubstr("no variants to choose from"));
  click_link("Tuning", "Select the slowest of them");
  EXPECT_THAT(
      words_of("Tuning"),
      AllOf(HasSubstr("'<b>large</b>' won, in 20.0% less time than 'middle' and 75.0% less than the best guess. "
                      "1 variant failed to compile or run. 1 variant did not fit the time budget."),
            HasSubstr("huge: too many registers"),
            HasSubstr("small|400 µs|×4.0\n<b>large</b>|100 µs|chosen\nmiddle|125 µs|+25%\nhuge|–|failed")));
  EXPECT_EQ(table_of("Tuning")->model()->index(1, 2).data(TableModel::kBarRole), 0.25);

  open_small();
  EXPECT_THAT(words_of("Tuning"), HasSubstr("No kernel in this capture was tuned."));
}

}  // namespace
}  // namespace wg
