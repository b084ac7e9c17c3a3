// The ranks of a job side by side: its findings, and who waits for whom.
#pragma once

#include "capture/analysis/ranks/job_findings.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QBoxLayout;
class QComboBox;

namespace wg {

class ContentOrReason;
class RankMap;

// Immutable, so jobs share it freely.
struct OpenJob {
  // Reads every capture, so it belongs in a job.
  OpenJob(const std::string& path, const Progress& progress);

  // The finding whose rank a user should see first, if any has one.
  const capture::JobFinding* first_lead() const;

  capture::Job job;
  std::vector<capture::JobFinding> findings;
};

class RanksView : public View {
 public:
  explicit RanksView(Session& shared);

  // Opens the capture of the rank that is to blame, and comes to the front. The job is shown for as long as the open
  // capture is one of its own. `opened` follows a success.
  void open_job(const QString& folder, Jobs& jobs, const std::function<void()>& opened = {});

 private:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;

  std::optional<size_t> shown_rank() const;
  void show_no_job();
  void show_job();
  void show_findings();
  void show_map();
  void go_to(
      size_t rank, Id pass, const std::function<void()>& arrived = [] {});
  void show_line(const std::string& source);

  std::shared_ptr<const OpenJob> job_;
  std::shared_ptr<const OpenJob> laid_out_;  // The one that the widgets show.
  ContentOrReason* body_ = nullptr;
  QBoxLayout* findings_ = nullptr;
  QBoxLayout* legend_ = nullptr;
  QComboBox* columns_;
  RankMap* map_;
  Jobs jobs_;
  Jobs opening_;
  Jobs line_jobs_;
};

}  // namespace wg
