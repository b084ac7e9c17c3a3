#include "app/desktop/search_box.h"

#include <QCompleter>
#include <QLineEdit>
#include <QTreeView>

#include "capture/analysis/search.h"
#include "views/common/profiles.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

constexpr size_t kMostPlaceHits = 40;

Row search_remark(const QString& text) { return {{{.text = text, .muted = true}}}; }

// The heaviest of each name comes first. Returns whether there were more than are listed, as does the next.
bool add_tree_hits(const OpenCapture& capture, capture::TreeOf subject, const std::optional<TimeRange>& range,
                   const QString& text, std::vector<Row>& rows, const Progress& progress) {
  using Kind = capture::TimeNode::Kind;
  const ShownTree shown(capture, subject, range, text, progress);
  const std::vector<capture::TimeNode>& nodes = shown.tree.nodes;
  const bool wants_lines = subject != capture::TreeOf::Scopes;
  const auto name_of = [&](size_t node) {
    return qs(nodes[node].kind == Kind::Module && !nodes[node].detail.empty() ? nodes[node].detail : nodes[node].name);
  };
  std::vector<size_t> found;
  for (size_t node = 1; node < nodes.size(); ++node) {
    const bool is_wanted = wants_lines ? nodes[node].kind == Kind::Line : nodes[node].is_scope();
    if (is_wanted && name_of(node).contains(text, Qt::CaseInsensitive)) found.push_back(node);
  }
  std::ranges::stable_sort(found, std::greater{}, [&](size_t node) { return nodes[node].weight; });
  std::set<QString> listed;
  for (const size_t node : found) {
    if (!listed.insert(name_of(node)).second) continue;
    if (listed.size() > kMostPlaceHits) return true;
    const Kind kind = nodes[node].kind;
    const char* word = wants_lines            ? "line"
                       : kind == Kind::Module ? "module"
                       : kind == Kind::Range  ? "range"
                                              : "operator";
    rows.push_back({{{name_of(node)}, {.text = word, .muted = true}}, shown.selection_of(node)});
  }
  return false;
}

// Scopes, the user's lines, and labels.
bool add_place_hits(const OpenCapture& capture, const std::optional<TimeRange>& range, const QString& text,
                    const Selection& before, std::vector<Row>& rows, const Progress& progress) {
  bool has_more = false;
  if (capture.has_modules || capture.has_operators)
    has_more |= add_tree_hits(capture, capture::TreeOf::Scopes, range, text, rows, progress);
  if (capture.has_stacks) has_more |= add_tree_hits(capture, capture::TreeOf::Calls, range, text, rows, progress);
  size_t labels = 0;
  for (const auto& [name, place] : capture.profiles->labels(progress)) {
    if (!qs(name).contains(text, Qt::CaseInsensitive)) continue;
    if (labels++ == kMostPlaceHits) return true;
    progress("Searching", 0, 0);
    rows.push_back({{{qs(name)}, {.text = "label", .muted = true}}, capture.at_label(place, before)});
  }
  return has_more;
}

std::vector<Row> find_hits(const OpenCapture& capture, const QString& text, const Selection& before, bool in_every_pass,
                           const Progress& progress) {
  constexpr size_t kMostHits = 200;
  std::vector<Row> rows;
  if (const Selection pass = capture.at_pass(text.toLongLong()); pass.launch != 0 && !capture.has_repeats())
    rows.push_back(
        {{{text + "  " + qs(capture.reader.launch(pass.launch).name)}, {.text = "pass", .muted = true}}, pass});
  std::optional<TimeRange> range;
  if (in_every_pass) range = TimeRange{double(capture.timeline.start_ns()), double(capture.timeline.end_ns())};
  std::vector<capture::SearchHit> hits = capture::search_names(capture.reader, text.toStdString(), kMostHits + 1);
  bool has_more = hits.size() > kMostHits;
  if (has_more) hits.pop_back();
  // A graph's groups and nodes have the names of its modules in theirs, and are what is looked for.
  if (!capture.has_tensors()) has_more |= add_place_hits(capture, range, text, before, rows, progress);
  for (const capture::SearchHit& hit : hits)
    rows.push_back({{{qs(hit.name)}, {.text = qs(hit.kind), .muted = true}}, {hit.launch, 0, hit.slot}});
  if (capture.has_tensors()) has_more |= add_place_hits(capture, range, text, before, rows, progress);
  if (has_more) rows.push_back(search_remark("There are more: type more of the name."));
  return rows;
}

}  // namespace

SearchBox::SearchBox(Session& session)
    : session_(session),
      edit_(make_search_box("Search names  (Ctrl+F)")),
      hits_(new TableModel({{"Name"}, {"Kind", 8}}, this)),
      completer_(new QCompleter(hits_, this)),
      jobs_([this](const QString& message) { edit_->setToolTip(plain_tooltip(message)); }) {
  make_column(this)->addWidget(edit_);
  setFixedWidth(210);
  edit_->setObjectName("search");
  QTreeView* popup = make_table(hits_, hits_->columns());
  popup->setHeaderHidden(true);
  popup->setSelectionMode(QAbstractItemView::SingleSelection);
  popup->setProperty("look", "popup");
  // The completer swaps in a delegate of its own, whose rows are cramped.
  QAbstractItemDelegate* delegate = popup->itemDelegate();
  completer_->setPopup(popup);
  popup->setItemDelegate(delegate);
  completer_->setWidget(edit_);
  completer_->setCompletionMode(QCompleter::UnfilteredPopupCompletion);
  completer_->setMaxVisibleItems(14);
  connect(edit_, &QLineEdit::textEdited, this, [this](const QString& text) { search(text, false); });
  connect(edit_, &QLineEdit::returnPressed, this, [this, popup] {
    if (!popup->isVisible() || !popup->currentIndex().isValid()) search(edit_->text(), true);
  });
  connect(completer_, qOverload<const QModelIndex&>(&QCompleter::activated), this,
          [this](const QModelIndex& index) { choose(index.row()); });
}

void SearchBox::take_focus() {
  edit_->setFocus();
  edit_->selectAll();
}

void SearchBox::search(const QString& text, bool choose_first, bool in_every_pass) {
  if (text.isEmpty()) {
    jobs_.cancel();
    return completer_->popup()->hide();
  }
  jobs_.start([capture = session_.capture(), text, before = session_.selection(), in_every_pass](
                  const Progress& progress) { return find_hits(*capture, text, before, in_every_pass, progress); },
              [=, this, capture = session_.capture()](std::vector<Row> rows) {
                if (capture != session_.capture()) return;
                const bool found = !rows.empty();
                const bool goes_on = !found && !in_every_pass && capture->steady != nullptr;
                if (goes_on) search(text, choose_first, true);
                if (!found) rows.push_back(search_remark(goes_on ? "Searching every pass…" : "No name contains this."));
                hits_->set_rows(std::move(rows));
                if (choose_first && found) return choose(0);
                completer_->complete(QRect(0, 0, 460, edit_->height() + 2));
              });
}

void SearchBox::choose(int row) {
  if (row < 0 || row >= hits_->rowCount()) return;
  completer_->popup()->hide();
  const Selection target = hits_->row_at(hits_->index(row, 0)).target;
  session_.select(target);
  if (target.slot) session_.reveal("Tensor");
  if (target.frame) session_.reveal("Source");
  if (target.label) session_.reveal("Timeline");
}

}  // namespace wg
