#include <gmock/gmock.h>
#include <qcustomplot.h>

#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QLineEdit>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QSpinBox>
#include <QTimer>

#include "capture/store/writer.h"
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/desktop/window.h"
#include "views/tensor/plots.h"

namespace wg {
namespace {

using testing::HasSubstr;

TEST_F(Window, RunsAModelAndShowsAKnownValue) {
  ModelWriter model;
  model.input("x", DType::F32, {"batch", int64_t{3}});
  model.initializer("w", tensor_from_reals(DType::F32, {3, 2}, {1, -1, 10, -2, 100, 0.5}));
  model.output(model.node("y", "Relu", {model.node("matmul", "MatMul", {"x", "w"})}));
  model.save(folder / "tiny model.onnx");
  write_npy(folder / "x.npy", tensor_from_reals(DType::F32, {2, 3}, {1, 2, 3, 4, 5, 6}));

  QTimer::singleShot(0, &window, [this] {
    auto* dialog = window.findChild<QFileDialog*>();
    auto* name = named<QLineEdit>(*dialog, "fileNameEdit");
    name->setText(qs(folder / "tiny model.onnx"));
    QTest::keyClick(name, Qt::Key_Return);
  });
  click(named(window, "Profile a model…"));
  auto* log = named<QPlainTextEdit>(window, "log");
  ASSERT_TRUE(eventually([&] { return !named<QLabel>(window, "status")->text().startsWith("Reading"); }));
  named<QLineEdit>(window, "--inputx=")->selectAll();
  QTest::keyClicks(named(window, "--inputx="), qs(folder / "x.npy"));
  QTest::keyClicks(named(window, "--dimbatch="), "2");
  QTest::keyClicks(named(window, "--runs"), "3");
  EXPECT_THAT(named<QPlainTextEdit>(window, "command")->toPlainText().toStdString(),
              testing::AllOf(HasSubstr("tiny model.onnx' -o "), HasSubstr("--runs 3"), HasSubstr("--dim batch=2")));

  click(named<QPushButton>(window, "run"));
  ASSERT_TRUE(eventually([&] { return named<QPushButton>(window, "run")->isEnabled(); }));
  settle();
  ASSERT_TRUE(named(window, "Summary")->isVisible()) << log->toPlainText().toStdString();
  EXPECT_EQ(window.session().capture()->timing.timed.count, 3);

  click_cell(table_of("Groups"), table_of("Groups")->model()->rowCount() - 1, 1);
  click_tab("Tensor");
  EXPECT_EQ(read_cell(1, 0), "[1, 0] = 654");  // 4·1 + 5·10 + 6·100
  EXPECT_EQ(read_cell(1, 1), "[1, 1] = 0");    // relu(-4 - 10 + 3)
  click_tab("Code");
  EXPECT_THAT(named(window, "Code")->findChild<QPlainTextEdit*>()->toPlainText().toStdString(), HasSubstr("main"));
}

// One pass of a CUDA kernel, which reads the codes {1, 2, 3} with the scales {0.5, 10} in blocks of 2.
void write_quantised_capture(const std::string& path) {
  capture::Writer writer(path);
  const Id kernel = writer.add_kernel({.name = "k", .api = "cuda", .properties = {{"registers", 40}}});
  writer.add_code(kernel, {"cuda", "void k() {}\n"});
  writer.add_code(kernel, {"cubin", "machine code", true});
  const Id codes = writer.add_tensor({.name = "w", .dtype = DType::I4, .shape = {1, 3}});
  const Id scales = writer.add_tensor({.name = "w.scales", .shape = {1, 2}});
  writer.add_quantisation({codes, {scales}, {}, {1, 3}, {1, 2}, {1, 2}});
  const Id launch = writer.add_launch(
      {.group = writer.add_group({}),
       .kernel = kernel,
       .bindings = writer.add_bindings({{.slot = 0, .tensor = codes}, {.slot = 1, .tensor = scales}})});
  const Id pass = writer.add_pass({.run = writer.add_run(capture::RunKind::Values, 1), .launch = launch});
  const auto before = capture::Moment::Before;
  writer.add_snapshot(pass, 0, before, writer.add_value(tensor_from_integers(DType::I4, {1, 3}, {1, 2, 3})));
  writer.add_snapshot(pass, 1, before, writer.add_value(tensor_from_reals(DType::F32, {1, 2}, {0.5, 10})));
  writer.finish();
}

TEST_F(Window, ShowsCodesScalesAndDecodedValuesAndSavesACubin) {
  write_quantised_capture(folder / "q.wgcap");
  window.open(qs(folder / "q.wgcap"));
  settle();
  click_tab("Tensor");
  for (const char* expected : {"[0, 1] = 2", "[0, 1] = 10", "[0, 1] = 1"}) {
    EXPECT_EQ(read_cell(1, 0), expected);  // A vector is shown as a column.
    QTest::keyClick(named(window, "form"), Qt::Key_Down);
    settle();
  }

  click_tab("Code");
  EXPECT_THAT(named<QLabel>(window, "resources")->text().toStdString(), HasSubstr("40 registers"));
  QTimer::singleShot(0, &window, [this] {
    auto* name = named<QLineEdit>(*window.findChild<QFileDialog*>(), "fileNameEdit");
    name->setText(qs(folder / "k.cubin"));
    QTest::keyClick(name, Qt::Key_Return);
  });
  click(named(window, "save right"));
  EXPECT_EQ(as_text(map_file(folder / "k.cubin").span), "machine code");
}

TEST_F(Window, TheTimelineDockFitsEachNewCapture) {
  capture::Writer writer(folder / "deep.wgcap");
  const Id run = writer.add_run(capture::RunKind::Timed, 10);
  writer.add_pass(
      {.run = run, .launch = writer.add_launch({.group = writer.add_group({}), .kernel = writer.add_kernel({})})});
  writer.add_label({.run = run, .name = "inner", .depth = 3});
  writer.finish();

  open_small();
  const int shallow = named(window, "Timeline dock")->height();
  window.open(qs(folder / "deep.wgcap"));
  settle();
  EXPECT_GT(named(window, "Timeline dock")->height(), shallow);
  window.open(qs(folder / "small.wgcap"));
  settle();
  EXPECT_EQ(named(window, "Timeline dock")->height(), shallow);
}

TEST_F(Window, AStoppedReplacementOpensItsPartialCapture) {
  ModelWriter model;
  model.output(model.node("y", "Relu", {model.input("x", DType::F32, {int64_t{4}})}));
  model.save(folder / "m.onnx");
  write_small_capture(folder / "old.wgcap");
  window.open(qs(folder / "m.onnx"));
  named<QLineEdit>(window, "-o")->setText(qs(folder / "old.wgcap"));
  named<QLineEdit>(window, "--runs")->setText("1000000");
  named<QAbstractButton>(window, "--force")->setChecked(true);
  press(Qt::Key_F5);
  ASSERT_TRUE(eventually([&] { return named<QLabel>(window, "status")->text().startsWith("Timing"); }));
  press(Qt::Key_F5, Qt::ShiftModifier);
  ASSERT_TRUE(eventually([&] { return window.session().capture() != nullptr; }));
  EXPECT_EQ(window.session().capture()->reader.path(), folder / "old.partial.wgcap");
}

TEST_F(Window, AFailedRunSaysWhyAndOpensNothing) {
  write_file(folder / "broken.onnx", as_bytes("not a model"));
  window.open(qs(folder / "broken.onnx"));
  press(Qt::Key_F5);
  ASSERT_TRUE(eventually([&] { return named<QPushButton>(window, "run")->isEnabled(); }));
  settle();
  EXPECT_THAT(named<QPlainTextEdit>(window, "log")->toPlainText().toStdString(), HasSubstr("broken.onnx"));
  EXPECT_EQ(window.session().capture(), nullptr);
}

TEST_F(Window, OpensADroppedCaptureAndStepsThroughIt) {
  write_small_capture(folder / "small.wgcap");
  QMimeData dragged;
  dragged.setUrls({QUrl::fromLocalFile(qs(folder / "small.wgcap"))});
  QDragEnterEvent enter({50, 200}, Qt::CopyAction, &dragged, Qt::LeftButton, {});
  QDropEvent drop({50, 200}, Qt::CopyAction, &dragged, Qt::LeftButton, {});
  QApplication::sendEvent(&window, &enter);
  QApplication::sendEvent(&window, &drop);
  settle();
  EXPECT_EQ(current_group(), "<b>head</b>");  // the slowest

  click_cell(table_of("Groups"), 0, 1);
  click_tab("Tensor");
  EXPECT_EQ(read_cell(2, 3), "[0, 2, 3] = 111");
  press(Qt::Key_F10);
  EXPECT_EQ(current_group(), "softmax 1");
  EXPECT_EQ(readout(), "[0, 2, 3] = 211");
  QTest::keyClick(named<QSpinBox>(window, "axis 0"), Qt::Key_Up);
  EXPECT_EQ(readout(), "[1, 2, 3] = 223");
  press(Qt::Key_F10, Qt::ShiftModifier);
  EXPECT_EQ(current_group(), "embed");
  press(Qt::Key_Left, Qt::AltModifier);
  EXPECT_EQ(current_group(), "softmax 1");
  press(Qt::Key_Right, Qt::AltModifier);
  EXPECT_EQ(current_group(), "embed");
}

TEST_F(Window, BindingsLeadToTheTensorAndItsWriter) {
  open_small();
  QTreeView* bindings = table_of("Bindings");
  click_cell(bindings, 0, 2);
  QTest::mouseDClick(bindings->viewport(), Qt::LeftButton, {}, bindings->visualRect(bindings->currentIndex()).center());
  settle();
  EXPECT_EQ(read_cell(0, 1), "[0, 0, 1] = 301");
  press(Qt::Key_C, Qt::ControlModifier);
  EXPECT_EQ(QApplication::clipboard()->text().toStdString(), "301\n");
  click_link("Bindings", "softmax 2");
  EXPECT_EQ(current_group(), "softmax 2");
}

TEST_F(Window, AFindingLeadsToTheNan) {
  open_small();
  click_cell(table_of("Groups"), 0, 1);
  click_link("Summary", "Show values");
  EXPECT_EQ(readout(), "[1, 2, 1] = NaN");
  EXPECT_EQ(read_cell(0, 0), "[1, 0, 0] = 412");
  click_link("Tensor", "1 NaN");
  EXPECT_EQ(readout(), "[1, 2, 1] = NaN");
  // The element is the second of four, in the last of three rows.
  auto* plot = named<QCustomPlot>(*named(window, "Tensor"), "heat map");
  const QImage picture = plot->grab().toImage();
  const QRect cells = plot->axisRect()->rect();
  EXPECT_EQ(picture.pixel(cells.left() + cells.width() * 3 / 8, cells.top() + cells.height() * 5 / 6), kNanColour);
}

TEST_F(Window, ReadsBytesAsAnotherTypeOrSaysWhyNot) {
  open_small();
  click_tab("Tensor");
  auto* layout = named<QLineEdit>(window, "read as");
  QTest::keyClicks(layout, "u32:6x4\r");
  settle();
  EXPECT_EQ(read_cell(0, 0), "[0, 0] = 1137180672");  // 400.0f is 0x43c80000
  QTest::keyClicks(layout, "00\r");
  settle();
  EXPECT_TRUE(named(*named(window, "Tensor"), "reason")->isVisible());
}

TEST_F(Window, TheTimelineSelectsAndFilters) {
  open_small();
  QWidget* timeline = named(window, "Timeline");
  const auto at = [&](int percent) {
    return QPoint(timeline->width() * percent / 100, timeline->fontMetrics().height() * 2);
  };
  click(timeline, at(45));
  EXPECT_EQ(current_group(), "softmax 2");
  QTest::mousePress(timeline, Qt::LeftButton, {}, at(70));
  QTest::mouseMove(timeline, at(90));
  QTest::mouseRelease(timeline, Qt::LeftButton, {}, at(90));
  settle();
  EXPECT_EQ(table_of("Groups")->model()->rowCount(), 1);
  click_link("Groups", "Clear range");
  EXPECT_EQ(table_of("Groups")->model()->rowCount(), 3);
}

TEST_F(Window, SearchSelectsByName) {
  open_small();
  press(Qt::Key_F, Qt::ControlModifier);
  QTest::keyClicks(QApplication::focusWidget(), "KERNEL1\r");
  settle();
  EXPECT_EQ(current_group(), "softmax 1");
}

TEST_F(Window, MissingBytesAndForeignFilesAreExplained) {
  open_small(false);
  click_tab("Tensor");
  EXPECT_THAT(named<QLabel>(*named(window, "Tensor"), "reason")->text().toStdString(),
              HasSubstr("Only statistics were kept: min 400"));

  write_file(folder / "notes.txt", as_bytes("not a capture"));
  window.open(qs(folder / "notes.txt"));
  settle();
  EXPECT_THAT(named<QLabel>(window, "problem")->text().toStdString(), HasSubstr("notes.txt"));
  EXPECT_EQ(current_group(), "<b>head</b>");
}

TEST_F(Window, RecentFilesAndDocksPersist) {
  open_small();
  named(window, "Timeline dock")->close();
  window.close();

  MainWindow second({WG_PROGRAM, WG_SAMPLES, qs(folder.path())});
  second.show();
  for (QPushButton* link : second.findChildren<QPushButton*>()) {
    if (link->text() == "small.wgcap") click(link);
  }
  EXPECT_TRUE(named(second, "Groups")->isVisible());
  EXPECT_FALSE(named(second, "Timeline")->isVisible());
}

}  // namespace
}  // namespace wg
