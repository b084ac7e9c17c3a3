#include <gmock/gmock.h>

#include <QAbstractItemModelTester>
#include <QSemaphore>
#include <QTextDocument>

#include "capture/analysis/memory/buffer_use.h"
#include "capture/store/writer.h"
#include "engine/base/error.h"
#include "tests/views/support.h"
#include "views/bindings/bindings_view.h"
#include "views/common/painting.h"
#include "views/groups/groups_view.h"
#include "views/setup/child.h"
#include "views/tensor/value_model.h"

namespace wg {
namespace {

using testing::ElementsAre;

constexpr auto kWarn = QAbstractItemModelTester::FailureReportingMode::Warning;

TEST(Names, KeepWhatTellsThemApart) {
  EXPECT_EQ(telling_parts("/l.0/self/query/MatMul", "/Where", "/l.0/self/key/MatMul"), "query/MatMul");
  EXPECT_EQ(telling_parts("/l.1/Add", "/l.0/Add", ""), "l.1/Add");
  EXPECT_EQ(telling_parts("node_linear_3", "node_mul", ""), "linear_3");
  EXPECT_EQ(last_part("model.encoder.layer.0"), "layer.0");
}

std::vector<std::string> column_of(const QAbstractItemModel& model, int column, const QModelIndex& parent = {}) {
  std::vector<std::string> texts;
  for (int row = 0; row < model.rowCount(parent); ++row)
    texts.push_back(model.index(row, column, parent).data().toString().toStdString());
  return texts;
}

std::string loaded_text(const QModelIndex& index) {
  EXPECT_TRUE(eventually([&] { return index.data().isValid(); }));
  return index.data().toString().toStdString();
}

class Models : public WindowTest {
 protected:
  Models() {
    write_small_capture(folder / "small.wgcap");
    small = std::make_shared<OpenCapture>(folder / "small.wgcap");
  }

  std::shared_ptr<const OpenCapture> small;
};

TEST_F(Models, GroupsHoldTheirPassesAndRollUpAndFilter) {
  TableModel model(group_columns(), nullptr);
  const QAbstractItemModelTester tester(&model, kWarn);
  model.set_rows(group_rows(*small, {}));
  EXPECT_THAT(column_of(model, 1), ElementsAre("embed", "softmax", "<b>head</b>"));
  EXPECT_THAT(column_of(model, 4), ElementsAre("10.0%", "50.0%", "40.0%"));
  EXPECT_THAT(column_of(model, 1, model.index(1, 0)), ElementsAre("softmax 1", "softmax 2"));
  EXPECT_EQ(model.find_launch(3), model.index(1, 0, model.index(1, 0)));

  model.set_rows(group_rows(*small, {.roll_up = capture::RollUpBy::Kind}));
  EXPECT_THAT(column_of(model, 1), testing::UnorderedElementsAre("gather", "softmax"));
  EXPECT_THAT(column_of(model, 4), ElementsAre("50.0%", "50.0%"));

  model.set_rows(group_rows(*small, {.text = "logits"}));
  EXPECT_THAT(column_of(model, 1), ElementsAre("<b>head</b>"));
  model.set_rows(group_rows(*small, {.range = TimeRange{2000, 12'000}}));
  EXPECT_THAT(column_of(model, 1), ElementsAre("embed", "softmax"));
  EXPECT_THAT(column_of(model, 1, model.index(1, 0)), ElementsAre("softmax 1"));
}

TEST_F(Models, MarkupInANameStaysTextInItsTooltip) {
  TableModel model(group_columns(), nullptr);
  model.set_rows(group_rows(*small, {}));
  QTextDocument rendered;
  rendered.setHtml(model.index(2, 1).data(Qt::ToolTipRole).toString());
  EXPECT_THAT(rendered.toPlainText().toStdString(), testing::StartsWith("<b>head</b>"));
}

TEST_F(Models, BindingsShowEachSlotsStatistics) {
  TableModel model(binding_columns(*small), nullptr);
  const QAbstractItemModelTester tester(&model, kWarn);
  model.set_rows(binding_rows(*small, 4, small->timing.steps[3].pass));
  EXPECT_THAT(column_of(model, 2), ElementsAre("c", "y"));
  EXPECT_THAT(column_of(model, 4), ElementsAre("2x3x4", "2x3x4"));
  EXPECT_THAT(column_of(model, 7), ElementsAre("300", "400"));
  EXPECT_THAT(column_of(model, 9), ElementsAre("0", "1"));
}

TEST_F(Models, ValuesFollowAnyTwoAxes) {
  ValueModel model(nullptr, [](const QString& message) { FAIL() << message.toStdString(); });
  const QAbstractItemModelTester tester(&model, kWarn);
  model.set_slice(
      {small, small->reader.tensor_snapshot(2)->value, {.row_axis = 2, .column_axis = 0, .index = {0, 1, 0}}});
  EXPECT_EQ(model.rowCount(), 4);
  EXPECT_EQ(model.columnCount(), 2);
  EXPECT_EQ(loaded_text(model.index(3, 1)), "119");  // a[1, 1, 3]
}

TEST_F(Models, ALongAxisIsReachedByPages) {
  std::vector<int64_t> counting(250'000);
  for (int64_t i = 0; i < std::ssize(counting); ++i) counting[i] = i;
  capture::Value value{.dtype = DType::I32, .shape = {250'000}, .has_bytes = true};
  {
    capture::Writer writer(folder / "long.wgcap");
    value.id = writer.add_value(tensor_from_integers(value.dtype, value.shape, counting));
    writer.finish();
  }
  ValueModel model(nullptr, [](const QString& message) { FAIL() << message.toStdString(); });
  model.set_slice({std::make_shared<OpenCapture>(folder / "long.wgcap"), value, {.row_axis = 0, .index = {0}}});
  EXPECT_EQ(loaded_text(model.reach(249'999, 0)), "249999");
  EXPECT_EQ(model.rowCount(), 50'000);
  EXPECT_EQ(model.headerData(0, Qt::Vertical, Qt::DisplayRole).toInt(), 200'000);
  EXPECT_FALSE(model.reach(250'000, 0).isValid());
}

TEST_F(Models, BufferUseCountsATensorAsLiveAtItsLastStep) {
  const auto uses = capture::list_buffer_use(small->reader);
  ASSERT_EQ(uses.size(), 1);
  EXPECT_EQ(uses[0].total_bytes, 5 * 96);
  EXPECT_EQ(uses[0].peak_bytes, 2 * 96);
  EXPECT_EQ(uses[0].peak_step, 0);
}

using Background = WindowTest;

TEST_F(Background, TheNewestJobCancelsTheOlder) {
  std::vector<std::string> heard;
  Jobs jobs([&](const QString& message) { heard.push_back(message.toStdString()); });
  const auto hear = [&](const char* word) { heard.emplace_back(word); };
  QSemaphore started;
  jobs.start(
      [&](const Progress& progress) -> const char* {
        started.release();
        while (true) progress("endless", 0, 0);
      },
      hear);
  started.acquire();
  jobs.start([](const Progress&) { return "newest"; }, hear);
  settle();
  jobs.start([](const Progress&) -> const char* { throw bad_input("broken"); }, hear);
  settle();
  EXPECT_THAT(heard, ElementsAre("newest", "broken"));
}

TEST_F(Background, AChildReportsProgressAndStopsOnAnInterrupt) {
  Child child("/bin/sh");
  std::optional<Child::Result> result;
  std::string stage;
  child.start(
      {"-c", R"(trap 'exit 130' INT; printf 'a notice\nprogress\ttiming\t3\t20\n' >&2; while :; do sleep 0.01; done)"},
      {.finished = [&](const Child::Result& ended) { result = ended; },
       .progress =
           [&](const QString& name, qint64 done, qint64 total) {
             stage = fmt::format("{} {}/{}", name.toStdString(), done, total);
             child.stop();
           }});
  ASSERT_TRUE(eventually([&] { return result.has_value(); }));
  EXPECT_EQ(stage, "timing 3/20");
  EXPECT_EQ(result->status, Child::kInterrupted);
  EXPECT_EQ(result->messages.toStdString(), "a notice");
}

TEST_F(Background, AShellSplitsTheCommandLineBackIntoItsWords) {
  Child child("/bin/sh");
  std::optional<Child::Result> result;
  child.start({"-c", shell_line({"printf", "[%s]", "it's $HOME", "*", "", "a\n"})},
              {[&](const Child::Result& ended) { result = ended; }});
  ASSERT_TRUE(eventually([&] { return result.has_value(); }));
  EXPECT_EQ(result->output.toStdString(), "[it's $HOME][*][][a\n]");
}

}  // namespace
}  // namespace wg
