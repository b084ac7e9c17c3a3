#include "app/desktop/search_box.h"

#include <QCompleter>
#include <QHeaderView>
#include <QLineEdit>
#include <QTreeView>

#include "capture/analysis/search.h"
#include "views/common/widgets.h"

namespace wg {

SearchBox::SearchBox(Session& session)
    : session_(session),
      edit_(make_search_box("Search names  (Ctrl+F)")),
      hits_(new TableModel({{"Name"}, {"Kind", 7}}, this)),
      completer_(new QCompleter(hits_, this)),
      jobs_([this](const QString& message) { edit_->setToolTip(plain_tooltip(message)); }) {
  make_column(this)->addWidget(edit_);
  setFixedWidth(280);
  edit_->setObjectName("search");
  QTreeView* popup = make_table(hits_, hits_->columns());
  popup->setHeaderHidden(true);
  popup->setSelectionMode(QAbstractItemView::SingleSelection);
  popup->setProperty("look", "popup");
  // The completer swaps in a delegate of its own, whose rows are cramped.
  QAbstractItemDelegate* delegate = popup->itemDelegate();
  completer_->setPopup(popup);
  popup->setItemDelegate(delegate);
  popup->header()->setSectionResizeMode(0, QHeaderView::Stretch);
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

void SearchBox::search(const QString& text, bool choose_first) {
  if (text.isEmpty()) {
    jobs_.cancel();
    return completer_->popup()->hide();
  }
  jobs_.start(
      [capture = session_.capture(), text = text.toStdString()](const Progress&) {
        constexpr size_t kMostHits = 200;
        std::vector<Row> rows;
        if (const Selection pass = capture->at_pass(qs(text).toLongLong());
            pass.launch != 0 && !capture->has_repeats()) {
          rows.push_back(
              {{{qs(text + "  " + capture->reader.launch(pass.launch).name)}, {.text = "pass", .muted = true}}, pass});
        }
        for (const capture::SearchHit& hit : capture::search_names(capture->reader, text, kMostHits)) {
          rows.push_back({{{qs(hit.name)}, {.text = qs(hit.kind), .muted = true}}, {hit.launch, 0, hit.slot}});
        }
        if (rows.empty()) rows.push_back({{{.text = "No name contains this.", .muted = true}}});
        return rows;
      },
      [this, choose_first](std::vector<Row> rows) {
        const bool found = rows.front().target.launch != 0;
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
}

}  // namespace wg
