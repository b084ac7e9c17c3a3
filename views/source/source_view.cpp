#include "views/source/source_view.h"

#include <QComboBox>
#include <QFileDialog>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QSettings>
#include <QSplitter>
#include <QTextBlock>
#include <QTreeView>

#include "capture/analysis/profile/line_times.h"
#include "capture/analysis/scopes.h"
#include "engine/base/text.h"
#include "views/common/profiles.h"
#include "views/common/shortening.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

constexpr const char* kSourceFolders = "source folders";

QString file_name_of(const std::string& path) { return qs(path).section('/', -1); }

}  // namespace

struct SourceView::ListedStack {
  std::vector<Row> rows;
  std::vector<std::optional<Frame>> frames;  // For each row.
  size_t chosen = 0;                         // A row, or a heading where there is no frame.
  QString fault;

  void add_heading(const QString& text) {
    rows.push_back({{{.text = text, .muted = true}}});
    frames.emplace_back();
  }

  void add_frames(const capture::Stack& stack) {
    for (const Frame& frame : stack) {
      // As a list, so that the function gives way before the line does.
      QStringList parts{qs(capture::describe(Frame{file_name_of(frame.file).toStdString(), frame.line, {}})),
                        qs(frame.function)};
      parts.removeAll(QString());
      rows.push_back({{{.text = "  " + parts.join("  ·  "), .tooltip = qs(capture::describe(frame))}}});
      frames.emplace_back(frame);
    }
  }
};

SourceView::ListedStack SourceView::list_stack(const OpenCapture& capture, const Selection& selection,
                                               const Progress& progress) {
  ListedStack listed;
  capture::ProgramPlaces& places = capture.profiles->places();
  const capture::Pass pass = capture.reader.pass(selection.pass);
  const capture::ScopePath path = places.path_of(pass.scope);
  const Id forward = path.forward == 0 ? 0 : forward_stack(places, *capture.profiles->profile({}, progress), pass);
  capture::Stack own = places.frames_of(pass.stack);

  auto fault = std::ranges::find_if(capture.faults, [&](const ListedFault& one) {
    return one.fault.pass == selection.pass && one.fault.severity == capture::Severity::Fault;
  });
  if (selection.fault) fault = capture.faults.begin() + static_cast<ptrdiff_t>(*selection.fault);
  if (fault != capture.faults.end()) {
    listed.fault = as_sentence(qs(fault->headline));
    const std::optional<Frame> line = node_line(capture, fault->fault);
    if (line && (own.empty() || own[0].file != line->file || own[0].line != line->line)) own = {*line};
  }

  const QString subject =
      qs(path.innermost != nullptr ? path.innermost->name : capture.reader.launch(pass.launch).name);
  if (path.innermost != nullptr && !path.innermost->path.empty()) {
    // The path of a Sequential's part is a bare number.
    const QString module = qs(path.innermost->path);
    listed.add_heading(module[0].isDigit() ? "module " + module : module);
  }
  listed.add_heading(subject + (path.is_backward ? ", backward" : ""));
  if (forward != pass.stack) listed.add_frames(own);
  if (forward != 0) {
    listed.add_heading("Forward " + qs(capture.reader.scope(path.forward).name));
    listed.add_frames(forward == pass.stack ? own : places.frames_of(forward));
  }
  const auto first = std::ranges::find_if(listed.frames, [](const auto& frame) { return frame.has_value(); });
  if (first == listed.frames.end()) {
    listed.add_heading("No line of yours is on its stack");
  } else {
    listed.chosen = first - listed.frames.begin() + (selection.frame < own.size() ? selection.frame.value_or(0) : 0);
  }
  return listed;
}

SourceView::SourceView(Session& shared)
    : View(shared, "Source"),
      editor_(new CodeEditor),
      stack_(new TableModel({{"Stack"}}, this)),
      stack_table_(make_table(stack_, stack_->columns())),
      note_jobs_([this](const QString& message) { body_->show_reason(message); }),
      stack_jobs_([this](const QString& message) { body_->show_reason(message); }),
      text_jobs_([this](const QString& message) { text_body_->show_reason(message); }) {
  stack_table_->setObjectName("stack");
  stack_table_->setAlternatingRowColors(false);
  connect(stack_table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this,
          [this](const QModelIndex& index) {
            if (!index.isValid() || !frames_[index.row()]) return;
            show_line(frames_[index.row()]->file, static_cast<int>(frames_[index.row()]->line));
          });
  auto* sides = new QSplitter;
  sides->addWidget(make_listing());
  sides->addWidget(stack_table_);
  sides->setStretchFactor(0, 1);
  stack_table_->setMinimumWidth(fontMetrics().horizontalAdvance(QString(22, '0')));
  sides->setSizes({10'000, 1});
  make_column(this)->addWidget(body_ = new ContentOrReason(sides));
}

QWidget* SourceView::make_listing() {
  auto* listing = new QWidget;
  auto* column = make_column(listing);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(files_ = new QComboBox);
  files_->setObjectName("source files");
  files_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  connect(files_, &QComboBox::activated, this, [this] {
    const std::string file = files_->currentData().toString().toStdString();
    show_line(file, noted_.files[file].heaviest_line);
  });
  bar->addWidget(provenance_ = new ElidedLabel({}, "muted"), 1);
  provenance_->setObjectName("provenance");
  column->addWidget(fault_ = make_paragraph({}, "fault"));
  fault_->setObjectName("source fault");
  fault_->setContentsMargins(8, 3, 8, 3);
  fault_->hide();
  editor_->setObjectName("source text");
  connect(editor_, &QPlainTextEdit::cursorPositionChanged, this, &SourceView::follow_cursor);
  column->addWidget(text_body_ = new ContentOrReason(editor_), 1);
  return listing;
}

void SourceView::capture_changed() {
  text_jobs_.cancel();
  noted_ = {};
  file_.clear();
  has_text_ = false;
  text_body_->show_reason("Reading…");
  if (shown()->has_stacks) return body_->show_content();
  body_->show_reason("This capture does not say which lines its passes came from.",
                     "A recording has them, and so has a trace that was taken with with_stack=True.");
}

void SourceView::range_changed() {
  if (!shown()->has_stacks) return note_jobs_.cancel();
  note_jobs_.start([capture = shown(), range = session().range()](
                       const Progress& progress) { return note_lines(*capture, range, progress); },
                   [this](NotedFiles noted) {
                     noted_ = std::move(noted);
                     list_files();
                     if (!file_.empty()) return mark_lines();
                     if (files_->count() == 0)
                       return text_body_->show_reason("No line of yours is on any of these passes' stacks.");
                     const std::string slowest = files_->itemData(0).toString().toStdString();
                     show_line(slowest, noted_.files[slowest].heaviest_line);
                   });
}

void SourceView::selection_changed() {
  if (!shown()->has_stacks || session().selection().pass == 0) return stack_jobs_.cancel();
  stack_jobs_.start([capture = shown(), selection = session().selection()](
                        const Progress& progress) { return list_stack(*capture, selection, progress); },
                    [this](ListedStack listed) { show_listed(std::move(listed)); });
}

void SourceView::show_stack(Id stack) {
  stack_jobs_.start(
      [capture = shown(), stack](const Progress&) {
        ListedStack listed;
        for (const ListedFault& one : capture->faults) {
          if (one.place.launch == 0 && one.stack == stack) listed.fault = as_sentence(qs(one.headline));
        }
        listed.add_frames(capture->profiles->places().frames_of(stack));
        if (listed.rows.empty()) listed.add_heading("No line of yours is on its stack");
        return listed;
      },
      [this](ListedStack listed) { show_listed(std::move(listed)); });
}

void SourceView::show_listed(ListedStack listed) {
  fault_->setText(without_folders(listed.fault));
  fault_->setVisible(!listed.fault.isEmpty());
  frames_ = std::move(listed.frames);
  stack_->set_rows(std::move(listed.rows));
  if (frames_[listed.chosen]) return stack_table_->setCurrentIndex(stack_->index(static_cast<int>(listed.chosen), 0));
  if (has_text_) editor_->mark_lines({}, false);
}

// The slowest first.
void SourceView::list_files() {
  constexpr size_t kMostFiles = 200;
  std::vector<std::pair<double, std::string>> files;
  for (const auto& [path, file] : noted_.files) files.emplace_back(-file.self_ns, path);
  std::ranges::sort(files);
  files.resize(std::min(files.size(), kMostFiles));
  if (!file_.empty() && std::ranges::count(files, file_, &std::pair<double, std::string>::second) == 0)
    files.emplace_back(0, file_);
  files_->clear();
  for (const auto& [less_ns, path] : files) {
    const QString time = less_ns < 0 ? "   " + qs(format_duration(-less_ns)) : QString();
    files_->addItem(shortened(file_name_of(path), fontMetrics(), 180) + time, qs(path));
    files_->setItemData(files_->count() - 1, plain_tooltip(qs(path)), Qt::ToolTipRole);
  }
  files_->setCurrentIndex(files_->findData(qs(file_)));
}

void SourceView::show_line(const std::string& file, int line) {
  line_ = line;
  if (file == file_) return mark_lines();
  file_ = file;
  has_text_ = false;
  list_files();
  text_jobs_.start([capture = shown(), file, folders = QSettings().value(kSourceFolders).toStringList()](
                       const Progress&) { return find_source_text(capture->reader, file, folders); },
                   [this](const SourceText& source) { show_text(source); });
}

void SourceView::show_text(const SourceText& source) {
  const bool is_kept = source.origin == SourceText::Origin::Capture;
  has_text_ = source.origin != SourceText::Origin::Missing;
  origin_ = is_kept ? "Kept in the capture" : "This machine's copy";
  provenance_->setToolTip(plain_tooltip(is_kept || !has_text_ ? qs(file_) : source.path + "\nIt may have changed."));
  if (!has_text_) {
    provenance_->clear();
    text_body_->show_reason(qs(file_) + " is neither in the capture nor on this machine.",
                            "Groups, by line, has the times of its lines.");
    return text_body_->offer("Locate it…", [this] { locate_file(); });
  }
  {
    const QScopedValueRollback guard(is_following_, true);
    editor_->set_code(file_.ends_with(".py") ? "python" : "cuda", source.text);
  }
  text_body_->show_content();
  mark_lines();
}

// The notes' columns give way to the text.
void SourceView::show_notes() {
  constexpr int kLeastLetters = 54;
  const auto found = noted_.files.find(file_);
  if (found == noted_.files.end()) return editor_->set_notes({});
  for (size_t fewer = 0; fewer <= kSpareNoteColumns; ++fewer) {
    editor_->set_notes(with_fewer_columns(found->second.notes, fewer));
    if (editor_->viewport()->width() >= kLeastLetters * editor_->fontMetrics().horizontalAdvance('0')) break;
  }
}

void SourceView::resizeEvent(QResizeEvent* /*event*/) {
  if (has_text_) show_notes();
}

void SourceView::mark_lines() {
  if (!has_text_) return;
  const QScopedValueRollback guard(is_following_, true);
  const auto found = noted_.files.find(file_);
  const NotedFile& file = found == noted_.files.end() ? NotedFile() : found->second;
  QStringList facts{origin_, noted_.extent};
  facts.removeAll(QString());
  provenance_->setText(facts.join("  ·  "));
  const int letter = editor_->fontMetrics().horizontalAdvance('0');
  show_notes();
  editor_->mark_errors(file.faulty_lines, false);
  // A line that was clicked stays under the pointer.
  editor_->mark_lines({line_}, editor_->current_line() != line_);
  // Where the line is cut off, its indentation gives way, but for the level of the block around it.
  const QString text = editor_->document()->findBlockByNumber(line_ - 1).text();
  const auto indentation = std::ranges::find_if(text, [](QChar one) { return one != ' '; }) - text.begin();
  if (editor_->viewport()->width() < std::min<qsizetype>(text.size(), indentation + 40) * letter)
    editor_->horizontalScrollBar()->setValue(static_cast<int>(std::max<ptrdiff_t>(indentation - 4, 0)) * letter);
}

void SourceView::follow_cursor() {
  const auto file = noted_.files.find(file_);
  if (is_following_ || file == noted_.files.end() || editor_->textCursor().hasSelection()) return;
  const auto target = file->second.targets.find(editor_->current_line());
  if (target != file->second.targets.end() && target->first != line_) session().select(target->second);
}

// Its folder, and those above that its recorded path has too, will serve for the program's other files.
void SourceView::locate_file() {
  constexpr qsizetype kMostFolders = 10;
  const QString path = QFileDialog::getOpenFileName(this, "Locate " + file_name_of(file_), {}, file_name_of(file_));
  if (path.isEmpty()) return;
  QStringList here = path.split('/');
  QStringList there = qs(file_).split('/');
  while (here.size() > 1 && !there.isEmpty() && here.last() == there.takeLast()) here.removeLast();
  QStringList folders = QStringList(here.join('/') + "/") + QSettings().value(kSourceFolders).toStringList();
  folders.removeDuplicates();
  QSettings().setValue(kSourceFolders, folders.mid(0, kMostFolders));
  show_line(std::exchange(file_, {}), line_);
}

}  // namespace wg
