// From opening to the line of what no tensor's values show: a leak, a lack of memory, a crash and a race.
#include <gmock/gmock.h>

#include <QLabel>

#include "capture/store/halts.h"
#include "tests/app/desktop/window.h"
#include "tests/support/debugged_example.h"
#include "tests/support/made_up_allocations.h"

namespace wg {
namespace {

using testing::HasSubstr;

class Failures : public Window {
 protected:
  void open() {
    window.open(qs(path));
    settle();
  }
  std::string frame() {
    const QTreeView* stack = named<QTreeView>(window, "stack");
    return stack->isVisible() ? stack->currentIndex().data().toString().simplified().toStdString() : "";
  }
  std::string listed(int row) {
    const QAbstractItemModel* model = table_of("Faults")->model();
    return (model->index(row, 1).data().toString() + " | " + model->index(row, 2).data().toString()).toStdString();
  }
  std::string words_of(const QString& view) {
    QCoreApplication::processEvents();
    QStringList texts;
    for (const QLabel* label : named(window, view)->findChildren<QLabel*>()) {
      if (label->isVisible()) texts << label->text();
    }
    return texts.join('\n').toStdString();
  }

  std::string path = folder / "a.wgcap";
};

TEST_F(Failures, ALeaksLineIsOneClickAway) {
  MadeUpAllocations{.leak = 8 * kMiB}.write(path);
  open();
  EXPECT_TRUE(named(window, "Pass")->isVisible());
  click_link("Summary", "Show line");
  EXPECT_EQ(frame(), "train.py:30 · main");
}

TEST_F(Failures, ALackOfMemoryIsAFaultWithALine) {
  MadeUpAllocations{.refused = 2048 * kMiB}.write(path);
  open();
  press(Qt::Key_F8, Qt::ControlModifier);
  EXPECT_EQ(frame(), "train.py:40 · main");
  EXPECT_THAT(named<QLabel>(window, "source fault")->text().toStdString(), HasSubstr("2.00 GiB was asked for"));
  click_tab("Faults");
  EXPECT_EQ(listed(0), "out of memory | train.py:40");
  click_link("Faults", "Show memory");
  EXPECT_TRUE(named(window, "Memory")->isVisible());
}

TEST_F(Failures, ACrashIsListedWithItsLineAndScope) {
  using namespace capture;
  {
    Writer writer(path);
    const Id process = writer.add_process({.pid = 1});
    const int64_t queue = writer.add_queue({.name = "stream 7", .process = process});
    const Id scope = writer.add_scope({.kind = ScopeKind::Operator, .name = "aten::index"});
    const Id stack = writer.add_stack({{"/project/lookup.py", 37, "forward"}});
    const Id launch = writer.add_launch({.group = writer.add_group({.name = "gather"}),
                                         .kernel = writer.add_kernel({.name = "gather"}),
                                         .name = "gather"});
    const Id run = writer.add_run(RunKind::Recorded, 2000);
    writer.add_pass({0, run, 0, launch, queue, 0, 900});
    const Id pass = writer.add_pass({0, run, 1, launch, queue, 1000, 0, true, 0, scope, stack});
    write_halt(writer.next_record(), {.id = 1,
                                      .process = process,
                                      .cause = Halt::Cause::Failure,
                                      .failure = {"illegal_address", "an illegal access"},
                                      .count = 1,
                                      .launches = {{.pass = pass,
                                                    .queue = queue,
                                                    .state = UnfinishedLaunch::State::Running,
                                                    .name = "gather",
                                                    .scope = scope,
                                                    .stack = stack}}});
    writer.finish();
  }
  open();
  click_link("Summary", "Details");
  EXPECT_EQ(listed(0), "illegal address | lookup.py:37");
  EXPECT_EQ(table_of("Faults")->model()->index(0, 3).data(), "aten::index");
  EXPECT_THAT(words_of("Faults"), HasSubstr("gather was running on stream 7"));
  click_link("Faults", "Show line");
  EXPECT_EQ(frame(), "lookup.py:37 · forward");
  EXPECT_EQ(window.session().selection().pass, 2);
}

TEST_F(Failures, CheckingTheKernelsFindsARaceAndItsLines) {
  std::string shader(capture::kMirrorShader);
  shader.erase(shader.find("barrier();"), 10);
  capture::write_debugged_example(path, 48, shader);
  open();
  click_link("Summary", "Check the kernels");
  ASSERT_TRUE(table_of("Faults")->isVisible());
  EXPECT_EQ(listed(0), "race | mirror");
  EXPECT_THAT(words_of("Faults"), HasSubstr("tile[i % 4] = square(own);"));
  EXPECT_THAT(words_of("Faults"), HasSubstr("sum += tile[3 - i % 4];"));
  click_tab("Summary");
  EXPECT_THAT(words_of("Summary"), HasSubstr("race on tile"));
  EXPECT_THAT(words_of("Summary"), testing::Not(HasSubstr("have not been looked for")));
}

}  // namespace
}  // namespace wg
