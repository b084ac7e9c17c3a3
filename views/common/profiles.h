// The sums by scope and line that several views draw from, worked out once. For jobs: any call may read the file.
#pragma once

#include <mutex>

#include "capture/analysis/profile/time_tree.h"
#include "capture/analysis/time/gaps.h"
#include "views/common/session.h"

namespace wg {

class Profiles {
 public:
  explicit Profiles(const OpenCapture& capture) : capture_(capture), places_(capture.reader) {}

  capture::ProgramPlaces& places() { return places_; }
  // With no range, the typical one.
  std::shared_ptr<const capture::Profile> profile(const std::optional<TimeRange>& range, const Progress& progress);
  // Those of the iteration that the capture opens on, where it has them.
  const std::map<std::string, capture::LabelPlace>& labels(const Progress& progress);
  const capture::Gaps& gaps(const Progress& progress);
  // By the line that a finding names. The line to blame for a gap is often no pass's.
  std::map<std::string, Id> stacks_of_gaps(const Progress& progress);

 private:
  const OpenCapture& capture_;
  capture::ProgramPlaces places_;
  std::mutex typical_mutex_;
  std::shared_ptr<const capture::Profile> typical_;
  std::mutex range_mutex_;
  TimeRange range_;
  std::shared_ptr<const capture::Profile> of_range_;
  std::mutex labels_mutex_;
  std::optional<std::map<std::string, capture::LabelPlace>> labels_;
  std::mutex gaps_mutex_;
  std::optional<capture::Gaps> gaps_;
};

// A tree, and what the views of it show alike.
struct ShownTree {
  ShownTree(const OpenCapture& capture, capture::TreeOf subject, const std::optional<TimeRange>& range,
            const QString& filter, const Progress& progress);

  Selection selection_of(size_t node) const;
  // From below the whole down to the selected scope or line, or else to the selected pass's leaf.
  std::vector<size_t> path_to(const OpenCapture& capture, const Selection& selection) const;
  // Its name, and a line each for its path, its time and its passes.
  QString describe(size_t node) const;

  capture::TreeOf subject;
  std::shared_ptr<const capture::Profile> profile;
  capture::TimeTree tree;
  std::vector<bool> is_faulty;  // By node.
};

// "12", or for a mean "12.5".
QString format_passes(double passes);

}  // namespace wg
