// Makes text fit a width without ever showing a part of a number.
#pragma once

#include <QFontMetrics>
#include <QString>

namespace wg {

// A name loses its middle, and the numbers of its layers last: "model.…layers.17.…up_proj". With Qt::ElideRight, a
// sentence loses its end. A list whose items are split by "  ·  " first loses whole items, from its end.
QString shortened(const QString& text, const QFontMetrics& metrics, int width,
                  Qt::TextElideMode mode = Qt::ElideMiddle);

// For a box of a timeline or a flame graph: "aten::softmax" becomes "softmax" and then "sof…", and "layers.3" "lay…3"
// and at last "3".
QString shortened_for_box(const QString& name, const QFontMetrics& metrics, int width);

// "at /home/me/project/train.py:61" becomes "at train.py:61".
QString without_folders(QString text);

// Whether it is no more than a number with its unit, or a few such as a shape: "-7.08e+04", "41.2 µs", "4×2×1".
bool is_figure(const QString& text);

}  // namespace wg
