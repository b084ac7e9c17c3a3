// Times the real window and the commands on long captures and on a large tensor. See docs/performance.md.
// Usage: scale_benchmark FOLDER [--no-scopes] [PASSES...], where 0 stands for the tensor
#include <sqlite3.h>

#include <QApplication>
#include <QFile>
#include <QLineEdit>
#include <QProcess>
#include <QSettings>
#include <QTest>
#include <QTreeView>
#include <chrono>
#include <random>

#include "app/desktop/main_window.h"
#include "capture/analysis/index.h"
#include "capture/store/reader.h"
#include "capture/store/source_files.h"
#include "capture/store/writer.h"
#include "engine/base/error.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/timeline/timeline_view.h"

namespace wg {
namespace {

using namespace capture;
using Clock = std::chrono::steady_clock;

const Clock::time_point kStarted = Clock::now();

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

double seconds_for(const std::function<void()>& work) {
  const Clock::time_point start = Clock::now();
  work();
  return seconds_since(start);
}

double peak_megabytes() {
  QFile status("/proc/self/status");
  status.open(QIODevice::ReadOnly);
  const QByteArray text = status.readAll();
  return std::atof(text.constData() + text.indexOf("VmHWM:") + 6) * 1024 / 1e6;
}

Id spike_among(int64_t count) { return count / 2 + 1; }

// Keeps the longest that any event has held up the interface.
class TimedApplication : public QApplication {
 public:
  using QApplication::QApplication;
  static inline double longest_ms = 0;

  bool notify(QObject* receiver, QEvent* event) override {
    bool is_handled = false;
    const double taken_ms = 1000 * seconds_for([&] { is_handled = QApplication::notify(receiver, event); });
    longest_ms = std::max(longest_ms, taken_ms);
    return is_handled;
  }
};

// For each of the 2,000 launches: 40 layers of 10 modules with 5 operators each, and a stack of 30 frames, of which 4
// are the user's, in a file of 2,000 lines.
std::vector<std::pair<Id, Id>> write_scopes_and_stacks(Writer& writer) {
  std::string text;
  for (int line = 1; line <= 2000; ++line)
    text += fmt::format("        x = self.step_{}(x, scale=0.5)  # a step\n", line);
  add_source_text(writer.next_record(), "/project/model.py", text);
  std::vector<std::pair<Id, Id>> places;
  for (int launch = 0; launch < 2000; ++launch) {
    const std::string layer = fmt::format("layers.{}", launch / 50);
    const std::string part = fmt::format("part_{}", launch / 5 % 10);
    Id scope = writer.add_scope({.kind = ScopeKind::Module, .name = "Model", .path = "Model"});
    scope = writer.add_scope({0, scope, ScopeKind::Module, layer, layer});
    scope = writer.add_scope({0, scope, ScopeKind::Module, part, layer + "." + part});
    scope =
        writer.add_scope({0, scope, ScopeKind::Operator, fmt::format("aten::op_{}", launch % 5), layer + "." + part});
    Stack stack;
    for (const int line : {launch % 500 + 1, 600 + launch / 5 % 10, 700 + launch / 50, 2000})
      stack.push_back({"/project/model.py", line, "forward"});
    stack.resize(30, {"/lib/python3.12/site-packages/torch/nn/modules/module.py", 1750, "_call_impl"});
    places.emplace_back(scope, writer.add_stack(stack));
  }
  return places;
}

// A training loop: 2,000 launches of 200 kernels on four streams, a label to 50 passes, and one pass of 5 ms.
void write_recording(const std::string& path, int64_t count, bool has_calls, bool has_scopes) {
  Writer writer(path);
  writer.set_info("source", "program");
  for (int stream = 0; stream < 4; ++stream) writer.add_queue({fmt::format("stream {}", stream)});
  const int64_t thread = writer.add_queue({"thread 1", true});
  for (int kernel = 0; kernel < 200; ++kernel) writer.add_kernel({.name = fmt::format("kernel_{}", kernel)});
  for (int launch = 0; launch < 2000; ++launch) {
    if (launch % 4 == 0) writer.add_group({.name = fmt::format("layer {}", launch / 4), .kind = "label"});
    writer.add_launch({0, launch / 4 + 1, launch % 200 + 1, fmt::format("kernel_{}", launch % 200), {launch + 1}});
  }
  const std::vector<std::pair<Id, Id>> places =
      has_scopes ? write_scopes_and_stacks(writer) : std::vector<std::pair<Id, Id>>(2000);
  const Id run = writer.add_run(RunKind::Recorded, 0);
  std::mt19937 random(1);
  int64_t now_ns = 10'000;
  for (int64_t step = 0, label_ns = now_ns; step < count; ++step) {
    const int64_t queue = step / 50 % 4;
    const int64_t duration_ns = step + 1 == spike_among(count) ? 5'000'000 : 2000 + random() % 30'000;
    if (has_calls) writer.add_event({run, "launch", "cuLaunchKernel", thread, now_ns - 5000, 1500, 0, step + 1});
    const auto [scope, stack] = places[step % 2000];
    writer.add_pass(
        {0, run, step, step % 2000 + 1, queue, now_ns, duration_ns, false, has_calls ? step + 1 : 0, scope, stack});
    now_ns += duration_ns + 1000;
    if (step % 50 != 49) continue;
    writer.add_label({run, "block", 0, label_ns, now_ns - label_ns, queue});
    label_ns = now_ns;
  }
  writer.set_run_duration(run, now_ns);
  writer.finish();
}

// 16,384 by 32,768 floats that do not compress.
void write_large_tensor(const std::string& path) {
  Writer writer(path);
  writer.expect_bulk_data();
  const Shape shape{16384, 32768};
  const Id tensor = writer.add_tensor({.name = "large", .shape = shape, .size = int64_t{1} << 31});
  const Id launch = writer.add_launch({.group = writer.add_group({.name = "fill"}),
                                       .kernel = writer.add_kernel({}),
                                       .bindings = writer.add_bindings({{.role = "output", .tensor = tensor}})});
  const Id pass = writer.add_pass({.run = writer.add_run(RunKind::Values, 1), .launch = launch, .duration_ns = 1});
  const Id value = writer.add_value({.dtype = DType::F32, .shape = shape, .stats = {.min = 0, .max = 1, .mean = 0.5}});
  std::mt19937 random(1);
  std::vector<float> row(shape[1]);
  for (int64_t written = 0; written < shape[0]; ++written) {
    for (float& element : row) element = static_cast<float>(random()) * 0x1p-32F;
    writer.append_bytes(value, std::as_bytes(std::span(row)));
  }
  writer.add_snapshot(pass, 0, Moment::After, value);
  writer.finish();
}

void wait_until(const std::function<bool()>& condition) {
  while (!condition()) {
    if (seconds_since(kStarted) > 600) throw system_failure("the window never came to rest");
    QTest::qWait(1);
  }
}

void settle() {
  QCoreApplication::processEvents();
  wait_until(Jobs::all_idle);
  // What the last job has delivered is painted a turn later.
  QCoreApplication::processEvents();
}

// A view's shortcuts work only while it has the focus.
void press_in(QWidget* view, Qt::Key key) {
  view->setFocus();
  QTest::keyClick(view, key);
}

// From all of it down to single passes, with three steps to each side at every level.
void measure_timeline(const MainWindow& window, Id spike) {
  auto* view = window.findChild<QWidget*>("Timeline");
  std::vector<double> steps_ms;
  press_in(view, Qt::Key_Home);
  TimedApplication::longest_ms = 0;
  for (int level = 0; level < 70; ++level) {
    for (const char key : std::string_view("wdddaaa")) {
      steps_ms.push_back(1000 * seconds_for([&] {
                           QTest::keyClick(view, key);
                           view->repaint();
                         }));
    }
    settle();
  }
  std::ranges::sort(steps_ms);
  const Timeline& timeline = window.session().capture()->timeline;
  const TimelinePass pass = timeline.find_pass(spike).value();
  int levels = 0;
  int kept = 0;
  for (auto reach_ns = static_cast<double>(timeline.end_ns()); reach_ns > 10; reach_ns /= 1.3, ++levels) {
    const auto middle_ns = static_cast<double>(pass.start_ns);
    for (const TimelineBlock& block : timeline.blocks({middle_ns - reach_ns, middle_ns + reach_ns, 1920}, pass.lane))
      kept += block.longest.id == spike ? 1 : 0;
  }
  fmt::print("  pan or zoom at {} px: median {:.1f} ms, worst {:.1f} ms of {}; the spike is at {} of {} levels\n",
             view->width(), steps_ms[steps_ms.size() / 2], std::max(steps_ms.back(), TimedApplication::longest_ms),
             steps_ms.size(), kept, levels);
}

// With each view in front in turn. An action counts with the painting that follows it, and the answers of its jobs each
// by themselves.
void measure_selections(MainWindow& window) {
  auto* timeline = static_cast<TimelineView*>(window.findChild<QWidget*>("Timeline"));
  auto* tree = window.findChild<QWidget*>("Groups")->findChild<QTreeView*>();
  std::vector<std::pair<double, std::string>> blocks_ms;
  double longest_wait = 0;
  const auto measure = [&](const std::string& name, const std::function<void()>& act) {
    TimedApplication::longest_ms = 0;
    const double taken = seconds_for([&] {
      act();
      QCoreApplication::processEvents();
    });
    longest_wait = std::max(longest_wait, taken + seconds_for(settle));
    blocks_ms.emplace_back(std::max(1000 * taken, TimedApplication::longest_ms), name);
  };
  const auto click = [](QWidget* widget, const QPointF& point) {
    QTest::mouseClick(widget, Qt::LeftButton, {}, point.toPoint());
  };
  const auto drag = [&](int from_x, int to_x) {
    QTest::mousePress(timeline, Qt::LeftButton, {}, {from_x, 5});
    QTest::mouseMove(timeline, {to_x, 5});
    QTest::mouseRelease(timeline, Qt::LeftButton, {}, {to_x, 5});
  };
  for (const std::string view : {"Summary", "Source", "Tensor", "Memory", "Roofline", "Faults"}) {
    measure("opening " + view, [&] { window.session().reveal(qs(view)); });
    press_in(timeline, Qt::Key_I);
    settle();
    for (int layer = 0; layer < 40; layer += 4) {
      const QRectF scope = timeline->place_of(fmt::format("layers.{}", layer));
      if (scope.isNull()) throw system_failure("the timeline shows no scopes");
      measure("a scope in " + view, [&] { click(timeline, scope.center()); });
      measure("a pass in " + view, [&] { click(timeline, scope.center() + QPointF(0, 3 * scope.height() + 8)); });
      measure("F10 in " + view, [&] { QTest::keyClick(window.windowHandle(), Qt::Key_F10); });
      measure("a row in " + view, [&] { QTest::keyClick(tree, Qt::Key_Down); });
    }
    measure("a range in " + view, [&] { drag(400, 900); });
    measure("no range in " + view, [&] { press_in(timeline, Qt::Key_Escape); });
  }
  const double usual_wait = std::exchange(longest_wait, 0);
  window.session().reveal("Source");
  press_in(timeline, Qt::Key_Home);
  measure("a range of nearly all", [&] { drag(120, timeline->width() - 30); });
  measure("no range", [&] { press_in(timeline, Qt::Key_Escape); });
  std::ranges::sort(blocks_ms);
  fmt::print("  a selection or a range blocks: median {:.1f} ms, worst {:.1f} ms ({}) of {}\n",
             blocks_ms[blocks_ms.size() / 2].first, blocks_ms.back().first, blocks_ms.back().second, blocks_ms.size());
  fmt::print("  the views have caught up within {:.2f} s, and with a range of nearly all passes {:.2f} s\n", usual_wait,
             longest_wait);
}

void measure_groups(MainWindow& window) {
  auto* view = window.findChild<QWidget*>("Groups");
  auto* table = view->findChild<QTreeView*>();
  const auto seconds_to_paint = [&](const std::function<void()>& act) {
    return seconds_for([&] {
      act();
      settle();
      view->repaint();
    });
  };
  double sorting = 0;
  for (int column = 0; column < table->model()->columnCount(); ++column)
    sorting = std::max(sorting, seconds_to_paint([&] { table->sortByColumn(column, Qt::DescendingOrder); }));
  const double filtering = seconds_to_paint([&] { view->findChild<QLineEdit*>()->setText("kernel_17"); });
  fmt::print("  groups: the slowest sort {:.3f} s, a filter {:.3f} s\n", sorting, filtering);
}

// In a process of its own, so that time and memory count from its start.
void measure_window(const QString& path, int64_t passes) {
  apply_theme(false);
  MainWindow window({});
  window.resize(1920, 1080);
  window.show();
  window.open(path);
  wait_until([&] { return window.session().capture() != nullptr; });
  if (passes == 0) {
    window.session().reveal("Tensor");
    const auto* picture = window.findChild<QWidget*>("heat map");
    for (const char* stage : {"sample", "exact"}) {
      wait_until([&] { return picture->property("picture") == stage; });
      window.grab();
      fmt::print("  {} picture: {:.2f} s, {:.0f} MB\n", stage, seconds_since(kStarted), peak_megabytes());
    }
    return settle();
  }
  window.grab();
  fmt::print("  start to painted timeline and summary: {:.2f} s, {:.0f} MB\n", seconds_since(kStarted),
             peak_megabytes());
  settle();
  window.grab();
  fmt::print("  with the scopes, their tree and the findings: {:.2f} s\n", seconds_since(kStarted));
  measure_timeline(window, spike_among(passes));
  if (Reader(path.toStdString()).has_scopes(ScopeKind::Module)) measure_selections(window);
  measure_groups(window);
  fmt::print("  peak memory after all that: {:.0f} MB\n", peak_megabytes());
}

void run(const QString& program, const QStringList& arguments, bool shows_output) {
  std::fflush(stdout);
  QProcess child;
  child.setProcessChannelMode(shows_output ? QProcess::ForwardedChannels : QProcess::ForwardedErrorChannel);
  child.start(program, arguments);
  if (!child.waitForFinished(-1) || child.exitStatus() != QProcess::NormalExit || child.exitCode() != 0)
    throw system_failure("{} failed", program.toStdString());
}

double seconds_of_sql(const std::string& path, const std::string& script) {
  return seconds_for([&] {
    sqlite3* database = nullptr;
    sqlite3_open(path.c_str(), &database);
    const int status = sqlite3_exec(database, script.c_str(), nullptr, nullptr, nullptr);
    sqlite3_close(database);
    if (status != SQLITE_OK) throw system_failure("SQLite refused: {}", script);
  });
}

void measure_recording(const QString& path, int64_t count, bool has_calls, bool has_scopes) {
  fmt::print("{} passes{}\n", count, has_calls ? ", each with its call on the host" : "");
  const double writing = seconds_for([&] { write_recording(path.toStdString(), count, has_calls, has_scopes); });
  const double indexing = seconds_for([&] { write_index(path.toStdString()); });
  const auto passes = static_cast<double>(count);
  fmt::print("  writing: {:.0f} passes a second, {:.0f} with the index; {:.1f} bytes each\n", passes / writing,
             passes / (writing + indexing), static_cast<double>(QFile(path).size()) / passes);
  const double reporting = seconds_for([&] {
    run(QCoreApplication::applicationDirPath() + "/warpglass", {"report", path}, false);
  });
  fmt::print("  report: {:.3f} s; SQLite's sum by kernel: {:.2f} s\n", reporting,
             seconds_of_sql(path.toStdString(), "SELECT sum(duration_ns) FROM passes GROUP BY kernel_id"));
  run(QCoreApplication::applicationFilePath(), {"--window", path, QString::number(count)}, true);
  QFile::remove(path);
}

}  // namespace
}  // namespace wg

int main(int argc, char** argv) try {
  qputenv("QT_QPA_PLATFORM", "offscreen");
  qputenv("QT_LOGGING_RULES", "*.warning=false");
  const wg::TimedApplication application(argc, argv);
  QApplication::setOrganizationName("warpglass-benchmark");
  QSettings().clear();
  QStringList words = QApplication::arguments().mid(1);
  if (words.isEmpty())
    throw wg::bad_input("usage: scale_benchmark FOLDER [--no-scopes] [PASSES...], where 0 is the large tensor");
  if (words[0] == "--window") {
    wg::measure_window(words.value(1), words.value(2).toLongLong());
    return 0;
  }
  const bool has_scopes = words.removeAll("--no-scopes") == 0;
  const QString path = words.takeFirst() + "/scale.wgcap";
  for (const QString& count : words.isEmpty() ? QStringList{"1000000", "10000000", "0"} : words) {
    if (count != "0") {
      for (const bool has_calls : {false, true}) wg::measure_recording(path, count.toLongLong(), has_calls, has_scopes);
      continue;
    }
    fmt::print("A tensor of 2 GiB\n");
    wg::write_large_tensor(path.toStdString());
    wg::run(QApplication::applicationFilePath(), {"--window", path, "0"}, true);
    QFile::remove(path);
  }
} catch (const wg::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return static_cast<int>(error.cause());
}
