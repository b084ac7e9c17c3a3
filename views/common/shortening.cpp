#include "views/common/shortening.h"

#include <QRegularExpression>
#include <algorithm>
#include <numeric>
#include <vector>

namespace wg {
namespace {

constexpr QChar kEllipsis(0x2026);

const QString& number_pattern() {
  static const QString pattern = QString::fromUtf8(
      R"((?:0x[0-9a-f]+|(?:(?<![\w)])[-+])?\d+(?:[.,]\d+)*(?:e[-+]?\d+)?(?:%| (?:[nµm]?s|[kKMGTP]?i?B(?:/s)?|[kKMGTP]?FLOP/[sB])\b)?))");
  return pattern;
}

// The letters of lower rank are kept longer.
std::vector<qsizetype> ranks_of(const QString& text, Qt::TextElideMode mode) {
  static const QRegularExpression number(number_pattern());
  static const QRegularExpression index(R"(([A-Za-z]{0,10})([./_]\d{1,4})(?=[./_ ]|$))");
  constexpr int kMostIndices = 2;
  const qsizetype size = text.size();
  std::vector<qsizetype> ranks(size);
  // The end of a name says more than its start.
  for (qsizetype at = 0; at < size; ++at)
    ranks[at] = mode == Qt::ElideRight ? at : std::min(2 * at + 12, size - 1 - at);
  if (mode != Qt::ElideRight) {
    int indices = 0;
    for (auto matches = index.globalMatch(text); matches.hasNext() && indices < kMostIndices; ++indices) {
      const QRegularExpressionMatch match = matches.next();
      for (qsizetype at = match.capturedStart(); at < match.capturedEnd(); ++at)
        ranks[at] = at < match.capturedStart(2) ? std::min<qsizetype>(ranks[at], 11) : indices - kMostIndices;
    }
  }
  const auto keep_together = [&](qsizetype start, qsizetype end) {
    std::fill(ranks.begin() + start, ranks.begin() + end,
              *std::max_element(ranks.begin() + start, ranks.begin() + end));
  };
  for (const QRegularExpressionMatch& match : number.globalMatch(text))
    keep_together(match.capturedStart(), match.capturedEnd());
  for (qsizetype at = 0; at + 1 < size; ++at) {
    if (text[at].isHighSurrogate()) keep_together(at, at + 2);
  }
  return ranks;
}

QString kept_below(const QString& text, const std::vector<qsizetype>& ranks, qsizetype limit) {
  QString kept;
  for (qsizetype at = 0; at < text.size(); ++at) {
    if (ranks[at] < limit) {
      kept += text[at];
    } else if (!kept.endsWith(kEllipsis)) {
      kept += kEllipsis;
    }
  }
  return kept;
}

}  // namespace

QString shortened(const QString& text, const QFontMetrics& metrics, int width, Qt::TextElideMode mode) {
  // No widget is wider than this many letters at each end, and a kernel's name may fill pages.
  constexpr qsizetype kLongestEnd = 400;
  QString name = text.size() <= 2 * kLongestEnd ? text : text.left(kLongestEnd) + kEllipsis + text.right(kLongestEnd);
  name.replace('\n', ' ');
  const auto fits = [&](const QString& candidate) { return metrics.horizontalAdvance(candidate) <= width; };
  if (fits(name)) return name;
  const QString separator = QString::fromUtf8("  ·  ");
  for (qsizetype end = 0; (end = name.lastIndexOf(separator)) > 0;) {
    name.truncate(end);
    if (QString listed = name + "  " + kEllipsis; fits(listed)) return listed;
  }
  const std::vector<qsizetype> ranks = ranks_of(name, mode);
  qsizetype fitting = -3;
  for (qsizetype too_many = name.size() + 12; too_many - fitting > 1;) {
    const qsizetype middle = std::midpoint(fitting, too_many);
    (fits(kept_below(name, ranks, middle)) ? fitting : too_many) = middle;
  }
  const QString kept = kept_below(name, ranks, fitting);
  return fits(kept) ? kept : QString();
}

QString shortened_for_box(const QString& name, const QFontMetrics& metrics, int width) {
  static const QRegularExpression name_space(R"(^\w+::)");
  static const QRegularExpression index(R"(^(?:.*[./]|[A-Za-z]+_)(\d{1,4})$)");
  if (metrics.horizontalAdvance(name) <= width) return name;
  const QString bare = QString(name).remove(name_space);
  const QRegularExpressionMatch numbered = index.match(bare);
  static const QRegularExpression word_and_index(R"(^[A-Za-z]+[._]\d{1,4}$)");
  if (word_and_index.match(bare).hasMatch() && metrics.horizontalAdvance(bare) > width) {
    // The start of a word is easier to know than its end.
    for (qsizetype letters = numbered.capturedStart(1) - 2; letters >= 3; --letters) {
      QString start = bare.left(letters) + kEllipsis + numbered.captured(1);
      if (metrics.horizontalAdvance(start) <= width) return start;
    }
    return metrics.horizontalAdvance(numbered.captured(1)) <= width ? numbered.captured(1) : QString();
  }
  QString text = shortened(bare, metrics, width, numbered.hasMatch() ? Qt::ElideMiddle : Qt::ElideRight);
  if (text.size() > 3 || text == bare) return text;
  // A few letters say nothing, but a layer's number does.
  return metrics.horizontalAdvance(numbered.captured(1)) <= width ? numbered.captured(1) : QString();
}

QString without_folders(QString text) {
  static const QRegularExpression folders(R"((?<![^\s(])/(?:[^\s/]++/)*+(?=[^\s/:]+\.\w+:[1-9]))");
  return text.remove(folders);
}

bool is_figure(const QString& text) {
  constexpr qsizetype kLongestFigure = 40;
  static const QRegularExpression figure(QString::fromUtf8(R"(^\[?(?:%1(?:, |×|x| × )?)++\]?$)").arg(number_pattern()));
  // A bare list can lose whole numbers from its end.
  if (text.contains(", ") && !text.startsWith('[')) return false;
  return text.size() <= kLongestFigure && figure.match(text).hasMatch();
}

}  // namespace wg
