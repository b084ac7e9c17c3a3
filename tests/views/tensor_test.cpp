// The Tensor view's scales, its ways to an element, a struct's members, and a tensor over the iterations.
#include <gmock/gmock.h>

#include <QAbstractButton>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QTest>
#include <QTreeView>
#include <cstring>
#include <fstream>
#include <set>

#include "capture/store/iteration_runs.h"
#include "capture/store/writer.h"
#include "tests/views/support.h"
#include "views/tensor/plots.h"
#include "views/tensor/tensor_view.h"

namespace wg {
namespace {

constexpr const char* kParticleShader = R"(#version 450
struct Particle { vec3 direction; uint id; };
layout(binding = 0) buffer Y { float scale; Particle particles[]; };
void main() { particles[0].id = uint(scale); }
)";

class TensorReading : public WindowTest {
 protected:
  // A pass for each tensor, two to an iteration.
  void open(const std::vector<Tensor>& tensors, bool keeps_bytes = true, const std::string& spirv = {}) {
    using namespace capture;
    const std::string path = folder / "a.wgcap";
    Writer writer(path);
    const Id run = writer.add_run(RunKind::Recorded, 0);
    const Id kernel = writer.add_kernel({.name = "k", .api = "vulkan", .entry = "main"});
    if (!spirv.empty()) writer.add_code(kernel, {"spirv", spirv, true});
    const auto size = static_cast<int64_t>(tensors[0].bytes.span.size());
    const Location place{.kind = Location::Kind::Descriptor, .set = 0, .number = 0};
    const Id bindings =
        writer.add_bindings({{0, "output", writer.add_buffer({.name = "y", .size = size}), 0, size, 0, true, place}});
    const Id launch =
        writer.add_launch({0, writer.add_group({.name = "k", .kind = "kernel"}), kernel, "k", {}, 0, bindings});
    for (int64_t step = 0; const Tensor& tensor : tensors) {
      const Id pass =
          writer.add_pass({.run = run, .step = step, .launch = launch, .start_ns = 100 * step, .duration_ns = 50});
      writer.add_snapshot(pass, 0, Moment::After, writer.add_value(tensor, keeps_bytes));
      ++step;
    }
    writer.finish();
    if (tensors.size() > 1) replace_iteration_runs(path, {{0, 1, std::ssize(tensors), 1, 2}});
    session.set_capture(std::make_shared<const OpenCapture>(path));
    session.select({launch, 1, 0});
    view.resize(900, 500);
    view.show();
    draw();
  }
  // 256 × 256 values from -1 to 1 that rise down the rows, but for one of a million, and an infinity.
  void open_outlier() {
    std::vector<double> values(65536);
    for (size_t i = 0; i < values.size(); ++i) values[i] = double(i) / 32768 - 1;
    values[256 * 3 + 7] = 1e6;
    values[256 * 100 + 100] = INFINITY;
    open({tensor_from_reals(DType::F32, {256, 256}, values)});
  }
  static void draw() {
    QTest::qWait(60);
    settle();
    QCoreApplication::processEvents();
  }
  void type(const char* name, const QString& text) {
    auto* box = qobject_cast<QComboBox*>(named(view, name));
    QLineEdit* edit = box != nullptr ? box->lineEdit() : named<QLineEdit>(view, name);
    edit->selectAll();
    QTest::keyClicks(edit, text);
    QTest::keyClick(edit, Qt::Key_Return);
    draw();
  }
  void choose(const char* name, const QString& item) {
    auto* box = named<QComboBox>(view, name);
    ASSERT_GE(box->findText(item), 0);
    box->setCurrentIndex(box->findText(item));
    emit box->activated(box->currentIndex());
    draw();
  }
  void press(const char* name) {
    QTest::mouseClick(named<QAbstractButton>(view, name), Qt::LeftButton);
    draw();
  }
  std::string text(const char* name) const { return named<QLabel>(view, name)->text().toStdString(); }
  size_t colours_down_the_map() const {
    const QImage picture = named(view, "heat map")->grab().toImage();
    std::set<QRgb> colours;
    for (int y = picture.height() / 5; y < picture.height() * 4 / 5; ++y)
      colours.insert(picture.pixel(picture.width() * 2 / 3, y));
    return colours.size();
  }

  Session session;
  TensorView view{session};
};

TEST_F(TensorReading, AnOutlierNeedNotFlattenTheHeatMap) {
  open_outlier();
  EXPECT_EQ(colours_down_the_map(), 1U);
  press("log scale");
  EXPECT_GT(colours_down_the_map(), 20U);
  press("log scale");
  choose("value range", "No outliers");
  EXPECT_GT(colours_down_the_map(), 60U);
  type("value range", "5:6");
  EXPECT_EQ(colours_down_the_map(), 1U);
  type("value range", "1:-1");
  EXPECT_EQ(named<QComboBox>(view, "value range")->currentText(), "5:6");
}

TEST_F(TensorReading, TheFrameAroundTheOneInfinityLeavesItInSight) {
  open_outlier();
  type("go to", "[100, 100]");
  EXPECT_EQ(text("readout"), "[100, 100] = Inf");
  const QImage picture = named(view, "heat map")->grab().toImage();
  int pixels = 0;
  for (int y = 0; y < picture.height(); ++y) {
    for (int x = 0; x < picture.width(); ++x) pixels += picture.pixel(x, y) == kInfColour ? 1 : 0;
  }
  EXPECT_GE(pixels, 25);
}

TEST_F(TensorReading, AnElementIsReachedByItsIndexOrItsRank) {
  open_outlier();
  press("go to max");
  EXPECT_EQ(session.selection().element, 256 * 3 + 7);
  press("go to min");
  EXPECT_EQ(text("readout"), "[0, 0] = -1");
  type("go to", "-1, 2");
  EXPECT_EQ(session.selection().element, 256 * 255 + 2);
  type("go to", "256, 0");
  EXPECT_THAT(text("readout"), testing::HasSubstr("no element at that index"));
  choose("listed elements", "Largest |x|");
  auto* list = named<QTreeView>(view, "extremes");
  const auto index_at = [&](int row) { return list->model()->index(row, 1).data().toString().toStdString(); };
  EXPECT_EQ(index_at(0) + index_at(1) + index_at(2) + index_at(3), "[3, 7][0, 0][0, 1][255, 255]");
  list->setCurrentIndex(list->model()->index(3, 0));
  EXPECT_EQ(session.selection().element, 65535);
}

TEST_F(TensorReading, ALineRunsThroughTheCurrentElement) {
  open_outlier();
  type("go to", "3, 9");
  choose("plot kind", "Down column");
  QWidget* plot = named(view, "line plot");
  EXPECT_EQ(plot->property("points"), 256);
  QTest::mouseClick(plot, Qt::LeftButton, {}, {plot->width() - 2, 40});
  EXPECT_EQ(session.selection().element, 256 * 255 + 9);
}

TEST_F(TensorReading, AStructsMembersHaveTheirOwnTypesAndShapes) {
  std::ofstream(folder / "k.comp") << kParticleShader;
  ASSERT_EQ(std::system(("cd '" + folder.path() + "' && glslangValidator --quiet -V k.comp -o k.spv").c_str()), 0);
  // The array starts at byte 16. Particle n has the direction (n, n + 0.25, n + 0.5) and the id 70 + n.
  std::vector<std::byte> bytes(16 + 3 * 16);
  for (uint32_t n = 0; n < 3; ++n) {
    const std::array direction{float(n), float(n) + 0.25F, float(n) + 0.5F};
    const uint32_t id = 70 + n;
    std::memcpy(&bytes[16 + 16 * n], direction.data(), sizeof direction);
    std::memcpy(&bytes[28 + 16 * n], &id, sizeof id);
  }
  open({tensor_from_bytes(DType::U32, {16}, bytes)}, true, std::string(as_text(map_file(folder / "k.spv").span)));
  choose("member", "particles.direction");
  EXPECT_THAT(text("type"), testing::StartsWith("f32 3x3"));
  type("go to", "2, 1");
  EXPECT_EQ(text("readout"), "[2, 1] = 2.25");
  choose("member", "particles.id");
  type("go to", "1");
  EXPECT_EQ(text("readout"), "[1] = 71");
  choose("member", "scale");
  EXPECT_THAT(text("type"), testing::StartsWith("f32 scalar"));
}

// The kernel runs twice in each of four iterations. Its first turn makes a NaN in the third, and its second in the
// second.
TEST_F(TensorReading, StatisticsAloneShowATensorOverTheIterations) {
  std::vector<Tensor> tensors;
  for (const double value : {1.0, 2.0, 3.0, double(NAN), double(NAN), 6.0, 7.0, 8.0})
    tensors.push_back(tensor_from_reals(DType::F32, {2}, {0, value}));
  open(tensors, false);
  EXPECT_THAT(text("history note"), testing::HasSubstr("in 4 iterations. The first NaN is in iteration 3."));
  QWidget* plot = named(view, "history plot");
  QTest::mouseClick(plot, Qt::LeftButton, {}, {plot->width() - 20, 40});
  EXPECT_EQ(session.selection().pass, 7);
}

}  // namespace
}  // namespace wg
