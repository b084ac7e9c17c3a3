// A program's allocations: leaks and out-of-memory errors, live memory over its run, and what held it at one moment.
#pragma once

#include "capture/analysis/memory/history.h"
#include "capture/analysis/memory/out_of_memory.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QComboBox;
class QLabel;
class QTreeView;
class QVBoxLayout;

namespace wg {

class ContentOrReason;
class PoolPlot;
class TableModel;
class UsagePlot;

class ProgramMemory : public QWidget {
 public:
  explicit ProgramMemory(Session& session);

  // Of a capture that has allocations, or null.
  void set_capture(std::shared_ptr<const OpenCapture> capture);
  void follow_range();

 private:
  struct Overview {
    std::vector<capture::DevicePeaks> devices;
    std::vector<capture::OutOfMemory> errors;
  };

  const capture::DevicePeaks& device() const;
  const capture::OutOfMemory* error() const;
  void show_overview(Overview overview);
  void load_device();
  void show_findings();
  void load_series();
  void load_moment(int64_t time_ns);
  void show_holdings();
  void show_source(Id stack);

  Session& session_;
  std::shared_ptr<const OpenCapture> capture_;
  ContentOrReason* body_;
  QComboBox* device_;
  QComboBox* by_;
  QLabel* figures_;
  QVBoxLayout* findings_;
  UsagePlot* usage_;
  TableModel* model_;
  QTreeView* table_;
  PoolPlot* pool_;

  Overview overview_;
  capture::MemoryGrowth growth_;
  std::optional<capture::MemorySeries> series_;
  std::shared_ptr<const capture::Holdings> holdings_;
  int64_t moment_ns_ = 0;
  std::vector<Id> row_stacks_;
  Jobs jobs_;
  Jobs plot_jobs_;
  Jobs moment_jobs_;
};

}  // namespace wg
