// The small parts that every view is made of. None of them reads its text as markup.
#pragma once

#include <QBoxLayout>
#include <QLabel>
#include <QPushButton>
#include <QStackedWidget>
#include <functional>
#include <string_view>

class QAbstractItemView;
class QLineEdit;
class QMenu;

namespace wg {

inline QString qs(std::string_view text) { return QString::fromUtf8(text.data(), static_cast<qsizetype>(text.size())); }

// Qt guesses whether a tooltip is markup, so this escapes the text and leaves no doubt.
QString plain_tooltip(const QString& text);
// For buttons and menus, where & would mark a shortcut.
QString without_mnemonic(QString text);
// A message of the core, with the capital and the full stop that it lacks.
QString as_sentence(QString message);
// Six significant digits, "NaN" or "-Inf"; whole numbers in full.
QString format_value(double value, int digits = 6);
QString format_share(double share);

// `look` is one of the theme's: muted, strong, heading, title, fault.
QLabel* make_label(const QString& text, const char* look = "");
QPushButton* make_link(const QString& text, const std::function<void()>& clicked);
QWidget* make_tool_button(std::string_view icon_name, const QString& tip, const std::function<void()>& clicked);
QLineEdit* make_search_box(const QString& placeholder);

// A column with no margins, set on `parent` if there is one.
QVBoxLayout* make_column(QWidget* parent = nullptr, int spacing = 0);
// Adds a strip for a view's controls to the column.
QHBoxLayout* add_bar(QBoxLayout* column);
// Adds a bordered panel.
QVBoxLayout* add_card(QBoxLayout* parent, int stretch = 0);
void clear_layout(QLayout* layout);

// Gives way in the middle when there is no room, and keeps the whole text in its tooltip.
class ElidedLabel : public QLabel {
 public:
  explicit ElidedLabel(const QString& text = {}, const char* look = "");
  QSize minimumSizeHint() const override { return {0, QLabel::minimumSizeHint().height()}; }

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
};

// Shows a view's content, or why there is none and what to do about it.
class ContentOrReason : public QStackedWidget {
 public:
  explicit ContentOrReason(QWidget* content);
  void show_content() { setCurrentIndex(1); }
  void show_reason(const QString& reason, const QString& advice = {});

 private:
  QLabel* reason_;
  QLabel* advice_;
};

// The selected cells as tab-separated text, in the order shown.
QString selection_as_text(const QAbstractItemView& view);
// Ctrl+C and a context menu to copy from a table.
void make_copyable(QAbstractItemView* view);
// A context menu entry that saves the widget as it is drawn.
void make_saveable(QWidget* plot, const QString& file_name);

}  // namespace wg
