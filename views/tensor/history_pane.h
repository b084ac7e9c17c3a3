// A recorded tensor's minimum, mean and maximum in each iteration. It needs only statistics.
#pragma once

#include "capture/analysis/values/profiles.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QLabel;

namespace wg {

class BandPlot;

class HistoryPane : public QWidget {
 public:
  explicit HistoryPane(Session& session);

  // Of the session's selection.
  void load();

 private:
  void show_profile(capture::SlotProfile profile);
  bool mark_selection();

  Session& session_;
  // What the plot is of, and its passes' places on it.
  std::weak_ptr<const OpenCapture> plotted_capture_;
  Selection plotted_;
  std::vector<std::pair<Id, int64_t>> places_;
  QLabel* note_;
  BandPlot* plot_;
  Jobs jobs_;
};

}  // namespace wg
