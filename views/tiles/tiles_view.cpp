#include "views/tiles/tiles_view.h"

#include <QComboBox>
#include <QLineEdit>
#include <QListWidget>
#include <QSpinBox>
#include <QSplitter>
#include <QTextBlock>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "views/code/code_editor.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/tiles/fractal_map.h"

namespace wg {
namespace {

using namespace tiles;

constexpr int kMostProblems = 200;

Shape shape_in(const QLineEdit& field) {
  const QString text = field.text().remove(' ').replace("×", "x");
  return text.isEmpty() ? Shape() : read_shape(text.toStdString());
}

}  // namespace

TilesView::TilesView(Session& shared)
    : View(shared, "Tiles"),
      matmul_jobs_([this](const QString& message) { explain_absence(message); }),
      review_jobs_([this](const QString& message) {
        show_review(nullptr);
        status_->setText(as_sentence(message));
      }),
      matmul_(new QComboBox),
      shape_(new QLineEdit("32x48")),
      type_(new QComboBox),
      layout_(new QComboBox),
      block_shape_(new QLineEdit),
      block_(new QSpinBox),
      totals_(make_paragraph({}, "")),
      complaint_(make_paragraph({}, "fault")),
      status_(new ElidedLabel({}, "muted")),
      editor_(new CodeEditor),
      problems_(new QListWidget),
      map_(new FractalMap) {
  make_column(this)->addWidget(body_ = new ContentOrReason(make_content()));
  for (const auto& [widget, name] : std::initializer_list<std::pair<QWidget*, const char*>>{{matmul_, "matmul"},
                                                                                            {shape_, "shape"},
                                                                                            {type_, "type"},
                                                                                            {layout_, "layout"},
                                                                                            {block_, "block"},
                                                                                            {totals_, "totals"},
                                                                                            {complaint_, "complaint"},
                                                                                            {status_, "status"},
                                                                                            {editor_, "calls"},
                                                                                            {problems_, "problems"}})
    widget->setObjectName(QString("tiles ") + name);

  connect(matmul_, &QComboBox::activated, this, [this](int index) { choose_matmul(index); });
  for (QLineEdit* field : {shape_, block_shape_}) connect(field, &QLineEdit::textEdited, this, [this] { replan(); });
  for (QComboBox* box : {type_, layout_}) connect(box, &QComboBox::activated, this, [this] { replan(); });
  connect(block_, &QSpinBox::valueChanged, this, [this] { write_plan(); });
  connect(editor_, &QPlainTextEdit::cursorPositionChanged, this, [this] { follow_cursor(); });
  connect(editor_, &QPlainTextEdit::textChanged, this, [this] {
    // Highlighting counts as a change too.
    if (editor_->toPlainText() == text_) return;
    is_edited_ = true;
    review_text();
  });
  connect(problems_, &QListWidget::itemClicked, this,
          [this](const QListWidgetItem* item) { go_to_line(item->data(Qt::UserRole).toInt()); });
  map_->on_click = [this](size_t call) { go_to_line(review_->calls[call].line); };
  body_->show_content();
  replan();
}

void TilesView::add_controls(QBoxLayout* column) {
  QHBoxLayout* bar = add_bar(column);
  const auto add = [&](QWidget* control, const QString& label, const QString& tip, int digits) {
    if (!label.isEmpty()) bar->addWidget(make_label(label, "muted"));
    if (digits > 0) control->setFixedWidth(fontMetrics().horizontalAdvance(QString(digits, '0')));
    control->setToolTip(plain_tooltip(tip));
    bar->addWidget(control);
  };
  for (const ElementType& type : kTypes) type_->addItem(qs(type.name));
  layout_->addItems({qs(name_of(Layout::RowMajor)), qs(name_of(Layout::ColumnMajor))});
  block_shape_->setPlaceholderText("fill L0A");
  matmul_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  matmul_->setMinimumContentsLength(10);
  matmul_->hide();
  add(matmul_, {}, "The group's matmuls", 0);
  add(shape_, "Left", "The left operand's rows and columns, after any batch: 32x48 or 12x128x64", 14);
  add(type_, {}, "The elements' type", 0);
  add(layout_, {}, "The order of the fractals in global memory", 0);
  add(block_shape_, "Block", "Rows and columns to load at once, such as 64x128", 10);
  add(block_, "No.", "The block whose calls are shown", 9);
  bar->addStretch();
}

QWidget* TilesView::make_content() {
  auto* content = new QWidget;
  QVBoxLayout* column = make_column(content);
  add_controls(column);

  auto* left = new QWidget;
  QVBoxLayout* texts = make_column(left);
  QVBoxLayout* summary = make_column(nullptr, 2);
  summary->setContentsMargins(8, 3, 4, 3);
  summary->addWidget(totals_);
  summary->addWidget(complaint_);
  texts->addLayout(summary);
  editor_->setTextInteractionFlags(Qt::TextEditorInteraction);
  editor_->setPlaceholderText("load_gm_to_ca(dst, src, baseIdx, repeat, srcStride, sid);");
  editor_->setMinimumHeight(fontMetrics().height() * 3);
  texts->addWidget(editor_, 3);
  problems_->setWordWrap(true);
  problems_->setIconSize({13, 13});
  problems_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  problems_->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Ignored);
  problems_->hide();
  make_copyable(problems_);
  texts->addSpacing(2);
  texts->addWidget(problems_, 2);

  auto* panes = new QSplitter;
  panes->addWidget(left);
  panes->addWidget(map_);
  panes->setChildrenCollapsible(false);
  panes->setSizes({10'000, 10'000});
  column->addWidget(panes, 1);

  QHBoxLayout* foot = add_bar(column);
  foot->addWidget(status_, 1);
  foot->addWidget(back_ = make_link("Back to the plan", [this] {
                    is_edited_ = false;
                    write_plan();
                  }));
  QLabel* notice = make_label("A model, not run on hardware", "strong");
  notice->setToolTip(plain_tooltip(qs(kModelNotice)));
  foot->addWidget(notice);
  return content;
}

DType TilesView::dtype() const { return kTypes.at(type_->currentIndex()).dtype; }

void TilesView::selection_changed() {
  const Id launch = session().selection().launch;
  if (launch == 0) {
    matmul_jobs_.cancel();
    return explain_absence("No passes were captured");
  }
  const Id group = shown()->reader.launch(launch).group;
  if (std::exchange(group_, group) == group) return;
  matmul_jobs_.start([open = shown(), group](const Progress&) { return matmuls_of(open->reader, group); },
                     [this](std::vector<Matmul> matmuls) { show_matmuls(std::move(matmuls)); });
}

void TilesView::explain_absence(const QString& reason) {
  matmuls_.clear();
  matmul_->hide();
  body_->show_reason(reason,
                     "This view models how a matmul's left operand would load into an Ascend core's L0A. Select a "
                     "model's matmul, attention or convolution.");
  body_->offer("Type a shape or calls", [this] {
    body_->show_content();
    replan();
  });
}

void TilesView::show_matmuls(std::vector<Matmul> matmuls) {
  matmuls_ = std::move(matmuls);
  matmul_->clear();
  for (const Matmul& matmul : matmuls_) matmul_->addItem(last_part(qs(matmul.name)));
  matmul_->setVisible(matmuls_.size() > 1);
  body_->show_content();
  choose_matmul(0);
}

void TilesView::choose_matmul(int index) {
  const Matmul& matmul = matmuls_.at(index);
  shape_->setText(qs(format_shape(matmul.shape)));
  type_->setCurrentIndex(std::max(0, type_->findText(qs(c_name_of(matmul.dtype)))));
  replan();
}

void TilesView::replan() {
  plan_.reset();
  totals_->clear();
  complaint_->clear();
  try {
    const Shape shape = shape_in(*shape_);
    const Layout order = layout_->currentIndex() == 0 ? Layout::RowMajor : Layout::ColumnMajor;
    if (!shape.empty()) plan_.emplace(Operand(shape, dtype(), order), shape_in(*block_shape_));
  } catch (const Error& error) {
    complaint_->setText(as_sentence(error.what()));
  }
  complaint_->setVisible(!complaint_->text().isEmpty());
  const QSignalBlocker quiet(block_);
  block_->setRange(0, plan_ ? static_cast<int>(std::min<int64_t>(plan_->block_count() - 1, INT_MAX)) : 0);
  block_->setValue(0);
  is_edited_ ? review_text() : write_plan();
}

void TilesView::write_plan() {
  text_ = plan_ ? qs(plan_->listing(block_->value(), block_->value() + 1)) : QString();
  {
    const QSignalBlocker quiet(editor_);
    editor_->set_code("cuda", text_);
  }
  review_text();
}

void TilesView::review_text() {
  text_ = editor_->toPlainText();
  back_->setVisible(is_edited_);
  block_->setEnabled(!is_edited_ && block_->maximum() > 0);
  review_jobs_.start(
      [text = text_.toStdString(), type = dtype(), operand = plan_ ? std::optional(plan_->operand()) : std::nullopt](
          const Progress&) { return std::make_shared<const Review>(text, type, operand); },
      [this](std::shared_ptr<const Review> review) { show_review(std::move(review)); });
}

void TilesView::show_review(std::shared_ptr<const Review> review) {
  review_ = std::move(review);
  QStringList lines;
  if (review_ && review_->operand) {
    lines << qs(describe(*review_->operand));
    lines << qs("Padding " + describe_padding(*review_->operand) +
                (plan_ && !is_edited_ ? "; " + describe_blocks(*plan_) : ""));
  }
  if (review_ && is_edited_) {
    lines << qs(describe(review_->cost));
  } else if (plan_) {
    lines << qs(describe(plan_->cost()));
    const Matmul* matmul = matmuls_.empty() ? nullptr : &matmuls_.at(matmul_->currentIndex());
    if (matmul != nullptr && shape_->text() == qs(format_shape(matmul->shape))) {
      lines << qs(matmul->note);
      if (c_name_of(matmul->dtype).empty())
        lines << qs(fmt::format("Its own type, {}, cannot be loaded.", name_of(matmul->dtype)));
    }
  }
  lines.removeAll(QString());
  totals_->setText(lines.join('\n'));

  problems_->clear();
  std::vector<int> wrong_lines;
  for (const Problem& problem : review_ ? std::span(review_->problems) : std::span<const Problem>()) {
    if (problems_->count() == kMostProblems) break;
    auto* item = new QListWidgetItem(icon("warning", &Theme::fault),
                                     qs(fmt::format("Line {}: {}", problem.line, problem.message)), problems_);
    item->setData(Qt::UserRole, problem.line);
    wrong_lines.push_back(problem.line);
  }
  problems_->setVisible(!wrong_lines.empty());
  editor_->mark_errors(wrong_lines, false);
  follow_cursor();
}

// The picture is of the block that the cursor is in.
void TilesView::follow_cursor() {
  if (!review_) return map_->show_block(nullptr, 0, std::nullopt);
  const std::vector<TypedCall>& calls = review_->calls;
  const auto next = std::ranges::lower_bound(calls, editor_->current_line(), {}, &TypedCall::last_line);
  const bool is_on_call = next != calls.end() && next->line <= editor_->current_line();
  const int64_t block = next != calls.end() ? next->block : review_->block_count() - 1;
  map_->show_block(review_, block, is_on_call ? std::optional<size_t>(next - calls.begin()) : std::nullopt);
  if (is_on_call) {
    status_->setText(qs(fmt::format("Line {} moves {}.", next->line, describe_moves(next->call))));
  } else if (!review_->problems.empty()) {
    status_->setText(qs(counted(std::ssize(review_->problems), "error.", "errors.")));
  } else {
    status_->setText("Click a call to see its fractals, or edit the calls to check them.");
  }
}

void TilesView::go_to_line(int line) {
  const QTextBlock block = editor_->document()->findBlockByNumber(line - 1);
  if (block.isValid()) editor_->setTextCursor(QTextCursor(block));
  editor_->setFocus();
}

}  // namespace wg
