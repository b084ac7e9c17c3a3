#include "views/code/code_pane.h"

#include <QAbstractItemView>
#include <QComboBox>
#include <QFileDialog>
#include <QRegularExpression>
#include <QScrollBar>
#include <QStylePainter>
#include <QToolTip>
#include <mutex>

#include "capture/code/conditions.h"
#include "capture/code/editing.h"
#include "engine/base/file.h"
#include "engine/base/text.h"
#include "engine/ptx/table.h"
#include "views/code/code_editor.h"
#include "views/code/stage_details.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

QString extension_of(const QString& stage) {
  static const QMap<QString, QString> renamed = {{"cuda", "cu"}, {"spirv", "spv"}, {"decompiled", "comp"}};
  return renamed.value(stage,
                       QStringList{"glsl", "hlsl", "dxil", "ptx", "cubin", "sass"}.contains(stage) ? stage : "txt");
}

// As wide as its longest entry where there is room. Where there is not, it shows the entry's short name.
class Chooser : public QComboBox {
 public:
  Chooser(const QString& name, const QString& tip) {
    setObjectName(name);
    setToolTip(tip);
    setSizeAdjustPolicy(AdjustToContents);
    setMinimumWidth(fontMetrics().horizontalAdvance("polaris10") + kFrameWidth);
    setMaxVisibleItems(24);
  }

  void showPopup() override {
    view()->setMinimumWidth(sizeHint().width());
    QComboBox::showPopup();
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QStyleOptionComboBox option;
    initStyleOption(&option);
    if (fontMetrics().horizontalAdvance(currentText()) + kFrameWidth > width() && currentData().isValid())
      option.currentText = currentData().toString();
    QStylePainter painter(this);
    painter.drawComplexControl(QStyle::CC_ComboBox, option);
    painter.drawControl(QStyle::CE_ComboBoxLabel, option);
  }

 private:
  static constexpr int kFrameWidth = 28;
};

void list_passes(QComboBox* box) {
  constexpr int kOldestListed = 50;
  box->addItem("All lines");
  box->addItem("Host pass", "host");
  box->addItem("Plain C++", "cpp");
  for (const PtxTarget& target : ptx_targets()) {
    if (target.number >= kOldestListed) box->insertItem(3, "Device " + qs(target.name), qs(target.name));
  }
}

// A held stage is read apart from the others, so that no compiler can run unasked.
capture::StageResult read_or_make(const capture::CodeUnit& unit, const std::string& stage, const std::string& target,
                                  const Progress& progress) {
  const auto held = std::ranges::find(unit.held, stage, &capture::Code::stage);
  if (held == unit.held.end() || !target.empty()) return capture::make_stage(unit, stage, target, progress);
  return capture::make_stage({.name = unit.name,
                              .kernel = unit.kernel,
                              .folder = unit.folder,
                              .held = {*held},
                              .source_path = unit.source_path},
                             stage, {}, progress);
}

// nvdisasm starts each instruction 35 columns in, which is most of a pane.
QString without_wide_margin(QString sass) {
  static const QRegularExpression margin(R"(^ +(/\*\w+\*/) {12})", QRegularExpression::MultilineOption);
  return sass.replace(margin, "\\1");
}

void show_under(QWidget* widget, const QString& text) {
  QToolTip::showText(widget->mapToGlobal(widget->rect().bottomLeft()), plain_tooltip(text), widget);
}

QString describe_verdict(const capture::Conditions& conditions) {
  std::vector<std::string> parts = conditions.notes;
  parts.insert(parts.begin(), counted(std::ranges::count(conditions.excluded, true), "line", "lines") + " left out");
  return qs(join(parts, "  ·  "));
}

}  // namespace

// What the job is doing, for the interface thread to read.
struct CodePane::Activity {
  std::mutex mutex;
  std::string step;
  bool is_shown = false;
};

CodePane::CodePane(const QString& side)
    : stage_(new Chooser("stage " + side, "The stage on the " + side)),
      target_(new Chooser("target " + side, "The GPU to compile for")),
      pass_(new Chooser("pass " + side, "Runs a preprocessor, and dims the lines that this compiler pass leaves out")),
      save_(make_tool_button("save", "Save this stage…", [this] { save(); })),
      editor_(new CodeEditor),
      body_(new ContentOrReason(editor_)),
      remark_(make_label({}, "muted")),
      jobs_([this](const QString& message) { offer(stage_->currentText() + " cannot be made", "Try again", message); }),
      pass_jobs_([this](const QString& message) {
        pass_remark_ = as_sentence(message);
        show_remark();
      }),
      save_jobs_([this](const QString& message) { show_under(save_, as_sentence(message)); }) {
  setObjectName(side + " pane");
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  for (QWidget* chooser : {stage_, target_, pass_}) bar->addWidget(chooser);
  bar->addStretch();
  bar->addWidget(save_);
  column->addWidget(body_, 1);
  column->addWidget(remark_);
  save_->setObjectName("save " + side);
  remark_->setObjectName("remark " + side);
  remark_->setWordWrap(true);
  remark_->setMinimumWidth(1);
  remark_->setContentsMargins(8, 3, 8, 3);
  remark_->setAlignment(Qt::AlignLeft | Qt::AlignTop);
  remark_->setMaximumHeight(fontMetrics().lineSpacing() * 3 + 6);
  list_passes(pass_);

  connect(stage_, &QComboBox::activated, this, [this] {
    chosen_stage_ = stage();
    list_targets();
    start();
  });
  connect(target_, &QComboBox::activated, this, [this] {
    chosen_target_ = target_->currentData().toString();
    start();
  });
  connect(pass_, &QComboBox::activated, this, [this] { evaluate_pass(); });
  connect(editor_, &QPlainTextEdit::cursorPositionChanged, this, [this] {
    show_remark();
    on_line();
  });
  // Most stages are ready before the first tick, so nothing flickers.
  ticks_.setInterval(200);
  connect(&ticks_, &QTimer::timeout, this, [this] { show_progress(); });
}

void CodePane::set_unit(std::shared_ptr<const capture::CodeUnit> unit, const std::vector<capture::Stage>& stages,
                        const std::string& stage, bool make) {
  unit_ = std::move(unit);
  stage_->clear();
  for (const capture::Stage& listed : stages) stage_->addItem(qs(listed.title), qs(listed.name));
  stage_->setCurrentIndex(stage_->findData(qs(stage)));
  // Each source is preprocessed only when the user asks.
  pass_->setCurrentIndex(0);
  list_targets();
  if (make || stages.at(stage_->currentIndex()).is_held) return start();
  offer(stage_->currentText() + " is not in the capture", "Make it");
}

void CodePane::reset() {
  chosen_stage_.clear();
  chosen_target_.clear();
  offer({}, {});
}

std::string CodePane::stage() const { return stage_->currentData().toString().toStdString(); }

void CodePane::list_targets() {
  target_->clear();
  for (const auto& [name, title] : capture::targets_of(*unit_, stage()))
    target_->addItem(qs(name) + (title.empty() ? "" : "   " + qs(title)), qs(name));
  target_->setCurrentIndex(std::max(target_->findData(chosen_target_), 0));
  target_->setVisible(target_->count() > 0);
  pass_->setVisible(stage() == "cuda");
}

void CodePane::start() {
  set_made(nullptr);
  activity_ = std::make_shared<Activity>();
  clock_.start();
  ticks_.start();
  const std::string target = target_->currentIndex() > 0 ? target_->currentData().toString().toStdString() : "";
  jobs_.start(
      [unit = unit_, stage = stage(), title = stage_->currentText(), target,
       activity = activity_](const Progress& progress) {
        auto made = std::make_shared<MadeStage>();
        made->result = read_or_make(*unit, stage, target, [&](std::string_view step, int64_t done, int64_t all) {
          progress(step, done, all);
          const std::lock_guard lock(activity->mutex);
          activity->step = step;
        });
        made->text = qs(made->result.listing.text);
        if (stage == "sass") made->text = without_wide_margin(made->text);
        made->title = made->result.target.empty() ? title : title + " · " + qs(made->result.target);
        if (stage == "ptx" && !made->result.failed) made->needs = ptx_needs(made->result.listing.text);
        if (unit->stalls) made->stalls = capture::stalls_by_line(*unit->stalls, made->result);
        return made;
      },
      [this](std::shared_ptr<const MadeStage> made) { set_made(std::move(made)); });
}

void CodePane::show_progress() {
  const std::lock_guard lock(activity_->mutex);
  remark_->setText(QString("%1 s  ").arg(clock_.elapsed() / 1000) + qs(activity_->step));
  remark_->show();
  if (std::exchange(activity_->is_shown, true)) return;
  body_->show_reason("Making " + stage_->currentText());
  body_->offer("Stop", [this] { offer(stage_->currentText() + " was not made", "Make it"); });
}

void CodePane::offer(const QString& reason, const QString& button, const QString& advice) {
  jobs_.cancel();
  set_made(nullptr);
  body_->show_reason(reason, advice);
  if (!button.isEmpty()) body_->offer(button, [this] { start(); });
}

void CodePane::set_made(std::shared_ptr<const MadeStage> made) {
  made_ = std::move(made);
  ticks_.stop();
  pass_jobs_.cancel();
  pass_remark_.clear();
  save_->setEnabled(made_ && !made_->result.failed);
  if (made_) show_made();
  show_remark();
  on_made();
}

void CodePane::show_made() {
  const capture::Listing& listing = made_->result.listing;
  const QSignalBlocker quiet(editor_);
  const bool is_prose = made_->result.failed || listing.opaque;
  editor_->setLineWrapMode(is_prose ? QPlainTextEdit::WidgetWidth : QPlainTextEdit::NoWrap);
  editor_->set_code(
      made_->result.failed ? "log" : qs(listing.stage == "source" ? capture::source_language(*unit_) : listing.stage),
      made_->text);
  editor_->set_notes(made_->stalls.empty() ? need_notes(made_->needs) : stall_notes(*unit_->stalls, made_->stalls));
  body_->show_content();
  // A listing that links to the source opens at its first instruction, past the declarations.
  const auto first = std::ranges::find_if(listing.source_lines, [](int line) { return line != 0; });
  if (first != listing.source_lines.end())
    editor_->verticalScrollBar()->setValue(static_cast<int>(first - listing.source_lines.begin()));
  const auto hottest = std::ranges::max_element(made_->stalls, {}, [](const auto& at) { return at.second.samples; });
  if (hottest != made_->stalls.end()) editor_->go_to_line(hottest->first);
  evaluate_pass();
}

void CodePane::evaluate_pass() {
  pass_jobs_.cancel();
  editor_->dim_lines({});
  const std::string pass = pass_->currentData().toString().toStdString();
  const bool is_asked = made_ && made_->result.listing.stage == "cuda" && !pass.empty();
  pass_remark_ = is_asked ? "Preprocessing…" : "";
  show_remark();
  if (!is_asked) return;
  pass_jobs_.start(
      [made = made_, pass, folder = unit_->folder](const Progress& progress) {
        capture::ConditionsRequest request = capture::parse_source_pass(pass);
        request.folder = folder;
        return capture::evaluate_conditions(made->result.listing.text, request, progress);
      },
      [this](capture::Conditions conditions) {
        pass_remark_ = describe_verdict(conditions);
        editor_->dim_lines(std::move(conditions.excluded));
        show_remark();
      });
}

void CodePane::show_remark() {
  QStringList lines{pass_remark_};
  if (made_) lines << remarks_on(*made_, editor_->current_line());
  lines.removeAll(QString());
  remark_->setText(lines.join('\n'));
  remark_->setToolTip(plain_tooltip(remark_->text()));
  remark_->setVisible(!lines.isEmpty());
}

// The stage as the compiler made it, so that other tools can take it.
void CodePane::save() {
  const std::shared_ptr<const MadeStage> made = made_;
  const QString path = QFileDialog::getSaveFileName(this, "Save code", "kernel." + extension_of(qs(stage())));
  if (path.isEmpty()) return;
  save_jobs_.start(
      [made, path](const Progress&) {
        write_file(path.toStdString(), as_bytes(made->result.code.content));
        return "Saved " + path;
      },
      [this](const QString& message) { show_under(save_, message); });
}

}  // namespace wg
