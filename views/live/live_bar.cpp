#include "views/live/live_bar.h"

#include <QApplication>
#include <QDateTime>
#include <QFileInfo>
#include <QKeyEvent>
#include <QLocale>
#include <QPainter>
#include <QTabBar>

#include "capture/analysis/stoppages.h"
#include "capture/store/paths.h"
#include "engine/base/text.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {

// Columns from zero up to the largest value.
class Sparkline : public QWidget {
 public:
  explicit Sparkline(const QString& meaning) {
    setFixedSize(120, 18);
    setToolTip(meaning);
    setAccessibleName(meaning);
  }

  void set_values(std::vector<double> values) {
    values_ = std::move(values);
    setVisible(values_.size() > 1);
    update();
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    if (values_.empty()) return;
    QPainter painter(this);
    const double largest = std::max(std::ranges::max(values_), 1.0);
    const double step = width() / static_cast<double>(values_.size());
    for (double left = 0; const double value : values_) {
      const double top = std::min(height() * (1 - value / largest), height() - 1.0);
      painter.fillRect(QRectF(left, top, step > 3 ? step - 1 : step, height() - top), theme().accent);
      left += step;
    }
  }

 private:
  std::vector<double> values_;
};

namespace {

QString stamp_of(const QString& path) {
  QString stamp;
  for (const QFileInfo& file : {QFileInfo(path), QFileInfo(path + "-wal")})
    stamp += QString("%1 %2 ").arg(file.size()).arg(file.lastModified().toMSecsSinceEpoch());
  return stamp;
}

// A replacement takes the old capture's name once it is complete.
QString final_name_of(const QString& path) {
  const QString ending = qs(capture::partial_path("x.wgcap")).mid(1);
  return !QFileInfo::exists(path) && path.endsWith(ending) ? path.chopped(ending.size()) + ".wgcap" : path;
}

const capture::Finding* worst_finding(const OpenCapture& capture) {
  const auto found = std::ranges::find_if(capture.findings, [](const capture::Finding& finding) {
    return finding.severity == capture::Severity::Fault || capture::is_stoppage_kind(finding.kind);
  });
  return found != capture.findings.end() ? &*found : nullptr;
}

}  // namespace

// A commit may be under way, or the file may be changing its name, so a reading that fails is only tried again.
LiveBar::LiveBar(Events events)
    : events_(std::move(events)), jobs_([this](const QString& /*message*/) {
        stamp_.clear();
        look_later();
      }) {
  setObjectName("Live");
  QHBoxLayout* bar = add_bar(make_column(this));
  bar->setContentsMargins(12, 5, 12, 5);
  bar->setSpacing(8);
  const auto add = [bar](QLabel* label, const char* name, int stretch = 0) {
    label->setObjectName(name);
    bar->addWidget(label, stretch);
    bar->addSpacing(10);
    return label;
  };
  state_ = add(make_label({}, "strong"), "live state");
  passes_ = add(make_label({}), "live passes");
  bar->addWidget(iterations_ = new Sparkline("The times of the latest iterations"));
  iteration_ = add(make_label({}), "live iteration");
  bar->addWidget(memory_ = new Sparkline("The device's memory in use, from the start"));
  bytes_ = add(make_label({}), "live memory");
  trouble_ = add(new ElidedLabel({}, "fault"), "live trouble", 1);
  bar->addWidget(show_ = make_link("Show", [this] { events_.findings_wanted(); }));
  bar->addWidget(pause_ = make_link({}, [this] { set_paused(!is_paused_); }));
  pause_->setObjectName("live pause");
  timer_.setSingleShot(true);
  connect(&timer_, &QTimer::timeout, this, &LiveBar::look);
  hide();
}

void LiveBar::follow(const QString& path) {
  stop();
  path_ = path;
  set_paused(false);
  qApp->installEventFilter(this);
  look();
}

void LiveBar::stop() {
  qApp->removeEventFilter(this);
  timer_.stop();
  jobs_.cancel();
  path_.clear();
  stamp_.clear();
  latest_.reset();
  has_shown_ = was_free_ = false;
  looks_since_end_ = 0;
  hide();
}

// A long capture is read more rarely, so that reading takes a fifth of a core at most.
void LiveBar::look_later() {
  constexpr qint64 kLeastWaitMs = 500;
  timer_.start(static_cast<int>(std::max(kLeastWaitMs, 4 * reading_.elapsed())));
}

// A reader would keep `record` from adding the index. But the one that is there may be any other, or this window's own.
void LiveBar::await_end() {
  constexpr int kMostLooks = 40;
  const QString path = final_name_of(path_);
  const bool is_free = !capture::is_open_anywhere(path.toStdString());
  state_->setText("Ending");
  if (!(std::exchange(was_free_, is_free) && is_free) && ++looks_since_end_ < kMostLooks) return look_later();
  stop();
  events_.ended(path);
}

void LiveBar::look() {
  reading_.start();
  if (!capture::has_writer(path_.toStdString())) return await_end();
  if (const QString stamp = stamp_of(path_); std::exchange(stamp_, stamp) == stamp) return look_later();
  jobs_.start([path = path_.toStdString()](const Progress& progress) { return LiveFigures(path, progress); },
              [this](const LiveFigures& figures) {
                look_later();
                if (figures.capture->timing.steps.empty() && worst_finding(*figures.capture) == nullptr) return;
                show_figures(figures);
                latest_ = figures.capture;
                if (!is_paused_) set_paused(false);
              });
}

void LiveBar::show_figures(const LiveFigures& figures) {
  const int64_t passes = figures.capture->timing.whole.passes;
  passes_->setText(QLocale(QLocale::English).toString(qlonglong{passes}) + (passes == 1 ? " pass" : " passes"));
  iterations_->set_values(figures.iterations_ns);
  iteration_->setVisible(!figures.iterations_ns.empty());
  if (!figures.iterations_ns.empty()) {
    iteration_->setText(
        QString("iteration %1: %2").arg(figures.last_iteration).arg(qs(format_duration(figures.iterations_ns.back()))));
  }
  memory_->set_values(figures.memory_bytes);
  bytes_->setVisible(!figures.memory_bytes.empty());
  bytes_->setText(qs(format_bytes(figures.bytes_in_use)) + " in use");
  const capture::Finding* worst = worst_finding(*figures.capture);
  trouble_->setText(worst != nullptr ? qs(worst->title) : QString());
  show_->setVisible(worst != nullptr);
  show();
}

void LiveBar::set_paused(bool is_paused) {
  is_paused_ = is_paused;
  state_->setText(is_paused ? "Live, views paused" : "Live");
  pause_->setText(is_paused ? "Follow" : "Pause");
  if (!is_paused && latest_) events_.grown(std::exchange(latest_, nullptr), !std::exchange(has_shown_, true));
}

bool LiveBar::eventFilter(QObject* target, QEvent* event) {
  const QEvent::Type type = event->type();
  const bool is_input = type == QEvent::MouseButtonPress || type == QEvent::Wheel ||
                        (type == QEvent::KeyPress && !static_cast<QKeyEvent*>(event)->text().isEmpty());
  const auto* widget = is_input && has_shown_ ? qobject_cast<QWidget*>(target) : nullptr;
  // Choosing another view is no reason to stop.
  if (widget != nullptr && events_.is_view(*widget) && qobject_cast<const QTabBar*>(widget) == nullptr)
    set_paused(true);
  return false;
}

}  // namespace wg
