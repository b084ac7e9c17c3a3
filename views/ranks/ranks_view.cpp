#include "views/ranks/ranks_view.h"

#include <QComboBox>
#include <QFileInfo>
#include <QScrollArea>
#include <QSplitter>
#include <algorithm>
#include <numeric>

#include "capture/analysis/ranks/capture_scan.h"
#include "engine/base/text.h"
#include "views/common/name_box.h"
#include "views/common/profiles.h"
#include "views/common/widgets.h"
#include "views/ranks/rank_map.h"

namespace wg {

using namespace capture;

OpenJob::OpenJob(const std::string& path, const Progress& progress)
    : job(analyse_job(path, progress)), findings(list_job_findings(job, progress)) {}

const JobFinding* OpenJob::first_lead() const {
  const auto found =
      std::ranges::find_if(findings, [](const JobFinding& one) { return one.rank && !one.ranks.empty(); });
  return found != findings.end() ? &*found : nullptr;
}

RanksView::RanksView(Session& shared)
    : View(shared, "Ranks"),
      columns_(new NameBox),
      map_(new RankMap),
      jobs_([this](const QString& message) { body_->show_reason(as_sentence(message)); }),
      opening_([this](const QString& message) { body_->show_reason(as_sentence(message)); }),
      line_jobs_([this](const QString& /*message*/) { session().reveal("Source"); }) {
  auto* words = new QWidget;
  findings_ = make_column(words, 3);
  findings_->setContentsMargins(12, 8, 12, 8);
  auto* scroll = new QScrollArea;
  scroll->setWidgetResizable(true);
  scroll->setWidget(words);

  auto* picture = new QWidget;
  QVBoxLayout* column = make_column(picture);
  QHBoxLayout* bar = add_bar(column);
  columns_->setObjectName("rank columns");
  columns_->setMinimumContentsLength(11);
  columns_->setMaximumWidth(260);
  bar->addWidget(columns_, 1);
  bar->addLayout(legend_ = new QHBoxLayout, 1);
  column->addWidget(map_, 1);
  connect(columns_, &QComboBox::activated, this, [this] { show_map(); });
  map_->on_chosen = [this](size_t rank, Id pass) { go_to(rank, pass); };

  auto* panes = new QSplitter(Qt::Vertical);
  panes->addWidget(scroll);
  panes->addWidget(picture);
  panes->setSizes({4000, 6000});
  make_column(this)->addWidget(body_ = new ContentOrReason(panes));
}

void RanksView::open_job(const QString& folder, Jobs& jobs, const std::function<void()>& opened) {
  using Opened = std::pair<std::shared_ptr<const OpenJob>, std::shared_ptr<const OpenCapture>>;
  jobs.start(
      [path = folder.toStdString()](const Progress& progress) {
        const auto job = std::make_shared<const OpenJob>(path, progress);
        const JobFinding* lead = job->first_lead();
        const size_t rank = lead != nullptr ? lead->rank.value_or(0) : 0;
        return Opened(job, std::make_shared<const OpenCapture>(job->job.capture_of(rank).path, progress));
      },
      [this, opened](const Opened& result) {
        job_ = result.first;
        session().set_capture(result.second);
        if (const JobFinding* lead = result.first->first_lead()) session().select(result.second->at_pass(lead->pass));
        if (!result.second->has_bindings) session().reveal("Pass");
        session().reveal("Ranks");
        if (opened) opened();
      });
}

void RanksView::capture_changed() {
  jobs_.cancel();
  opening_.cancel();
  const std::string& path = shown()->reader.path();
  // A job of one capture is read anew, since that may have been recorded again.
  if (job_ && job_->job.path != path && std::ranges::count(job_->job.captures, path, &JobCapture::path) > 0)
    return show_job();
  job_ = laid_out_ = nullptr;
  body_->show_reason("Reading the ranks…");
  jobs_.start(
      [capture = shown()](const Progress& progress) {
        return has_several_ranks(capture->reader) ? std::make_shared<const OpenJob>(capture->reader.path(), progress)
                                                  : nullptr;
      },
      [this](std::shared_ptr<const OpenJob> job) {
        // The window may have opened a folder while this view was hidden.
        if (shown() != session().capture() || job_) return;
        job_ = std::move(job);
        job_ ? show_job() : show_no_job();
      });
}

void RanksView::show_no_job() {
  const auto is_rank = [](const Process& process) { return process.rank.has_value(); };
  if (std::ranges::none_of(shown()->reader.processes(), is_rank)) {
    return body_->show_reason("This capture is not of a distributed job.",
                              "Record one with: warpglass record -o FOLDER/ -- torchrun …");
  }
  body_->show_reason("This capture holds one rank of a job.", "The others are usually in its folder.");
  body_->offer("Open the folder as a job",
               [this] { open_job(QFileInfo(qs(shown()->reader.path())).absolutePath(), opening_); });
}

void RanksView::show_job() {
  body_->show_content();
  if (std::exchange(laid_out_, job_) == job_) {
    if (map_->map().ranks.empty()) show_map();
    return;
  }
  show_findings();
  const Job& job = job_->job;
  constexpr size_t kMostChoices = 200;
  std::vector<size_t> channels(job.channels.size());
  std::iota(channels.begin(), channels.end(), 0);
  std::erase_if(channels, [&](size_t index) { return job.channels[index].members.size() < 2; });
  std::ranges::stable_sort(channels, std::greater{}, [&](size_t index) { return job.channels[index].members.size(); });
  channels.resize(std::min(channels.size(), kMostChoices));
  columns_->clear();
  if (!job.columns.empty() || channels.empty()) columns_->addItem("By iteration", -1);
  for (const size_t index : channels) {
    const Channel& channel = job.channels[index];
    columns_->addItem(QString("By call of %1 (%2 ranks)").arg(qs(channel.name).left(40)).arg(channel.members.size()),
                      static_cast<int>(index));
  }
  show_map();
}

void RanksView::show_findings() {
  clear_layout(findings_);
  const Job& job = job_->job;
  for (const JobFinding& finding : job_->findings) {
    const bool is_remark = finding.severity == Severity::Note && finding.at_stake_ns == 0;
    QLabel* title =
        make_prose(finding.title, finding.severity == Severity::Fault ? "fault" : (is_remark ? "" : "strong"));
    title->setObjectName(qs(finding.kind));
    QVBoxLayout* words = make_column(nullptr, 2);
    words->addWidget(title);
    QVBoxLayout* links = make_column();
    if (finding.rank) {
      const auto show_rank = [this, rank = *finding.rank, pass = finding.pass] { go_to(rank, pass); };
      const auto show_source = [this, rank = *finding.rank, pass = finding.pass, source = finding.source] {
        go_to(rank, pass, [this, source] { show_line(source); });
      };
      if (!finding.source.empty() && finding.at_stake_ns > 0)
        links->addWidget(make_link("Show line", show_source), 0, Qt::AlignRight);
      links->addWidget(make_link(QString("Show on rank %1").arg(job.ranks[*finding.rank].rank), show_rank), 0,
                       Qt::AlignRight);
    }
    links->addStretch();
    auto* row = new QHBoxLayout;
    row->addLayout(words, 1);
    row->addLayout(links);
    findings_->addLayout(row);
    const std::string rest =
        finding.detail + (finding.detail.empty() || finding.advice.empty() ? "" : " ") + finding.advice;
    if (!rest.empty()) words->addWidget(make_prose(rest, "muted"));
    findings_->addSpacing(5);
  }
  findings_->addStretch();
}

void RanksView::show_map() {
  map_->set_content({{job_, &job_->job}});
  jobs_.start(
      [open = job_, channel = columns_->currentData().toInt()](const Progress&) {
        const Job& job = open->job;
        const JobFinding* lead = open->first_lead();
        return RankMap::Content{{open, &job},
                                channel < 0 ? map_iterations(job) : map_calls(job, job.channels[channel]),
                                channel < 0,
                                lead != nullptr ? lead->ranks : std::vector<size_t>()};
      },
      [this](RankMap::Content content) {
        map_->set_content(std::move(content));
        clear_layout(legend_);
        add_legend_entry(legend_, RankMap::waiting_colour(0), "no waiting");
        add_legend_entry(legend_, RankMap::waiting_colour(1), "waits " + qs(format_duration(map_->scale_ns())));
        legend_->addStretch();
        add_legend_entry(legend_, RankMap::compute_colour(), "compute");
        add_legend_entry(legend_, RankMap::idle_colour(), "idle");
        add_legend_entry(legend_, RankMap::exposed_colour(), "exposed");
        if (shown() != session().capture()) return;
        range_changed();
        selection_changed();
      });
}

std::optional<size_t> RanksView::shown_rank() const {
  const std::optional<Pass> pass = shown()->record_of(session().selection().pass);
  for (size_t rank = 0; laid_out_ && pass && rank < laid_out_->job.ranks.size(); ++rank) {
    const Job& job = laid_out_->job;
    if (job.capture_of(rank).path == shown()->reader.path() &&
        is_queue_of(shown()->reader, pass->queue, job.ranks[rank]))
      return rank;
  }
  return std::nullopt;
}

void RanksView::selection_changed() { map_->set_selection(shown_rank(), session().selection().pass); }

// A column lasts from its pass on the shown rank to the next column's.
void RanksView::range_changed() {
  const WaitingMap& map = map_->map();
  const auto row = std::ranges::find(map.ranks, shown_rank());
  const std::optional<TimeRange>& range = session().range();
  std::vector<bool> wanted(range && row != map.ranks.end() ? map.columns.size() : 0);
  auto end_ns = static_cast<double>(shown()->timeline.end_ns());
  for (size_t column = wanted.size(); column-- > 0;) {
    const auto pass = shown()->timeline.find_pass(map.cells[row - map.ranks.begin()][column].pass);
    if (!pass) continue;
    const auto start_ns = static_cast<double>(pass->start_ns);
    wanted[column] = start_ns < range->end_ns && end_ns > range->start_ns;
    end_ns = start_ns;
  }
  map_->set_wanted_columns(std::move(wanted));
}

void RanksView::show_line(const std::string& source) {
  line_jobs_.start(
      [capture = session().capture()](const Progress& progress) { return capture->profiles->stacks_of_gaps(progress); },
      [this, source, capture = session().capture()](const std::map<std::string, Id>& stacks) {
        if (capture != session().capture()) return;
        stacks.contains(source) ? session().show_stack(stacks.at(source)) : session().reveal("Source");
      });
}

void RanksView::go_to(size_t rank, Id pass, const std::function<void()>& arrived) {
  const Job& job = laid_out_->job;
  const std::string& path = job.capture_of(rank).path;
  if (pass == 0) {
    const auto steady = std::ranges::find(job.columns, job.steady.first, &IterationRange::first);
    if (steady != job.columns.end()) pass = job.ranks[rank].columns[steady - job.columns.begin()].first_pass;
  }
  opening_.cancel();
  if (path == shown()->reader.path()) {
    session().select(shown()->at_pass(pass));
    return arrived();
  }
  opening_.start([path](const Progress& progress) { return std::make_shared<const OpenCapture>(path, progress); },
                 [this, pass, arrived](const std::shared_ptr<const OpenCapture>& capture) {
                   if (shown() != session().capture()) return;
                   session().set_capture(capture);
                   session().select(capture->at_pass(pass));
                   arrived();
                 });
}

}  // namespace wg
