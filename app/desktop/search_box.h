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
  void search(const QString& text, bool choose_first);
  void choose(int row);

  Session& session_;
  QLineEdit* edit_;
  TableModel* hits_;
  QCompleter* completer_;
  Jobs jobs_;
};

}  // namespace wg
