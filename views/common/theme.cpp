#include "views/common/theme.h"

#include <QApplication>
#include <QFontDatabase>
#include <QIconEngine>
#include <QPainter>
#include <QPalette>
#include <QSvgRenderer>
#include <QToolTip>
#include <array>
#include <string>

namespace wg {

std::string_view icon_resource(std::string_view name);

namespace {

Theme light_theme() {
  return {.dark = false,
          .window = 0xf3f4f6,
          .base = 0xffffff,
          .raised = 0xf8f9fb,
          .border = 0xd8dce2,
          .text = 0x1d232b,
          .muted = 0x636d7a,
          .accent = 0x1f6fd0,
          .selection = 0xd6e6fb,
          .good = 0x1a8a55,
          .warning = 0xa86400,
          .fault = 0xcf2e3c,
          .keyword = 0x8a35b8,
          .type = 0x0b6fa8,
          .number = 0xa85400,
          .comment = 0x5f7d5f};
}

Theme dark_theme() {
  return {.dark = true,
          .window = 0x23272e,
          .base = 0x1a1d22,
          .raised = 0x2a2f37,
          .border = 0x373d47,
          .text = 0xdde2e9,
          .muted = 0x929ba8,
          .accent = 0x5aa2f0,
          .selection = 0x27436a,
          .good = 0x4cc38a,
          .warning = 0xf0b24a,
          .fault = 0xff6f78,
          .keyword = 0xc995ec,
          .type = 0x62b8ea,
          .number = 0xe8ac72,
          .comment = 0x82a082};
}

Theme& current_theme() {
  static Theme current = light_theme();
  return current;
}

QPalette palette_of(const Theme& colours) {
  QPalette palette(colours.raised, colours.window);
  for (auto role :
       {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::HighlightedText, QPalette::ToolTipText}) {
    palette.setColor(role, colours.text);
    palette.setColor(QPalette::Disabled, role, blend(colours.muted, colours.window, 0.35));
  }
  palette.setColor(QPalette::Base, colours.base);
  palette.setColor(QPalette::AlternateBase, blend(colours.base, colours.window, 0.5));
  palette.setColor(QPalette::Highlight, colours.selection);
  palette.setColor(QPalette::PlaceholderText, colours.muted);
  palette.setColor(QPalette::ToolTipBase, colours.raised);
  palette.setColor(QPalette::Link, colours.accent);
  return palette;
}

// Widgets ask for a look through the "look" property.
constexpr const char* kStyleSheet = R"(
QMainWindow::separator, QSplitter::handle { background: @border; width: 1px; height: 1px; }
QMenuBar { background: @window; }
QMenuBar::item:selected { background: @selection; }
QToolBar { background: @window; border: 0; border-bottom: 1px solid @border; padding: 3px 6px; spacing: 2px; }
QToolBar::separator { background: @border; width: 1px; margin: 5px 6px; }
QToolButton { border: 0; border-radius: 4px; padding: 4px 5px; }
QToolButton[toolButtonStyle="2"] { padding: 4px 0 4px 6px; }
QToolButton[look=small] { padding: 2px 4px; }
QToolButton:hover { background: @border; }
QToolButton:pressed, QToolButton:checked { background: @selection; }
QStatusBar { border-top: 1px solid @border; color: @muted; }
QStatusBar::item { border: 0; }
QDockWidget { color: @muted; }
QDockWidget::title { background: @window; padding: 3px 8px; }
QTabWidget::pane { border: 0; border-top: 1px solid @border; }
QTreeView, QTableView, QListView, QPlainTextEdit, QScrollArea { border: 0; }
QTreeView, QTableView, QListView { outline: 0; gridline-color: @window; }
QHeaderView { background: @base; }
QHeaderView::section, QTableCornerButton::section { background: @base; color: @muted; border: 0;
  border-bottom: 1px solid @border; padding: 3px 5px; }
QHeaderView::section:vertical { border-bottom: 0; border-right: 1px solid @border; padding: 0 6px; }
QLineEdit { background: @base; border: 1px solid @border; border-radius: 4px; padding: 3px 4px; }
QComboBox { background: @raised; border: 1px solid @border; border-radius: 4px; padding: 3px 4px 3px 7px;
  combobox-popup: 0; }
QComboBox::drop-down { border: 0; width: 18px; }
QComboBox::down-arrow { image: url(:/icons/chevron.svg); width: 12px; height: 12px; }
QComboBox QAbstractItemView, QTreeView[look=popup] { border: 1px solid @muted; }
QLineEdit:focus, QComboBox:focus, QComboBox:hover { border-color: @accent; }
QPushButton { background: @raised; border: 1px solid @border; border-radius: 4px; padding: 4px 12px; }
QPushButton:hover, QPushButton:focus { border-color: @accent; }
QPushButton[look=primary] { background: @accent; border-color: @accent; color: @base; font-weight: bold;
  padding: 5px 22px; }
QPushButton[look=primary]:disabled { background: @border; border-color: @border; color: @muted; }
QPushButton[look=link] { background: none; border: 0; color: @accent; padding: 1px 2px; }
QPushButton[look=link]:hover, QPushButton[look=link]:focus { text-decoration: underline; }
QPushButton[look=card] { background: @base; border-radius: 6px; padding: 0; }
QFrame[look=card], QPlainTextEdit[look=card] { background: @base; border: 1px solid @border; border-radius: 6px; }
QFrame[look=bar] { background: @window; border: 0; border-bottom: 1px solid @border; }
QLabel[look=muted] { color: @muted; }
QLabel[look=fault] { color: @fault; }
QLabel[look=strong] { font-weight: bold; }
QLabel[look=heading] { color: @muted; font-weight: bold; }
QLabel[look=title] { font-size: 15pt; }
QProgressBar { background: @border; border: 0; border-radius: 2px; max-height: 4px; }
QProgressBar::chunk { background: @accent; border-radius: 2px; }
QCheckBox::indicator { width: 8px; height: 8px; background: @base; border: 1px solid @muted; border-radius: 3px;
  padding: 2px; }
QCheckBox::indicator:checked { background: @accent; border-color: @accent; }
QSlider::groove { background: @border; height: 4px; border-radius: 2px; }
QSlider::handle { background: @accent; width: 12px; margin: -4px 0; border-radius: 6px; }
QScrollBar { background: @base; border: 0; }
QScrollBar:vertical { width: 11px; }
QScrollBar:horizontal { height: 11px; }
QScrollBar::handle { background: @border; border-radius: 3px; margin: 2px; }
QScrollBar::handle:vertical { min-height: 24px; }
QScrollBar::handle:horizontal { min-width: 24px; }
QScrollBar::handle:hover { background: @muted; }
QScrollBar::add-line, QScrollBar::sub-line { width: 0; height: 0; }
QScrollBar::add-page, QScrollBar::sub-page { background: none; }
QToolTip { background: @raised; color: @text; border: 1px solid @border; padding: 4px; }
)";

class ThemedIcon : public QIconEngine {
 public:
  ThemedIcon(std::string_view svg, QColor Theme::*colour) : svg_(svg), colour_(colour) {}

  void paint(QPainter* painter, const QRect& rect, QIcon::Mode mode, QIcon::State /*state*/) override {
    const QColor colour = mode == QIcon::Disabled ? blend(theme().muted, theme().window, 0.5) : theme().*colour_;
    QByteArray svg(svg_.data(), static_cast<qsizetype>(svg_.size()));
    QSvgRenderer(svg.replace("currentColor", colour.name().toLatin1())).render(painter, rect);
  }

  QPixmap pixmap(const QSize& size, QIcon::Mode mode, QIcon::State state) override {
    QPixmap picture(size);
    picture.fill(Qt::transparent);
    QPainter painter(&picture);
    paint(&painter, picture.rect(), mode, state);
    return picture;
  }

  QIconEngine* clone() const override { return new ThemedIcon(svg_, colour_); }

 private:
  std::string_view svg_;
  QColor Theme::*colour_;
};

}  // namespace

const Theme& theme() { return current_theme(); }

void apply_theme(bool dark) {
  const Theme& colours = current_theme() = dark ? dark_theme() : light_theme();
  QString sheet = kStyleSheet;
  for (const auto& [name, colour] : {std::pair{"@window", colours.window},
                                     {"@base", colours.base},
                                     {"@raised", colours.raised},
                                     {"@border", colours.border},
                                     {"@text", colours.text},
                                     {"@muted", colours.muted},
                                     {"@accent", colours.accent},
                                     {"@selection", colours.selection},
                                     {"@fault", colours.fault}}) {
    sheet.replace(name, colour.name());
  }
  if (qApp->styleSheet().isEmpty()) QApplication::setStyle("Fusion");
  QApplication::setPalette(palette_of(colours));
  QToolTip::setPalette(palette_of(colours));
  qApp->setStyleSheet(sheet);
}

QColor numbered_colour(size_t number) {
  // Paul Tol's "light" scheme, on which dark text reads in both themes.
  static constexpr std::array<QRgb, 8> kColours = {0x77aadd, 0xee8866, 0x44bb99, 0xeedd88,
                                                   0xffaabb, 0x99ddff, 0xbbcc33, 0xb8a4e0};
  return kColours[number % kColours.size()];
}

QColor kind_colour(std::string_view kind) {
  // The commonest kinds never share a colour.
  static constexpr std::array<std::string_view, 8> kCommon = {"matmul", "attention", "conv",   "elementwise",
                                                              "norm",   "softmax",   "reduce", "gather"};
  for (size_t i = 0; i < kCommon.size(); ++i) {
    if (kind.find(kCommon[i]) != std::string_view::npos) return numbered_colour(i);
  }
  return numbered_colour(std::hash<std::string_view>()(kind));
}

QColor blend(const QColor& from, const QColor& to, double share) {
  const auto mix = [share](int a, int b) { return qRound(a + (b - a) * share); };
  return {mix(from.red(), to.red()), mix(from.green(), to.green()), mix(from.blue(), to.blue())};
}

QFont code_font() {
  QFont font = QFontDatabase::systemFont(QFontDatabase::FixedFont);
  font.setStyleHint(QFont::Monospace);
  font.setPointSizeF(QApplication::font().pointSizeF());
  return font;
}

QIcon icon(std::string_view name, QColor Theme::*colour) {
  return QIcon(new ThemedIcon(icon_resource(std::string(name) + ".svg"), colour));
}

}  // namespace wg
