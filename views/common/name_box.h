// A list to choose a name from, which shortens the chosen one where it has little room.
#pragma once

#include <QAbstractItemView>
#include <QComboBox>
#include <QStylePainter>

#include "views/common/shortening.h"

namespace wg {

class NameBox : public QComboBox {
 public:
  // An item may have a shorter text, which is shown where its own does not fit.
  static constexpr int kShortRole = Qt::UserRole + 1;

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
    if (fontMetrics().horizontalAdvance(option.currentText) > room.width() - 2 && currentData(kShortRole).isValid())
      option.currentText = currentData(kShortRole).toString();
    option.currentText = shortened(option.currentText, fontMetrics(), room.width() - 2);
    QStylePainter painter(this);
    painter.drawComplexControl(QStyle::CC_ComboBox, option);
    painter.drawControl(QStyle::CE_ComboBoxLabel, option);
  }
};

}  // namespace wg
