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

namespace capture {
class Reader;
struct Extent;
struct Group;
}  // namespace capture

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
// "4×2×1".
QString format_extent(const capture::Extent& extent);
// "1.2e-07", "0", "Inf", or a dash for one that was not taken.
QString format_error(double error);
// Its name and module, and a line for each node.
QString describe_group(const capture::Reader& reader, const capture::Group& group);

// `look` is one of the theme's: muted, strong, heading, title, fault.
QLabel* make_label(const QString& text, const char* look = "");
// Wraps, and can be selected.
QLabel* make_paragraph(std::string_view text, const char* look);
// The same, but the folders of the lines that it names are only in its tooltip.
QLabel* make_prose(std::string_view text, const char* look);
QPushButton* make_link(const QString& text, const std::function<void()>& clicked);
QWidget* make_tool_button(std::string_view icon_name, const QString& tip, const std::function<void()>& clicked);
QLineEdit* make_search_box(const QString& placeholder);

// A column with no margins, set on `parent` if there is one.
QVBoxLayout* make_column(QWidget* parent = nullptr, int spacing = 0);
// Adds a strip for a view's controls to the column.
QHBoxLayout* add_bar(QBoxLayout* column);
// Adds a bordered panel.
QVBoxLayout* add_card(QBoxLayout* parent, int stretch = 0);
void add_legend_entry(QBoxLayout* row, const QColor& colour, const QString& text);
void clear_layout(QLayout* layout);

// Is shortened when there is no room, unless it is a number, and keeps the whole text in its tooltip.
class ElidedLabel : public QLabel {
 public:
  explicit ElidedLabel(const QString& text = {}, const char* look = "");
  QSize minimumSizeHint() const override;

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
  // A button under the reason, until the next one is shown.
  void offer(const QString& text, const std::function<void()>& clicked);

 private:
  QLabel* reason_;
  QLabel* advice_;
  QVBoxLayout* offer_;
};

// The selected cells as tab-separated text, in the order shown.
QString selection_as_text(const QAbstractItemView& view);
// Ctrl+C and a context menu to copy from a table.
void make_copyable(QAbstractItemView* view);
// A context menu entry that saves the widget as it is drawn.
void make_saveable(QWidget* plot, const QString& file_name);

}  // namespace wg
