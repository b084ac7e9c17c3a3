#include "engine/ptx/table.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>

#include "engine/base/text.h"

namespace wg {

std::string_view ptx_resource(std::string_view name);

namespace {

using Words = std::vector<std::string>;

Words split(const std::string& text, char separator) {
  Words parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

std::vector<Words> rows_of(std::string_view file) {
  std::vector<Words> rows;
  for (const std::string& line : split(std::string(ptx_resource(file)), '\n')) {
    if (!line.starts_with('#')) rows.push_back(split(line, ' '));
  }
  return rows;
}

struct Test {
  Words any_of;
  bool negated = false;
};

struct Rule {
  std::vector<Test> tests;
  PtxSupport support;
  bool is_later = false;
};

struct TableEntry {
  Words modifiers;
  std::vector<Rule> rules;
};

bool covers(const std::string& written, const PtxTarget& target) {
  const int number = std::stoi(written);
  if (written.ends_with('+')) return target.number >= number;
  const auto named = std::ranges::find(ptx_targets(), "sm_" + written, &PtxTarget::name);
  if (named == ptx_targets().end()) return false;
  return written.ends_with('f') ? target.family == named->family && target.number >= number : &target == &*named;
}

PtxSupport parse_support(int version, std::span<const std::string> targets) {
  PtxSupport support;
  for (size_t i = 0; i < ptx_targets().size(); ++i) {
    int needed = PtxSupport::kNever;
    for (const std::string& written : targets) {
      const Words parts = split(written, '=');
      if (covers(parts[0], ptx_targets()[i])) needed = parts.size() > 1 ? parse_ptx_version(parts[1]) : version;
    }
    support.versions[i] = std::max(support.versions[i], needed);
  }
  return support;
}

void add_row(TableEntry& entry, const Words& row) {
  if (row.at(1) == "=") {
    entry.modifiers.insert(entry.modifiers.end(), row.begin() + 2, row.end());
    return;
  }
  Rule& rule = entry.rules.emplace_back();
  size_t at = 1;
  for (; row.at(at) != "->"; ++at) {
    const bool negated = row[at].starts_with('!');
    const Test& test = rule.tests.emplace_back(Test{split(row[at].substr(negated ? 1 : 0), '|'), negated});
    entry.modifiers.insert(entry.modifiers.end(), test.any_of.begin(), test.any_of.end());
  }
  rule.is_later = row.at(at + 1) == "later";
  if (!rule.is_later) rule.support = parse_support(parse_ptx_version(row[at + 1]), std::span(row).subspan(at + 2));
}

const std::map<std::string, TableEntry>& entries() {
  static const auto all = [] {
    std::map<std::string, TableEntry> by_name;
    for (const Words& row : rows_of("instructions.txt")) {
      for (const std::string& name : split(row[0], '|')) add_row(by_name[name], row);
    }
    return by_name;
  }();
  return all;
}

const TableEntry* find_entry(const std::string& name) {
  if (const auto found = entries().find(name); found != entries().end()) return &found->second;
  // Numbered special registers are written as patterns.
  for (const auto& [pattern, entry] : entries()) {
    if (pattern.starts_with('%') && matches_glob(pattern, name)) return &entry;
  }
  return nullptr;
}

bool holds(const Test& test, std::span<const std::string> words) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (matches_any_glob(test.any_of, words[i]) ||
        (i > 0 && matches_any_glob(test.any_of, words[i - 1] + "." + words[i])))
      return !test.negated;
  }
  return test.negated;
}

}  // namespace

const std::vector<PtxRelease>& ptx_releases() {
  static const auto all = [] {
    std::vector<PtxRelease> releases;
    for (const Words& row : rows_of("releases.txt")) {
      if (row[0] == "version") releases.push_back({parse_ptx_version(row.at(1)), row.at(2)});
    }
    return releases;
  }();
  return all;
}

const std::vector<PtxTarget>& ptx_targets() {
  static const auto all = [] {
    std::vector<PtxTarget> targets;
    for (const Words& row : rows_of("releases.txt")) {
      if (row[0] != "target") continue;
      targets.push_back({"sm_" + row.at(1), std::stoi(row[1]), parse_ptx_version(row.at(2)), row.at(3),
                         row.size() > 4 ? std::stoi(row[4]) : 0});
    }
    return targets;
  }();
  return all;
}

int parse_ptx_version(std::string_view text) {
  uint8_t major = 0;
  const char* dot = std::from_chars(text.data(), text.data() + text.size(), major).ptr;
  const std::string_view rest = text.substr(dot - text.data());
  return rest.size() == 2 && rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9' ? major * 10 + (rest[1] - '0') : 0;
}

PtxSupport::PtxSupport() {
  for (const PtxTarget& target : ptx_targets()) versions.push_back(target.version);
}

void PtxSupport::add(const PtxSupport& other) {
  // The list is for reading, and each use keeps its own.
  constexpr size_t kMostUnknown = 16;
  for (size_t i = 0; i < versions.size(); ++i) versions[i] = std::max(versions[i], other.versions[i]);
  for (const std::string& word : other.unknown) {
    if (unknown.size() < kMostUnknown && std::ranges::count(unknown, word) == 0) unknown.push_back(word);
  }
}

PtxSupport look_up_ptx(std::string_view name, std::span<const std::string> words) {
  PtxSupport support;
  const TableEntry* entry = find_entry(std::string(name));
  if (entry == nullptr) {
    support.unknown.emplace_back(name);
    return support;
  }
  for (const std::string& word : words) {
    if (!word.starts_with('@') && !matches_any_glob(entry->modifiers, word) &&
        !matches_any_glob(entries().at("*").modifiers, word))
      support.unknown.push_back(std::string(name) + "." + word);
  }
  for (const Rule& rule : entry->rules) {
    if (!std::ranges::all_of(rule.tests, [&](const Test& test) { return holds(test, words); })) continue;
    support.add(rule.support);
    if (rule.is_later) support.unknown.push_back("this form of " + std::string(name));
  }
  return support;
}

}  // namespace wg
