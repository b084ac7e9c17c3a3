// The Memory view of a program's allocations.
#include <gmock/gmock.h>

#include <QComboBox>
#include <QLabel>
#include <QPushButton>
#include <QTest>
#include <QTreeView>

#include "tests/support/made_up_allocations.h"
#include "tests/views/support.h"
#include "views/memory/memory_view.h"

namespace wg {
namespace {

class ProgramsMemory : public WindowTest {
 protected:
  void open(const MadeUpAllocations& training) {
    training.write(folder / "a.wgcap");
    session.show_stack = [this](Id stack) { shown_line = session.capture()->reader.stack(stack).at(0).line; };
    session.set_capture(std::make_shared<const OpenCapture>(folder / "a.wgcap"));
    view.resize(900, 480);
    view.show();
    settle();
    QCoreApplication::processEvents();
  }
  std::vector<std::string> holders() const {
    const QAbstractItemModel* model = named<QTreeView>(view, "holders")->model();
    std::vector<std::string> rows;
    rows.reserve(model->rowCount());
    for (int row = 0; row < model->rowCount(); ++row)
      rows.push_back(
          (model->index(row, 0).data().toString() + " " + model->index(row, 1).data().toString()).toStdString());
    return rows;
  }
  void follow_first_link() {
    for (QPushButton* link : view.findChildren<QPushButton*>()) {
      if (link->isVisible() && link->text() == "Show line") return QTest::mouseClick(link, Qt::LeftButton);
    }
  }

  Session session;
  MemoryView view{session};
  int64_t shown_line = 0;
};

TEST_F(ProgramsMemory, OpensOnThePeakByKindAndAClickShowsAnotherMoment) {
  open({});
  EXPECT_THAT(holders(),
              testing::ElementsAre("activations 32.0 MiB", "optimiser state 16.0 MiB", "outside the pool 10.0 MiB",
                                   "parameters 8.00 MiB", "gradients 4.00 MiB", "temporaries 2.00 MiB"));
  named<QComboBox>(view, "memory by")->setCurrentIndex(1);
  settle();
  EXPECT_THAT(holders(), testing::ElementsAre("layers.* 62.0 MiB", "(libnccl.so.2) 10.0 MiB"));
  QTest::mouseClick(named(view, "usage"), Qt::LeftButton, {}, {1, 60});
  settle();
  EXPECT_THAT(holders(), testing::ElementsAre(testing::EndsWith(" 10.0 MiB")));
}

TEST_F(ProgramsMemory, ALeaksLineIsOneClickAway) {
  open({.leak = 10 * kMiB});
  EXPECT_EQ(holders().at(0), "train.py:30 50.0 MiB");
  follow_first_link();
  EXPECT_EQ(shown_line, 30);
}

TEST_F(ProgramsMemory, AfterAnOutOfMemoryErrorItOpensOnThatMoment) {
  open({.refused = 300 * kMiB});
  EXPECT_THAT(holders(),
              testing::ElementsAre("optimiser state 16.0 MiB", "outside the pool 10.0 MiB", "parameters 8.00 MiB"));
  follow_first_link();
  EXPECT_EQ(shown_line, 40);
}

}  // namespace
}  // namespace wg
