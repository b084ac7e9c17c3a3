#include "views/compare/code_pair.h"

#include <QComboBox>
#include <QEvent>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QSplitter>
#include <QTextBlock>
#include <QTimer>
#include <QToolButton>

#include "capture/code/listing.h"
#include "engine/base/text.h"
#include "views/code/code_editor.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

using Tints = QList<QTextEdit::ExtraSelection>;

void tint(Tints& tints, const QTextBlock& line, size_t side) {
  // Each is painted on the interface thread.
  constexpr qsizetype kMostTints = 5000;
  if (!line.isValid() || tints.size() == kMostTints) return;
  QTextEdit::ExtraSelection mark{QTextCursor(line), {}};
  mark.format.setBackground(blend(theme().base, side == kA ? theme().fault : theme().good, 0.16));
  mark.format.setProperty(QTextFormat::FullWidthSelection, true);
  tints << mark;
}

}  // namespace

CodePair::CodePair()
    : unified_(new CodeEditor),
      stage_(new QComboBox),
      as_diff_(new QToolButton),
      verdict_(new ElidedLabel({}, "muted")),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  auto* panes = new QSplitter;
  for (const size_t side : {kA, kB}) {
    bar->addWidget(make_label(side == kA ? "A" : "B", "heading"));
    bar->addWidget(kernels_[side] = new QComboBox);
    kernels_[side]->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    kernels_[side]->setMinimumContentsLength(13);
    connect(kernels_[side], &QComboBox::activated, this, [this] { load(); });
    panes->addWidget(editors_[side] = new CodeEditor);
    editors_[side]->setObjectName(side == kA ? "code of A" : "code of B");
    connect(editors_[side]->verticalScrollBar(), &QScrollBar::valueChanged, this, [this, side] { follow(side); });
    connect(editors_[side]->horizontalScrollBar(), &QScrollBar::valueChanged, this, [this, side] { follow(side); });
  }
  bar->addWidget(stage_);
  bar->addWidget(verdict_, 1);
  bar->addWidget(as_diff_);
  stage_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  connect(stage_, &QComboBox::activated, this, [this] { load(); });
  verdict_->setObjectName("code verdict");
  as_diff_->setText("As a diff");
  as_diff_->setObjectName("as a diff");
  as_diff_->setCheckable(true);
  unified_->setObjectName("unified code");

  auto* pages = new QStackedWidget;
  pages->addWidget(panes);
  pages->addWidget(unified_);
  column->addWidget(pages, 1);
  const auto choose_page = [this, pages] {
    pages->setCurrentIndex(as_diff_->isChecked() && !unified_->document()->isEmpty() ? 1 : 0);
  };
  connect(as_diff_, &QToolButton::toggled, this, choose_page);
  connect(unified_, &QPlainTextEdit::textChanged, this, choose_page);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
}

void CodePair::show_match(const std::shared_ptr<const Compared>& compared, size_t match, Id launch) {
  constexpr size_t kMostKernels = 200;
  if (compared == compared_ && match == match_ && launch == launch_) return;
  compared_ = compared;
  match_ = match;
  launch_ = launch;
  if (match == Alignment::kNone) {
    jobs_.cancel();
    return body_->show_reason("No pass is selected.", "Choose one under Passes.");
  }
  Both<std::vector<Id>> kernels;
  for (const size_t side : {kA, kB}) {
    kernels[side] = kernels_of(*compared->captures[side], compared->diff.alignment.matches[match].launches[side]);
    kernels[side].resize(std::min(kernels[side].size(), kMostKernels));
  }
  const std::vector<Id>& own = kernels[compared->own_side];
  const Id chosen = launch == 0 ? 0 : compared->captures[compared->own_side]->launch(launch).kernel;
  const auto position = static_cast<int>(std::ranges::find(own, chosen) - own.begin());
  for (const size_t side : {kA, kB}) {
    QComboBox* box = kernels_[side];
    box->clear();
    for (const Id kernel : kernels[side])
      box->addItem(qs(compared->captures[side]->kernel(kernel).name).left(200), qlonglong{kernel});
    box->setEnabled(box->count() > 0);
    box->setCurrentIndex(std::min(position, box->count() - 1));
  }
  load();
}

CodePair::Texts CodePair::read(const Compared& compared, const Both<Id>& kernels, const QString& stage,
                               const Progress& progress) {
  Both<std::vector<Code>> codes;
  for (const size_t side : {kA, kB}) {
    if (kernels[side] != 0) codes[side] = compared.captures[side]->code(kernels[side]);
  }
  const auto find = [&](size_t side, const std::string& name) {
    return std::ranges::find(codes[side], name, &Code::stage);
  };
  Texts texts;
  for (const Code& code : codes[kA]) {
    if (find(kB, code.stage) != codes[kB].end()) texts.stages << qs(code.stage);
  }
  const std::string shared = (texts.stages.contains(stage) ? stage : texts.stages.value(0)).toStdString();
  Both<Listing> listings;
  for (const size_t side : {kA, kB}) {
    if (codes[side].empty()) continue;
    listings[side] = make_listing(texts.stages.isEmpty() ? codes[side].front() : *find(side, shared));
    texts.stage[side] = qs(listings[side].stage);
    texts.text[side] = qs(listings[side].text);
  }
  if (codes[kA].empty() || codes[kB].empty()) {
    texts.verdict = codes[kA].empty() ? "Only B has code" : "Only A has code";
  } else if (texts.stages.isEmpty()) {
    texts.verdict = "A different API: no stage is common";
  } else if (listings[kA].opaque || listings[kB].opaque) {
    texts.verdict = find(kA, shared)->content == find(kB, shared)->content ? "The same bytes" : "The bytes differ";
  } else {
    texts.lines = diff_lines({listings[kA].text, listings[kB].text}, shared, progress);
    texts.verdict = texts.lines.unified.empty()
                        ? "The same, comments aside"
                        : QString("%1 removed, %2 added")
                              .arg(qs(counted(std::ssize(texts.lines.changed[kA]), "line", "lines")))
                              .arg(texts.lines.changed[kB].size());
  }
  return texts;
}

void CodePair::load() {
  jobs_.start([compared = compared_, stage = stage_->currentText(),
               kernels = Both<Id>{kernels_[kA]->currentData().toLongLong(), kernels_[kB]->currentData().toLongLong()}](
                  const Progress& progress) { return read(*compared, kernels, stage, progress); },
              [this](Texts texts) {
                texts_ = std::move(texts);
                show_texts();
              });
}

void CodePair::show_texts() {
  if (texts_.stage[kA].isEmpty() && texts_.stage[kB].isEmpty())
    return body_->show_reason("Neither capture holds code for this pass.", "Step to another with F10.");
  stage_->clear();
  stage_->addItems(texts_.stages);
  stage_->setCurrentText(texts_.stage[kA]);
  stage_->setVisible(!texts_.stages.isEmpty());
  verdict_->setText(texts_.verdict);
  as_diff_->setEnabled(!texts_.lines.unified.empty());
  unified_->set_code(texts_.stage[kA], qs(texts_.lines.unified));
  body_->show_content();
  for (const size_t side : {kA, kB}) {
    kernels_[side]->setToolTip(plain_tooltip(kernels_[side]->currentText()));
    editors_[side]->set_code(texts_.stage[side], texts_.text[side]);
  }
  const Both<std::vector<int>>& changed = texts_.lines.changed;
  const size_t first = changed[kA].empty() || (!changed[kB].empty() && changed[kB][0] < changed[kA][0]) ? kB : kA;
  if (!changed[first].empty()) editors_[first]->verticalScrollBar()->setValue(changed[first][0] - 3);
  colour_lines();
}

// Keeps the first paired line on screen level with its counterpart.
void CodePair::follow(size_t leader) {
  if (following_) return;
  const QScopedValueRollback once(following_, true);
  const int top = editors_[leader]->verticalScrollBar()->value();
  const auto& paired = texts_.lines.paired;
  const auto pair = std::ranges::upper_bound(paired, top, {}, [leader](const Both<int>& one) { return one[leader]; });
  if (pair == paired.end()) return;
  editors_[1 - leader]->verticalScrollBar()->setValue(top + (*pair)[1 - leader] - (*pair)[leader]);
  editors_[1 - leader]->horizontalScrollBar()->setValue(editors_[leader]->horizontalScrollBar()->value());
}

void CodePair::colour_lines() {
  for (const size_t side : {kA, kB}) {
    Tints tints;
    for (const int line : texts_.lines.changed[side])
      tint(tints, editors_[side]->document()->findBlockByNumber(line - 1), side);
    editors_[side]->setExtraSelections(tints);
  }
  Tints tints;
  for (QTextBlock line = unified_->document()->begin(); line.isValid(); line = line.next()) {
    if (line.text().startsWith('-')) tint(tints, line, kA);
    if (line.text().startsWith('+')) tint(tints, line, kB);
  }
  unified_->setExtraSelections(tints);
}

void CodePair::changeEvent(QEvent* event) {
  // Later, since the editors drop their marks on the same event.
  if (event->type() == QEvent::PaletteChange) QTimer::singleShot(0, this, [this] { colour_lines(); });
}

}  // namespace wg
