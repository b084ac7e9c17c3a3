#include "views/common/profiles.h"

#include "engine/base/text.h"
#include "views/common/widgets.h"

namespace wg {

std::shared_ptr<const capture::Profile> Profiles::profile(const std::optional<TimeRange>& range,
                                                          const Progress& progress) {
  const std::scoped_lock lock(range ? range_mutex_ : typical_mutex_);
  if (!range) {
    if (!typical_) {
      typical_ = std::make_shared<const capture::Profile>(
          capture::typical_profile(capture_.reader, capture_.timing, capture_.iterations, progress));
    }
    return typical_;
  }
  if (!of_range_ || range_ != *range) {
    of_range_ = std::make_shared<const capture::Profile>(capture::profile_between(
        capture_.reader, capture_.timing, capture_.timeline, range->start_ns, range->end_ns, progress));
    range_ = *range;
  }
  return of_range_;
}

const std::map<std::string, capture::LabelPlace>& Profiles::labels(const Progress& progress) {
  const std::scoped_lock lock(labels_mutex_);
  if (labels_) return *labels_;
  // The host runs ahead of the device.
  const auto first = capture_.timeline.find_pass(capture_.steady ? capture_.steady->first_pass : 0);
  const auto call = first ? capture_.timeline.call_of(*first) : std::nullopt;
  const int64_t from_ns = call ? call->start_ns : first ? first->start_ns : capture_.timeline.start_ns();
  labels_ = capture::label_places(capture_.reader, capture_.timeline, capture_.timing.typical_run, from_ns, progress);
  return *labels_;
}

const capture::Gaps& Profiles::gaps(const Progress& progress) {
  const std::scoped_lock lock(gaps_mutex_);
  const Id run = capture_.timing.typical_run;
  if (!gaps_)
    gaps_ = run == 0 ? capture::Gaps() : capture::find_gaps(capture_.reader, run, capture_.iterations, progress);
  return *gaps_;
}

std::map<std::string, Id> Profiles::stacks_of_gaps(const Progress& progress) {
  std::map<std::string, Id> stacks;
  if (!capture_.has_stacks) return stacks;
  for (const capture::TimeSink& sink : gaps(progress).sinks)
    stacks.emplace(source_of(capture_.reader, sink), sink.stack);
  return stacks;
}

ShownTree::ShownTree(const OpenCapture& capture, capture::TreeOf tree_of, const std::optional<TimeRange>& range,
                     const QString& filter, const Progress& progress)
    : subject(tree_of), profile(capture.profiles->profile(range, progress)) {
  std::function<bool(const std::string&)> is_wanted;
  if (!filter.isEmpty())
    is_wanted = [&](const std::string& name) { return qs(name).contains(filter, Qt::CaseInsensitive); };
  tree = capture::time_tree(capture.reader, capture.profiles->places(), *profile, subject, is_wanted, progress);
  is_faulty.resize(tree.nodes.size());
  for (const Id pass : capture.faulty_passes) {
    for (const size_t node : tree.path_to(capture.reader.pass(pass))) is_faulty[node] = true;
  }
}

Selection ShownTree::selection_of(size_t node) const {
  const capture::TimeNode& chosen = tree.nodes[node];
  Selection selection{chosen.sum.launch, chosen.sum.pass};
  if (chosen.is_scope()) selection.scope_depth = chosen.place;
  if (chosen.kind == capture::TimeNode::Kind::Line) selection.frame = chosen.place;
  return selection;
}

std::vector<size_t> ShownTree::path_to(const OpenCapture& capture, const Selection& selection) const {
  const std::optional<capture::Pass> pass = capture.record_of(selection.pass);
  std::vector<size_t> path = pass ? tree.path_to(*pass) : std::vector<size_t>();
  if (subject == capture::TreeOf::Scopes && selection.scope_depth)
    path.resize(std::min(path.size(), *selection.scope_depth + 1));
  if (!selection.frame) return path;
  std::vector<size_t> lines;  // Places in the path, the innermost line first.
  for (size_t at = 0; at < path.size(); ++at) {
    if (tree.nodes[path[at]].kind == capture::TimeNode::Kind::Line) lines.push_back(at);
  }
  if (subject == capture::TreeOf::Calls) std::ranges::reverse(lines);
  if (*selection.frame < lines.size()) path.resize(lines[*selection.frame] + 1);
  return path;
}

QString ShownTree::describe(size_t node) const {
  const capture::TimeNode& own = tree.nodes[node];
  QStringList lines{qs(own.detail.empty() ? own.name : own.detail)};
  if (profile->total_ns > 0) {
    QString time = qs(format_duration(own.total_ns)) + ", " + format_share(own.total_ns / profile->total_ns);
    if (own.self_ns > 0 && own.self_ns < own.total_ns) time += "; its own " + qs(format_duration(own.self_ns));
    if (own.backward_ns > 0) time += "; backward " + qs(format_duration(own.backward_ns));
    lines << time;
  }
  lines << format_passes(own.passes) + (own.passes == 1 ? " pass" : " passes");
  return lines.join('\n');
}

QString format_passes(double passes) {
  const QString text = QString::number(passes, 'f', passes < 100 ? 1 : 0);
  return text.endsWith(".0") ? text.chopped(2) : text;
}

}  // namespace wg
