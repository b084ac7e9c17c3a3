// The capture at a glance: its headline figures, where the time goes, and findings that link to their evidence.
#pragma once

#include "capture/analysis/time/bottlenecks.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QVBoxLayout;

namespace wg {

class SummaryView : public View {
 public:
  explicit SummaryView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override;

 private:
  struct SlowLines {
    struct Line {
      QString name;
      QString module;
      double time_ns = 0;
      double share = 0;
      Selection target;
    };
    QString extent;
    std::vector<Line> lines;
  };
  static SlowLines slowest_lines(const OpenCapture& capture, const std::optional<TimeRange>& range,
                                 const Progress& progress);

  void show_figures();
  void show_range_figures(const std::vector<capture::Bundle>& kernels);
  void show_kernels(const std::vector<capture::Bundle>& kernels);
  void show_lines(const SlowLines& slow);
  void add_explanation();
  void add_findings();
  std::vector<QWidget*> links_of(size_t finding);
  void show_line_of_leak(const std::string& title);
  void offer_emulation();
  void show_bottlenecks(const std::vector<capture::Bottleneck>& bottlenecks, const std::map<std::string, Id>& stacks);
  void add_details();

  Jobs jobs_, range_jobs_, line_jobs_, leak_jobs_;
  QVBoxLayout* page_;
  QVBoxLayout* figures_ = nullptr;
  QVBoxLayout* kernels_ = nullptr;
  // Filled by jobs, so that opening does not wait for them.
  QVBoxLayout* lines_ = nullptr;
  QVBoxLayout* bottlenecks_ = nullptr;
};

}  // namespace wg
