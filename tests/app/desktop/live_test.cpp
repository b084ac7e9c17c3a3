// The window on a capture that is being written, or whose device failed, and what Set-up finds and passes on.
#include <gmock/gmock.h>

#include <QFile>
#include <QLineEdit>
#include <QPlainTextEdit>

#include "capture/store/halts.h"
#include "capture/store/writer.h"
#include "engine/tensor/npy.h"
#include "tests/app/desktop/window.h"

namespace wg {
namespace {

using testing::HasSubstr;

class LiveWindow : public Window {
 protected:
  void begin_capture() {
    writer.emplace(folder / "live.wgcap");
    writer->set_info("source", "program");
    queue = writer->add_queue({.name = "stream 7", .process = writer->add_process({.pid = 1})});
    for (const char* name : {"forward", "backward", "update"}) {
      launches.push_back(writer->add_launch({.group = writer->add_group({.name = name, .kind = "kernel"}),
                                             .kernel = writer->add_kernel({.name = name, .api = "cuda"}),
                                             .name = name}));
    }
    run = writer->add_run(capture::RunKind::Recorded, 0);
  }

  // Each has three passes, and lasts 3 µs.
  void add_iterations(int count) {
    for (int pass = 0; pass < 3 * count; ++pass, ++step)
      writer->add_pass({0, run, step, launches[step % 3], queue, 1000 * step, 900});
    writer->set_run_duration(run, 1000 * step);
    writer->commit();
  }

  void write_halt(capture::Halt halt, Id pass) {
    halt.id = halt.process = halt.count = 1;
    halt.launches = {
        {.pass = pass, .queue = queue, .state = capture::UnfinishedLaunch::State::Running, .name = "backward"}};
    capture::write_halt(writer->next_record(), halt);
    writer->commit();
  }

  int64_t shown_passes() const {
    return window.session().capture() ? window.session().capture()->timing.whole.passes : 0;
  }
  std::string label(const char* name) { return named<QLabel>(window, name)->text().toStdString(); }
  std::string text_of(const char* name) { return named<QPlainTextEdit>(window, name)->toPlainText().toStdString(); }
  bool summary_says(const QString& text) {
    QCoreApplication::processEvents();
    return std::ranges::any_of(named(window, "Summary")->findChildren<QLabel*>(),
                               [&](const QLabel* each) { return each->isVisible() && each->text().contains(text); });
  }

  std::optional<capture::Writer> writer;
  std::vector<Id> launches;
  int64_t queue = 0;
  Id run = 0;
  int64_t step = 0;
};

TEST_F(LiveWindow, FillsInPausesUnderTheUsersHandAndOpensTheEnd) {
  begin_capture();
  add_iterations(10);
  window.open(qs(folder / "live.wgcap"));
  ASSERT_TRUE(eventually([&] { return named(window, "Live")->isVisible(); }));
  EXPECT_EQ(label("live passes"), "30 passes");

  add_iterations(10);
  ASSERT_TRUE(eventually([&] { return shown_passes() == 60; }));
  EXPECT_THAT(label("live iteration"), testing::EndsWith(": 3.00 µs"));
  EXPECT_GT(window.session().selection().pass, 50);

  settle();
  click_cell(table_of("Groups"), 0, 0);
  const Id chosen = window.session().selection().pass;
  add_iterations(10);
  write_halt({.seen_ns = 12'000'000'000}, 0);
  ASSERT_TRUE(eventually([&] { return !label("live trouble").empty(); }));
  EXPECT_EQ(label("live passes"), "90 passes");
  EXPECT_THAT(label("live trouble"), HasSubstr("stuck in backward for 12.0 s"));
  EXPECT_EQ(shown_passes(), 60);
  EXPECT_EQ(window.session().selection().pass, chosen);
  click(named(window, "live pause"));
  EXPECT_EQ(shown_passes(), 90);

  writer->finish();
  writer.reset();
  ASSERT_TRUE(eventually([&] { return window.session().capture()->reader.complete(); }));
  EXPECT_FALSE(named(window, "Live")->isVisible());
}

TEST_F(LiveWindow, AProgramThatIsRecordedFromTheWindowIsShownWhileItRuns) {
  click(named(window, "Record a program…"));
  named<QLineEdit>(window, "program")->setText("sh -c");
  named<QLineEdit>(window, "program arguments")
      ->setText("'\"$PROGRAM\" run \"$MODEL\" -o m.wgcap --device vulkan --runs 1 --quiet; exec sleep 600'");
  named<QLineEdit>(window, "environment")->setText("'PROGRAM=" WG_PROGRAM "' 'MODEL=" WG_SAMPLES "/cnn.onnx'");
  named<QLineEdit>(window, "working folder")->setText(qs(folder.path()));
  EXPECT_THAT(text_of("command"), HasSubstr("/cnn.onnx warpglass record -o "));
  press(Qt::Key_F5);
  ASSERT_TRUE(eventually([&] { return shown_passes() > 0; })) << text_of("log");
  EXPECT_TRUE(named(window, "Timeline")->isVisible());
  EXPECT_TRUE(named(window, "Live")->isVisible());
  press(Qt::Key_F5, Qt::ShiftModifier);
  ASSERT_TRUE(eventually([&] { return !window.session().capture()->reader.info("exit_status").empty(); }));
  EXPECT_FALSE(named(window, "Live")->isVisible());
}

TEST_F(LiveWindow, AFailedDeviceOpensOnTheKernelThatWasRunning) {
  begin_capture();
  add_iterations(10);
  write_halt({.cause = capture::Halt::Cause::Failure, .failure = {"illegal_address", "an illegal access"}}, 29);
  writer.reset();
  window.open(qs(folder / "live.wgcap"));
  settle();
  EXPECT_EQ(window.session().selection().pass, 29);
  EXPECT_TRUE(summary_says("backward used an illegal address"));
}

TEST_F(LiveWindow, SetUpRefusesAVariableWithoutAValue) {
  click(named(window, "Record a program…"));
  named<QLineEdit>(window, "program")->setText("true");
  named<QLineEdit>(window, "environment")->setText("A=1 VERBOSE");
  press(Qt::Key_F5);
  EXPECT_EQ(label("status"), "The environment takes NAME=VALUE, not VERBOSE");
}

TEST_F(LiveWindow, SetUpFindsTheInputsBesideAModelAndTheSummarySaysWhenTheyWereRandom) {
  ASSERT_TRUE(QFile::copy(WG_SAMPLES "/overflow.onnx", qs(folder / "m.onnx")));
  window.open(qs(folder / "m.onnx"));
  const auto first_input = [&]() -> QLineEdit* {
    for (QLineEdit* edit : window.findChildren<QLineEdit*>()) {
      if (edit->objectName().startsWith("--input") && edit->objectName().endsWith('=')) return edit;
    }
    return nullptr;
  };
  ASSERT_TRUE(eventually([&] { return first_input() != nullptr; }));
  EXPECT_EQ(first_input()->text(), "");
  const std::string name = first_input()->objectName().mid(7).trimmed().chopped(1).toStdString();
  press(Qt::Key_F5);
  ASSERT_TRUE(eventually([&] { return shown_passes() > 0; })) << text_of("log");
  settle();
  EXPECT_TRUE(summary_says("The inputs were random"));

  write_npy(folder / (name + ".npy"), tensor_from_reals(DType::F32, {1}, {0}));
  window.open(qs(folder / "m.onnx"));
  ASSERT_TRUE(eventually([&] { return first_input() != nullptr; }));
  EXPECT_THAT(text_of("command"), HasSubstr("--input " + name + "=" + folder / (name + ".npy")));
}

}  // namespace
}  // namespace wg
