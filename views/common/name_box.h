// A list to choose a name from, which shortens the chosen one where it has little room.
#pragma once

#include <QAbstractItemView>
#include <QComboBox>
#include <QStylePainter>

#include "views/common/shortening.h"

namespace wg {

class NameBox : public QComboBox {
 public:
  NameBox() {
    setSizeAdjustPolicy(AdjustToMinimumContentsLengthWithIcon);
    setMinimumContentsLength(8);
  }

  void showPopup() override {
    constexpr int kWidestList = 600;
    view()->setMinimumWidth(std::min(view()->sizeHintForColumn(0) + 16, kWidestList));
    QComboBox::showPopup();
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QStyleOptionComboBox option;
    initStyleOption(&option);
    const QRect room = style()->subControlRect(QStyle::CC_ComboBox, &option, QStyle::SC_ComboBoxEditField, this);
    option.currentText = shortened(option.currentText, fontMetrics(), room.width() - 2);
    QStylePainter painter(this);
    painter.drawComplexControl(QStyle::CC_ComboBox, option);
    painter.drawControl(QStyle::CE_ComboBoxLabel, option);
  }
};

}  // namespace wg
