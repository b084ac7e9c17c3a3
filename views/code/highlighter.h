// Colours the text of each compiler stage, and dims the lines that a compiler pass leaves out.
#pragma once

#include <QRegularExpression>
#include <QSyntaxHighlighter>
#include <vector>

namespace wg {

class Highlighter : public QSyntaxHighlighter {
 public:
  Highlighter(QTextDocument* document, const QString& stage);

  // One for each line, or none.
  void set_dimmed(std::vector<bool> lines);

 protected:
  void highlightBlock(const QString& text) override;

 private:
  QRegularExpression tokens_;
  std::vector<bool> dimmed_;
};

}  // namespace wg
