#include "views/code/highlighter.h"

#include <array>

#include "capture/code/listing.h"
#include "views/common/theme.h"

namespace wg {
namespace {

// One pattern to a language, whose four groups are a comment, a keyword or opcode, a type or register, and a literal.
const QRegularExpression& tokens_of(const QString& stage) {
  static const QString literal =
      R"re(("[^"]*"|(?<![\w%.])(?:0[xXfFdD][0-9a-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)[uUfFlL]*\b))re";
  static const QString comment = R"(//.*|/\*.*?(?:\*/|$))";
  static const auto c_like = [](const QString& keywords, const QString& types) {
    return QRegularExpression(
        "(" + comment +
        R"()|(^\s*#\s*\w+|\b(?:if|else|for|while|do|return|break|continue|switch|case|default|const|in|out|inout|)"
        R"(precise|struct|extern|static|inline|true|false|template|typename|typedef|using|namespace|)" +
        keywords + R"()\b)|\b(void|bool|unsigned|long|short|char|)" + types + R"()\b|)" + literal);
  };
  static const QRegularExpression source =
      c_like(R"(layout|uniform|buffer|shared|readonly|writeonly|restrict|constexpr|asm|volatile|__\w+__)",
             R"(auto|half|double|(?:float|u?int)(?:\d+(?:_t)?)?|[biud]?vec[234]|mat[234])");
  static const QRegularExpression hlsl =
      c_like(R"(cbuffer|groupshared|register|packoffset|numthreads|unroll|loop|branch|globallycoherent|SV_\w+)",
             R"((?:min1[06])?(?:half|double|float|u?int|bool)(?:\d+_t)?(?:[1-4](?:x[1-4])?)?|vector|matrix|)"
             R"((?:RW|Append|Consume|Constant)?(?:Structured|ByteAddress)?Buffer|(?:RW)?Texture\w+|Sampler\w*State)");
  static const QRegularExpression spirv(R"((;.*)|\b(Op[A-Z]\w*)|(%\w+)|)" + literal);
  // Older Mesa writes `vec1 32 ssa_3 = intrinsic load_ubo`, and newer `32 %3 = @load_ubo`.
  static const QRegularExpression nir(
      "(" + comment +
      R"()|(\b(?:decl_\w+|impl|block|if|else|loop|break|continue)\b|\bintrinsic \w+|@\w+|(?<== )[a-z]\w*)|)"
      R"((\bssa_\d+|%\d+|\bvec\d+\b)|)" +
      literal);
  static const QString amd_opcode = R"(\b(?:[svp]|ds|t?buffer|global|flat|scratch|image)_\w+|^\w+:?$)";
  static const QRegularExpression aco("(" + comment + ")|(" + amd_opcode +
                                      R"()|(%\d+(?::[\w\[\]-]+)?|\bl?[sv]\d+b?(?=:))|)" + literal);
  static const QRegularExpression amd("(;.*|//.*)|(" + amd_opcode +
                                      R"()|(\b[sv](?:\d+\b|\[\d+:\d+\])|\b(?:vcc|exec|scc|m0)(?:_lo|_hi)?\b)|)" +
                                      literal);
  static const QRegularExpression sass(
      "(" + comment + R"(|^\s+\.[a-z].*)|((?<![\w.])(?!U?[RP][\dZT]+\b|SR_|B\d)[A-Z][A-Z0-9_]+(?:\.\w+)*|^\S+:$)|)" +
      R"((\bU?[RP][\dZT]+\b|\bSR_[\w.]+|\bB\d+\b)|)" + literal);
  static const QRegularExpression llvm(R"((;.*)|((?<== )[a-z]\w*|^\s*[a-z]\w*)|([%@][\w.]+)|)" + literal);
  // Line information is a third of PTX, and is set back as comments are.
  static const QRegularExpression ptx("(" + comment + R"(|^\s*\.loc\s.*)|(^\s*(?:@!?%?\w+\s+)?[a-z.][\w.:]*)|(%\w+)|)" +
                                      literal);
  static const QRegularExpression python(
      R"((#.*)|(\b(?:def|return|if|elif|else|for|while|in|not|and|or|import|from|as|with|class|None|True|False)\b|)"
      R"(^\s*@[\w.]+)|(\btl\.\w+)|)" +
      literal);
  static const QRegularExpression plain("(?!)");
  static const std::map<QString, const QRegularExpression*> by_stage = {
      {"hlsl", &hlsl},         {"spirv", &spirv},   {"nir", &nir},      {"aco", &aco},          {"amd", &amd},
      {"sass", &sass},         {"log", &plain},     {"dxil-ir", &llvm}, {"constants", &source}, {"decompiled", &source},
      {"reflection", &source}, {"python", &python}, {"slang", &hlsl}};
  if (const auto found = by_stage.find(stage); found != by_stage.end()) return *found->second;
  return capture::is_source_stage(stage.toStdString()) ? source : ptx;
}

}  // namespace

Highlighter::Highlighter(QTextDocument* document, const QString& stage)
    : QSyntaxHighlighter(document), tokens_(tokens_of(stage)) {}

void Highlighter::set_dimmed(std::vector<bool> lines) {
  if (lines == dimmed_) return;
  dimmed_ = std::move(lines);
  rehighlight();
}

void Highlighter::highlightBlock(const QString& text) {
  // Highlighting runs on the interface thread, so the tail of a huge listing stays plain.
  constexpr int kMostLines = 20'000;
  constexpr int kInComment = 1;
  const int line = currentBlock().blockNumber();
  const auto colour = [this](qsizetype start, qsizetype length, const QColor& with) {
    setFormat(static_cast<int>(start), static_cast<int>(length), with);
  };
  if (line < kMostLines) {
    const std::array colours = {theme().comment, theme().keyword, theme().type, theme().number};
    const qsizetype close = text.indexOf("*/");
    bool in_comment = previousBlockState() == kInComment && close < 0;
    const qsizetype start = previousBlockState() != kInComment ? 0 : in_comment ? text.size() : close + 2;
    colour(0, start, theme().comment);
    for (const QRegularExpressionMatch& match : tokens_.globalMatch(text, start)) {
      colour(match.capturedStart(), match.capturedLength(), colours.at(match.lastCapturedIndex() - 1));
      in_comment = match.capturedView().startsWith(u"/*") && !match.capturedView().mid(2).endsWith(u"*/");
    }
    setCurrentBlockState(in_comment ? kInComment : -1);
  }
  if (line < std::ssize(dimmed_) && dimmed_[line]) colour(0, text.size(), blend(theme().text, theme().base, 0.62));
}

}  // namespace wg
