// The toolbar's search over the names of scopes, lines, labels, groups, nodes, kernels and tensors.
#pragma once

#include <QWidget>

#include "views/common/jobs.h"
#include "views/common/table.h"

class QCompleter;
class QLineEdit;

namespace wg {

class SearchBox : public QWidget {
 public:
  explicit SearchBox(Session& session);
  void take_focus();

 private:
  // Scopes and lines are looked for in the steady iterations first, which is quick, and then in every pass.
  void search(const QString& text, bool choose_first, bool in_every_pass = false);
  void choose(int row);

  Session& session_;
  QLineEdit* edit_;
  TableModel* hits_;
  QCompleter* completer_;
  Jobs jobs_;
};

}  // namespace wg
