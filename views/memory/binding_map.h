// The ranges that a recording's passes bind, over pass order and offset: a band to a buffer, a page of passes at a
// time.
#pragma once

#include "views/common/session.h"

class QComboBox;
class QLabel;

namespace wg {

class BindingPlot;

class BindingMap : public QWidget {
 public:
  explicit BindingMap(Session& session);

  // Turns to the page of the selected pass.
  void follow_selection();

 private:
  void turn(int pages);

  Session& session_;
  QComboBox* scope_;
  QLabel* page_;
  BindingPlot* plot_;
};

}  // namespace wg
