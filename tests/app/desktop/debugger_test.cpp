// The window as a debugger: the graph, faults, references, errors, traces and fixes.
#include <gmock/gmock.h>

#include <QComboBox>
#include <QLineEdit>
#include <QPlainTextEdit>

#include "capture/store/writer.h"
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/desktop/window.h"
#include "views/common/theme.h"
#include "views/graph/graph_view.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Debugger : public Window {
 protected:
  std::string label(const QString& name) { return named<QLabel>(window, name)->text().toStdString(); }
  std::string reason(const QString& view) {
    return named<QLabel>(*named(window, view), "reason")->text().toStdString();
  }
  std::string command() { return named<QPlainTextEdit>(window, "command")->toPlainText().toStdString(); }

  void click_tool(const QString& name) {
    for (QObject* holder : named<QAction>(window, name)->associatedObjects()) {
      if (auto* button = qobject_cast<QAbstractButton*>(holder)) return click(button);
    }
    FAIL() << "no tool " << name.toStdString();
  }

  void wait_for_set_up() {
    ASSERT_TRUE(eventually([&] { return !QString::fromStdString(label("status")).startsWith("Reading"); }));
  }

  void run() {
    wait_for_set_up();
    const auto before = window.session().capture();
    click(named(window, "run"));
    ASSERT_TRUE(eventually([&] { return named(window, "run")->isEnabled(); }));
    settle();
    ASSERT_NE(window.session().capture(), before) << named<QPlainTextEdit>(window, "log")->toPlainText().toStdString();
  }

  // Three groups in fp16: x w, then "it's big" (times 1000), then a root. x w is {1, 2, 90; -4, 5, 6}, so the second
  // overflows at [0, 2] and the third takes the root of -4000 at [1, 0].
  void run_faulty_model(bool check) {
    ModelWriter model;
    model.input("x", DType::F32, {"batch", int64_t{3}});
    model.initializer("w", tensor_from_reals(DType::F32, {3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 2}));
    model.initializer("gain", tensor_from_reals(DType::F32, {}, {1000}));
    model.node("it's big", "Mul", {model.node("matmul", "MatMul", {"x", "w"}), "gain"});
    model.output(model.node("root", "Sqrt", {"it's big"}));
    model.save(folder / "my model.onnx");
    write_npy(folder / "x.npy", tensor_from_reals(DType::F32, {2, 3}, {1, 2, 45, -4, 5, 3}));
    window.open(qs(folder / "my model.onnx"));
    wait_for_set_up();
    named<QLineEdit>(window, "--inputx=")->selectAll();
    QTest::keyClicks(named(window, "--inputx="), qs(folder / "x.npy"));
    QTest::keyClicks(named(window, "--runs"), "1");
    QTest::keyClicks(named(window, "--no-fuse="), "matm* root");
    QTest::keyClick(named(window, "--precision"), Qt::Key_Down);
    if (check) click(named(window, "--check"), {6, 8});
    run();
  }

  std::vector<std::string> column_of(const QString& view, int column) {
    std::vector<std::string> cells;
    const QAbstractItemModel* model = table_of(view)->model();
    for (int row = 0; row < model->rowCount(); ++row)
      cells.push_back(model->index(row, column).data().toString().toStdString());
    return cells;
  }

  void double_click(QWidget* widget, QPoint point) {
    QTest::mouseClick(widget, Qt::LeftButton, {}, point);
    QTest::mouseDClick(widget, Qt::LeftButton, {}, point);
    settle();
  }
};

TEST_F(Debugger, FirstFaultLeadsToTheElementAndNextToTheOneAfter) {
  run_faulty_model(false);
  click_tool("First fault");
  EXPECT_EQ(readout(), "[0, 2] = Inf");
  EXPECT_EQ(label("headline"), "it's big makes 1 infinity at [0, 2]");
  EXPECT_FALSE(named<QAction>(window, "Previous fault")->isEnabled());
  press(Qt::Key_F8);
  EXPECT_EQ(readout(), "[1, 0] = NaN");
  EXPECT_EQ(current_group(), "root");
  EXPECT_FALSE(named<QAction>(window, "Next fault")->isEnabled());
  press(Qt::Key_Left, Qt::AltModifier);
  EXPECT_EQ(readout(), "[0, 2] = Inf");

  click_link("Tensor", "Why, and what to try");
  click_cell(table_of("Faults"), 1, 2);
  EXPECT_EQ(current_group(), "root");
  click_link("Faults", "Show values");
  EXPECT_EQ(readout(), "[1, 0] = NaN");
}

TEST_F(Debugger, TheTraceFollowsTheCellAndLeadsBackToTheWriter) {
  run_faulty_model(false);
  click_tool("First fault");
  EXPECT_THAT(column_of("Trace", 1), testing::UnorderedElementsAre("90", "1000", "90000", "Inf"));
  EXPECT_EQ(read_cell(1, 1), "[1, 1] = 5000");
  settle();
  const std::vector<std::string> values = column_of("Trace", 1);
  ASSERT_THAT(values, testing::UnorderedElementsAre("5", "1000", "5000", "5000"));

  QTreeView* trace = table_of("Trace");
  const QModelIndex input = trace->model()->index(static_cast<int>(std::ranges::find(values, "5") - values.begin()), 1);
  trace->scrollTo(input);
  double_click(trace->viewport(), trace->visualRect(input).center());
  EXPECT_EQ(current_group(), "matmul");
  EXPECT_EQ(readout(), "[1, 1] = 5");
  EXPECT_EQ(column_of("Trace", 2).front(), "matmul over 3");
}

TEST_F(Debugger, TheOriginOfACellLeadsToItsFirstCause) {
  run_faulty_model(false);
  click_tool("First fault");
  click_link("Tensor", "Origin");
  settle();
  EXPECT_THAT(label("origin summary"), HasSubstr("The first +Inf is made by"));
  read_cell(1, 1);
  settle();
  ASSERT_THAT(column_of("Origin", 1), testing::ElementsAre("5000", "5"));
  QTreeView* steps = table_of("Origin");
  double_click(steps->viewport(), steps->visualRect(steps->model()->index(1, 1)).center());
  EXPECT_EQ(current_group(), "matmul");
}

TEST_F(Debugger, AnInputLeadsToItsWriterAtTheSameElement) {
  open_small();
  click_tab("Tensor");
  EXPECT_FALSE(named(window, "writer")->isEnabled());
  click_cell(table_of("Bindings"), 0, 2);
  EXPECT_EQ(read_cell(2, 1), "[0, 2, 1] = 309");
  click(named(window, "writer"));
  EXPECT_EQ(current_group(), "softmax 2");
  EXPECT_EQ(readout(), "[0, 2, 1] = 309");
  click_link("Tensor", "Trace");
  EXPECT_THAT(reason("Trace"), HasSubstr("does not say what 'softmax' computes"));
}

TEST_F(Debugger, TheFixIsSetUpFromTheCapturesOwnCommandAndWorks) {
  run_faulty_model(false);
  const std::string first = window.session().capture()->reader.path();
  // The form no longer holds that run.
  named<QLineEdit>(window, "--no-fuse=")->clear();
  named<QComboBox>(window, "--precision")->setCurrentIndex(0);
  click_tab("Faults");
  click_cell(table_of("Faults"), 0, 2);
  click_link("Faults", "Try --keep-fp32…");
  wait_for_set_up();
  EXPECT_THAT(command(), AllOf(HasSubstr(R"(--keep-fp32 'it'\''s big')"), HasSubstr("--precision fp16"),
                               HasSubstr("'--no-fuse=matm*' --no-fuse=root"), HasSubstr("x=" + folder / "x.npy"),
                               Not(HasSubstr(first))));
  run();
  click_tool("First fault");
  EXPECT_EQ(current_group(), "root");
  EXPECT_EQ(read_cell(0, 2), "[0, 2] = 300");

  click_tab("Errors");
  click_link("Errors", "Set up a run with --check");
  EXPECT_THAT(command(), AllOf(HasSubstr("--check"), HasSubstr("--keep-fp32")));
}

TEST_F(Debugger, ACheckedRunShowsReferencesDifferencesAndErrors) {
  run_faulty_model(true);
  click_tab("Errors");
  QWidget* plot = named(window, "error plot");
  click(plot, {plot->width() - 40, 60});
  EXPECT_EQ(current_group(), "root");
  click(plot, {70, 60});
  EXPECT_EQ(label("error readout"), "matmul  ·  local 0  ·  accumulated 0");

  press(Qt::Key_F10);
  press(Qt::Key_F10);
  click_tab("Tensor");
  // The kernel was fed an infinity, and the reference from the start never met one.
  for (const char* expected : {"Inf", "Inf", "0", "300", "Inf"}) {
    EXPECT_EQ(read_cell(0, 2), std::string("[0, 2] = ") + expected);
    QTest::keyClick(named(window, "form"), Qt::Key_Down);
    settle();
  }
}

TEST_F(Debugger, ErrorsFollowTheRange) {
  run_faulty_model(true);
  click_tab("Errors");
  QWidget* plot = named(window, "error plot");
  click(plot, {70, 60});
  ASSERT_EQ(current_group(), "matmul");
  named(window, "Timeline")->setFocus();
  press(Qt::Key_R);
  ASSERT_TRUE(window.session().range());
  click(plot, {plot->width() - 40, 60});
  EXPECT_THAT(label("error readout"), testing::StartsWith("matmul"));
  click_link("range note", "Clear range");
  click(plot, {plot->width() - 40, 60});
  EXPECT_EQ(current_group(), "root");
}

TEST_F(Debugger, TheSampleOverflowsAndItsOutputHidesIt) {
  click(named(window, "Hidden overflow"));
  EXPECT_THAT(command(), AllOf(HasSubstr("--check"), HasSubstr("--precision fp16")));
  QTest::keyClicks(named(window, "--runs"), "1");
  run();
  click_tool("First fault");
  EXPECT_EQ(current_group(), "/adapter/up/MatMul");
  EXPECT_THAT(readout(), testing::ContainsRegex(", 41] = -?Inf"));
  const capture::Reader& reader = window.session().capture()->reader;
  const TensorStats output = reader.tensor_snapshot(reader.find_tensor("logits")->id)->value.stats;
  EXPECT_EQ(output.nan_count + output.inf_count, 0);
}

TEST_F(Debugger, TheGraphSetsAndFollowsTheSelection) {
  open_small();
  click_tab("Graph");
  auto* graph = static_cast<GraphCanvas*>(named(window, "graph"));
  const auto heading_colour = [&](Id launch) {
    const QRectF box = graph->place_of(launch);
    return graph->grab().toImage().pixelColor(QPointF(box.center().x() + box.width() / 8, box.top() + 4).toPoint());
  };
  EXPECT_EQ(label("graph size"), "3 groups");
  EXPECT_EQ(heading_colour(4), theme().fault);
  QTest::keyClick(graph, Qt::Key_Home);
  EXPECT_LT(graph->place_of(1).bottom(), graph->place_of(2).top());
  EXPECT_EQ(graph->place_of(2), graph->place_of(3));
  EXPECT_NE(heading_colour(1), theme().fault);
  click(graph, graph->place_of(1).center().toPoint());
  EXPECT_EQ(current_group(), "embed");

  // A drag moves the graph, and selects nothing.
  const QRectF before = graph->place_of(4);
  QTest::mousePress(graph, Qt::LeftButton, {}, before.center().toPoint());
  QTest::mouseMove(graph, before.center().toPoint() + QPoint(40, 0));
  QTest::mouseRelease(graph, Qt::LeftButton, {}, before.center().toPoint() + QPoint(40, 0));
  EXPECT_NEAR(graph->place_of(4).left(), before.left() + 40, 1);
  EXPECT_EQ(current_group(), "embed");

  for (int i = 0; i < 6; ++i) QTest::keyClick(graph, Qt::Key_W);
  for (int i = 0; i < 8; ++i) QTest::keyClick(graph, Qt::Key_Up);
  EXPECT_NEAR(graph->place_of(1).top(), 0, 60);
  EXPECT_FALSE(QRectF(graph->rect()).contains(graph->place_of(4)));
  click_cell(table_of("Groups"), 2, 1);
  EXPECT_TRUE(QRectF(graph->rect()).contains(graph->place_of(4)));
  double_click(graph, graph->place_of(4).center().toPoint());
  EXPECT_EQ(read_cell(0, 0), "[0, 0, 0] = 400");
}

TEST_F(Debugger, ACaptureOfTimesAloneSaysWhatItLacks) {
  capture::Writer writer(folder / "times.wgcap");
  writer.set_info("model", "gone.onnx");
  writer.add_pass({.run = writer.add_run(capture::RunKind::Timed, 10),
                   .launch = writer.add_launch({.group = writer.add_group({}), .kernel = writer.add_kernel({})})});
  writer.finish();
  window.open(qs(folder / "times.wgcap"));
  settle();
  EXPECT_FALSE(named<QAction>(window, "First fault")->isEnabled());
  click_tab("Graph");
  EXPECT_THAT(reason("Graph"), HasSubstr("no graph of tensors"));
  click_tab("Faults");
  EXPECT_THAT(reason("Faults"), HasSubstr("too little to be checked"));
  click_link("Faults", "Set up a run with --check");
  EXPECT_THAT(label("problem"), HasSubstr("gone.onnx was not found"));
}

}  // namespace
}  // namespace wg
