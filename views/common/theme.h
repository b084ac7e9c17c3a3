// The window's colours, fonts and icons, in a light and a dark scheme.
#pragma once

#include <QColor>
#include <QFont>
#include <QIcon>
#include <string_view>

namespace wg {

struct Theme {
  bool dark = false;
  QColor window, base, raised, border, text, muted, accent, selection, good, warning, fault;
  QColor keyword, type, number, comment;  // of highlighted code
};

const Theme& theme();

// Restyles the whole application. Widgets that keep colours learn of it through QEvent::PaletteChange.
void apply_theme(bool dark);

// The same colour for the same kind of group in every view, from a set that the colour-blind can tell apart.
QColor kind_colour(std::string_view kind);
// One of that set; they repeat after eight.
QColor numbered_colour(size_t number);

// `share` of the way from one colour to the other.
QColor blend(const QColor& from, const QColor& to, double share);

QFont code_font();

// A file of resources/icons, drawn in whatever the theme's colour is at the time.
QIcon icon(std::string_view name, QColor Theme::*colour = &Theme::text);

}  // namespace wg
