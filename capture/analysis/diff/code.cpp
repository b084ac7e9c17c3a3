#include "capture/analysis/diff/code.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

namespace wg::capture {
namespace {

struct Line {
  int number = 0;
  std::string_view text;
  std::string code;  // With no comments, and each run of spaces as one.
};

// Removes comments a line at a time, remembering one that is still open.
class CommentStripper {
 public:
  explicit CommentStripper(std::string_view stage) : line_comment_(stage == "spirv" ? ";" : "//") {}

  std::string operator()(std::string_view line) {
    std::string code;
    while (!line.empty()) {
      size_t length = 1;
      if (in_block_ || line.starts_with("/*")) {
        const size_t end = line.find("*/", in_block_ ? 0 : 2);
        in_block_ = end == std::string_view::npos;
        length = in_block_ ? line.size() : end + 2;
        add_space(code);
      } else if (line.starts_with(line_comment_)) {
        break;
      } else if (std::isspace(static_cast<unsigned char>(line.front())) != 0) {
        add_space(code);
      } else {
        if (line.front() == '"') length = string_length(line);
        code += line.substr(0, length);
      }
      line.remove_prefix(length);
    }
    if (code.ends_with(' ')) code.pop_back();
    return code;
  }

 private:
  static void add_space(std::string& code) {
    if (!code.empty() && code.back() != ' ') code += ' ';
  }
  static size_t string_length(std::string_view line) {
    size_t end = 1;
    while (end < line.size() && line[end] != '"') end += line[end] == '\\' ? 2 : 1;
    return std::min(end + 1, line.size());
  }

  std::string_view line_comment_;
  bool in_block_ = false;
};

// Those that hold code.
std::vector<Line> lines_of(std::string_view text, std::string_view stage) {
  std::vector<Line> lines;
  CommentStripper strip(stage);
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (std::string code = strip(line); !code.empty()) lines.push_back({number, line, std::move(code)});
  }
  return lines;
}

// A hash of each stage of each kernel that is asked for.
class Digests {
 public:
  using Stages = std::vector<std::pair<std::string, size_t>>;

  explicit Digests(const Reader& reader) : reader_(&reader) {}

  const Stages& of(Id kernel) {
    const auto [entry, is_new] = kernels_.try_emplace(kernel);
    if (!is_new) return entry->second;
    for (const Code& code : reader_->code(kernel)) {
      std::string plain;
      if (!code.binary) {
        for (const Line& line : lines_of(code.content, code.stage)) plain += line.code + '\n';
      }
      entry->second.emplace_back(code.stage, std::hash<std::string>{}(code.binary ? code.content : plain));
    }
    return entry->second;
  }

  // Empty unless each of the kernels has the stage.
  std::set<size_t> of(const std::vector<Id>& kernels, const std::string& stage) {
    std::set<size_t> digests;
    for (const Id kernel : kernels) {
      const Stages& stages = of(kernel);
      const auto found = std::ranges::find(stages, stage, &Stages::value_type::first);
      if (found == stages.end()) return {};
      digests.insert(found->second);
    }
    return digests;
  }

 private:
  const Reader* reader_;
  std::map<Id, Stages> kernels_;
};

// Later stages are left alone: they hold line numbers, which a comment moves.
CodeVerdict compare_kernels(const Readers& readers, const Match& match, Both<Digests>& digests) {
  if (!match.is_shared()) return CodeVerdict::Unknown;
  const Both<std::vector<Id>> kernels{kernels_of(*readers[kA], match.launches[kA]),
                                      kernels_of(*readers[kB], match.launches[kB])};
  for (const auto& stage : digests[kA].of(kernels[kA].front())) {
    const std::set<size_t> a = digests[kA].of(kernels[kA], stage.first);
    const std::set<size_t> b = digests[kB].of(kernels[kB], stage.first);
    if (!a.empty() && !b.empty()) return a == b ? CodeVerdict::Same : CodeVerdict::Changed;
  }
  const bool same_api = readers[kA]->kernel(kernels[kA].front()).api == readers[kB]->kernel(kernels[kB].front()).api;
  return same_api ? CodeVerdict::Unknown : CodeVerdict::OtherApi;
}

std::string unified_text(const Both<std::vector<Line>>& lines, const std::vector<Gap>& gaps) {
  constexpr size_t kNeighbours = 3;
  std::string text;
  const auto add = [&](char mark, size_t side, size_t start, size_t end) {
    for (size_t i = start; i < end; ++i) text += fmt::format("{} {}\n", mark, lines[side][i].text);
  };
  const auto number = [&](size_t side, size_t i) { return i < lines[side].size() ? lines[side][i].number : 0; };
  size_t shown = 0;  // Of A's lines.
  for (size_t i = 0; i < gaps.size(); ++i) {
    const Gap& gap = gaps[i];
    const size_t before = std::min(kNeighbours, gap.start[kA] - shown);
    if (i == 0 || gap.start[kA] - before > shown) {
      text += fmt::format("@@ -{} +{} @@\n", number(kA, gap.start[kA] - before), number(kB, gap.start[kB] - before));
    }
    add(' ', kA, gap.start[kA] - before, gap.start[kA]);
    add('-', kA, gap.start[kA], gap.end[kA]);
    add('+', kB, gap.start[kB], gap.end[kB]);
    shown = std::min(gap.end[kA] + kNeighbours, i + 1 < gaps.size() ? gaps[i + 1].start[kA] : lines[kA].size());
    add(' ', kA, gap.end[kA], shown);
  }
  return text;
}

}  // namespace

std::string_view name_of(CodeVerdict verdict) {
  constexpr std::array kNames{"unknown", "same", "changed", "different API"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::vector<Id> kernels_of(const Reader& reader, const std::vector<Id>& launches) {
  std::vector<Id> kernels;
  std::set<Id> seen;
  for (const Id launch : launches) {
    if (const Id kernel = reader.launch(launch).kernel; seen.insert(kernel).second) kernels.push_back(kernel);
  }
  return kernels;
}

std::vector<CodeVerdict> diff_code(const Readers& readers, const Alignment& alignment, const Progress& progress) {
  Both<Digests> digests{Digests(*readers[kA]), Digests(*readers[kB])};
  std::vector<CodeVerdict> verdicts;
  for (const Match& match : alignment.matches) {
    progress("Comparing code", std::ssize(verdicts), std::ssize(alignment.matches));
    verdicts.push_back(compare_kernels(readers, match, digests));
  }
  return verdicts;
}

LineDiff diff_lines(const Both<std::string_view>& texts, std::string_view stage, const Progress& progress) {
  const Both<std::vector<Line>> lines{lines_of(texts[kA], stage), lines_of(texts[kB], stage)};
  Symbols<std::string_view> codes;
  Both<std::vector<size_t>> symbols;
  for (const size_t side : {kA, kB}) {
    for (const Line& line : lines[side]) symbols[side].push_back(codes(line.code));
  }
  const std::vector<Both<size_t>> pairs = common_subsequence(symbols[kA], symbols[kB], progress);
  const std::vector<Gap> gaps = gaps_between(pairs, {lines[kA].size(), lines[kB].size()});
  LineDiff diff{.unified = unified_text(lines, gaps)};
  for (const Both<size_t>& pair : pairs)
    diff.paired.push_back({lines[kA][pair[kA]].number, lines[kB][pair[kB]].number});
  for (const Gap& gap : gaps) {
    for (const size_t side : {kA, kB}) {
      for (size_t i = gap.start[side]; i < gap.end[side]; ++i) diff.changed[side].push_back(lines[side][i].number);
    }
  }
  return diff;
}

}  // namespace wg::capture
