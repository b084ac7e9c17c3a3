// A model's graph before it runs, and that of one which cannot.
#include <gmock/gmock.h>

#include <QApplication>

#include "engine/onnx/model_writer.h"
#include "tests/app/desktop/window.h"
#include "views/graph/model_view.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class UnrunModel : public Window {
 protected:
  void open_graph(const ModelWriter& model) {
    model.save(folder / "m.onnx");
    window.open(qs(folder / "m.onnx"));
    press(Qt::Key_2, Qt::ControlModifier);
    ASSERT_TRUE(eventually([&] { return canvas()->isVisible() || !reason().ends_with("…"); }));
    ASSERT_TRUE(canvas()->isVisible()) << reason();
  }

  ModelCanvas* canvas() { return static_cast<ModelCanvas*>(named(window, "model graph")); }
  std::string reason() { return named<QLabel>(*named(window, "Model"), "reason")->text().toStdString(); }

  std::vector<std::string> details() {
    const QAbstractItemModel* model = named<QTreeView>(window, "node details")->model();
    std::vector<std::string> lines;
    for (int row = 0; row < model->rowCount(); ++row) {
      QStringList cells;
      for (int column = 0; column < 3; ++column) cells << model->index(row, column).data().toString();
      lines.push_back(cells.join('|').toStdString());
    }
    return lines;
  }
};

TEST_F(UnrunModel, ShowsAttributesAndWeightsWithNodesInAnyOrder) {
  ModelWriter model;
  model.input("x", DType::F32, {"batch", int64_t{3}, int64_t{8}, int64_t{8}});
  model.output(model.node("relu", "Relu", {"conv"}));
  model.node("conv", "Conv", {"x", model.weights("w", {16, 3, 3, 3}, 1)}, {{"strides", Shape{2, 1}}});
  open_graph(model);
  EXPECT_FALSE(named(window, "refusal")->isVisible());
  EXPECT_EQ(window.session().capture(), nullptr);
  canvas()->fit();
  click(canvas(), canvas()->place_of_box(1).center().toPoint());
  EXPECT_THAT(details(), ElementsAre("Node|conv|Conv", "Attribute|strides|[2, 1]", "Reads|x|f32 [batch, 3, 8, 8]",
                                     "Weight|w|f32 [16, 3, 3, 3]", "Writes|conv|"));
  press(Qt::Key_F, Qt::ControlModifier);
  QTest::keyClicks(QApplication::focusWidget(), "RELU\r");
  EXPECT_EQ(details().front(), "Node|relu|Relu");
  EXPECT_LT(canvas()->place_of_box(1).bottom(), canvas()->place_of_box(2).top());
}

TEST_F(UnrunModel, OpensOnTheNodeThatIsRefusedThoughItsWeightsAreMissing) {
  ModelWriter model;
  const std::string x = model.node("fine", "Relu", {model.input("x", DType::F32, {int64_t{4}})});
  model.output(model.node("odd", "Frobnicate",
                          {x, model.external_initializer("w", DType::F16, {4, 70'000}, "gone.bin")},
                          {{"mode", std::string("<b>fast</b>")}}));
  open_graph(model);
  EXPECT_THAT(named<QLabel>(window, "refusal")->text().toStdString(),
              testing::AllOf(HasSubstr("Frobnicate"), HasSubstr("gone.bin")));
  EXPECT_THAT(details(), ElementsAre("Node|odd|Frobnicate, not supported", "Attribute|mode|<b>fast</b>", "Reads|fine|",
                                     "Weight|w|f16 [4, 70000]", "Writes|odd|"));
}

}  // namespace
}  // namespace wg
