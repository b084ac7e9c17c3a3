#include "engine/ptx/versions.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "engine/base/text.h"
#include "engine/ptx/statements.h"
#include "engine/ptx/table.h"

namespace wg {
namespace {

constexpr std::string_view kDigits = "0123456789";

const PtxTarget& target_named(const std::string& name) {
  return *std::ranges::find(ptx_targets(), name, &PtxTarget::name);
}

PtxNeed need_of(const PtxSupport& support) {
  PtxNeed need{.version = std::ranges::min(support.versions), .unknown = support.unknown};
  for (size_t i = 0; i < support.versions.size(); ++i) {
    if (support.versions[i] == PtxSupport::kNever) continue;
    if (need.targets.empty()) need.version_on_oldest_target = support.versions[i];
    need.targets.push_back(ptx_targets()[i].name);
    if (ptx_targets()[i].is_plain()) break;
  }
  return need;
}

bool is_set(const PtxNeed& need) { return need.targets.empty() || !target_named(need.targets[0]).is_plain(); }
int oldest_number(const PtxNeed& need) { return need.targets.empty() ? 0 : target_named(need.targets[0]).number; }

std::vector<std::string> dotted_words(std::string_view text) {
  std::vector<std::string> words;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find('.', at), text.size());
    if (end > at) words.emplace_back(text.substr(at, end - at));
    at = end + 1;
  }
  return words;
}

int64_t number_in(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

int64_t parameter_bytes(const PtxStatement& header) {
  int64_t total = 0;
  int64_t element = 0;
  for (size_t i = 0; i + 1 < header.size(); ++i) {
    const std::string_view text = header[i].text;
    if (text.starts_with('.') && text.find_first_of(kDigits) == 2) total += element = number_in(text.substr(2)) / 8;
    if (text == "[") total += std::min<int64_t>(element, 16) * (number_in(header[i + 1].text) - 1);
  }
  return total;
}

// Registers that were declared by name, or as `%r<8>`.
class Registers {
 public:
  void add(std::string_view name) { names_.insert(name); }
  bool contains(std::string_view name) const {
    constexpr size_t kLongestIndex = 10;
    for (size_t cut = 0; cut < kLongestIndex && !name.empty(); ++cut, name.remove_suffix(1)) {
      if (names_.contains(name)) return true;
      if (kDigits.find(name.back()) == std::string_view::npos) break;
    }
    return false;
  }

 private:
  std::set<std::string_view> names_;
};

struct Form {
  PtxSupport support;
  PtxNeed need;
};

struct Tally {
  size_t first_use = 0;
  int count = 0;
};

// A function, a table of functions, or the module's declarations.
struct Body {
  std::map<const Form*, Tally> forms;
  std::set<std::string_view> symbols;
};

class ModuleReader {
 public:
  void read(const PtxStatement& statement) {
    const std::string_view first = statement[0].text;
    if (is_ptx_label(statement) || first == "@" || first == ".loc" || first == ".file" || first == ".section") return;
    if (first == "{") {
      if (depth_++ == 0 && !header_name_.empty()) open_function();
    } else if (first == "}") {
      depth_ = std::max(depth_ - 1, 0);
      if (depth_ == 0) body_ = &module_;
    } else if (first == ".version") {
      needs_.declared_version = parse_ptx_version(statement.back().text);
    } else if (first == ".target") {
      if (statement.size() > 1) needs_.declared_target = statement[1].text;
    } else if (!first.starts_with('.')) {
      read_instruction(statement);
    } else if (first != ".address_size") {
      read_directive(statement);
    }
  }

  PtxNeeds finish() {
    for (PtxKernelNeed& kernel : needs_.kernels) decide(kernel);
    return std::move(needs_);
  }

 private:
  void open_function() {
    body_ = &bodies_[header_name_];
    if (kernel_line_ != 0) needs_.kernels.push_back({std::string(header_name_), kernel_line_});
    header_name_ = {};
  }

  const Form& find_form(const std::string& name, const std::vector<std::string>& words,
                        const std::set<std::string>& specials) {
    const auto [place, is_new] =
        forms_.try_emplace(join({name, join(words, "."), join({specials.begin(), specials.end()}, "")}, " "));
    Form& form = place->second;
    if (!is_new) return form;
    form.support = look_up_ptx(name, words);
    for (const std::string& special : specials) form.support.add(look_up_ptx(special));
    form.need = need_of(form.support);
    return form;
  }

  void add_use(Body& body, int line, std::string text, const Form& form) {
    if (!form.need.is_baseline()) ++body.forms.try_emplace(&form, Tally{needs_.uses.size()}).first->second.count;
    needs_.uses.push_back({line, std::move(text), form.need});
  }

  void read_instruction(const PtxStatement& statement) {
    std::string text(statement[0].text);
    size_t at = 1;
    while (at < statement.size() && statement[at].text.starts_with('.')) text += statement[at++].text;
    std::vector<std::string> words = dotted_words(text);
    const std::string opcode = words[0];
    words.erase(words.begin());

    std::set<std::string> specials;
    std::set<std::string> marks;
    int operands = at < statement.size() ? 1 : 0;
    for (int depth = 0; at < statement.size(); ++at) {
      const std::string_view word = statement[at].text;
      const std::string_view name = word.substr(0, word.find('.'));
      if (word == "{" || word == "[" || word == "(") ++depth;
      if (word == "}" || word == "]" || word == ")") --depth;
      if (word == "," && depth == 0) ++operands;
      if (word == "_" || word == "|") marks.insert(word == "_" ? "@sink" : "@pair");
      if (word == "{") marks.insert("@list");
      if (predicates_.contains(name)) marks.insert("@pred");
      if (word == ".unified") specials.emplace(word);
      if (registers_.contains(name)) continue;
      name.starts_with('%') && name.size() > 1 ? void(specials.emplace(name)) : void(body_->symbols.insert(name));
    }
    words.insert(words.end(), marks.begin(), marks.end());
    words.push_back("@" + std::to_string(operands));
    for (const std::string& special : specials) text += " " + special;
    add_use(*body_, statement[0].line, std::move(text), find_form(opcode, words, specials));
  }

  // The function or variable that a statement of the module declares.
  static std::string_view declared_name(const PtxStatement& statement) {
    int depth = 0;
    for (const PtxToken& token : statement) {
      if (token.text == "(" || token.text == ")") {
        depth += token.text == "(" ? 1 : -1;
      } else if (depth == 0 && token.text.find_first_of(".0123456789\"") != 0) {
        return token.text;
      }
    }
    return {};
  }

  void read_directive(const PtxStatement& statement) {
    const auto has = [&](std::string_view directive) {
      return std::ranges::any_of(statement, [&](const PtxToken& token) { return token.text.ends_with(directive); });
    };
    Body* body = body_;
    if (depth_ == 0) {
      const bool is_function = has(".entry") || has(".func");
      header_name_ = is_function ? declared_name(statement) : "";
      kernel_line_ = has(".entry") ? statement[0].line : 0;
      if (is_function || has("=") || has(".alias")) body = &bodies_[declared_name(statement)];
    }
    const auto add_word = [&](int line, const std::string& word) {
      const Form& form = find_form(word, {}, {});
      if (!form.need.is_baseline()) add_use(*body, line, word, form);
    };
    constexpr int64_t kClassicParameterBytes = 4352;
    if (depth_ == 0 && kernel_line_ != 0 && parameter_bytes(statement) > kClassicParameterBytes)
      add_use(*body, kernel_line_, "parameters over 4,352 bytes", find_form(".large_params", {}, {}));
    const bool declares_predicates = has(".pred") && depth_ > 0;
    bool in_value = statement[0].text == ".alias" || statement[0].text == ".calltargets";
    for (const auto& [text, line] : statement) {
      in_value = in_value || text == "=";
      if (in_value && text[0] != '.') {
        if (kDigits.find(text[0]) == std::string_view::npos) body->symbols.insert(text);
      } else if (text.starts_with('"')) {
        add_word(line, std::string(text.substr(0, text.find_first_of("\" \t", 1))) + '"');
      } else if (text.starts_with('.') && !in_value) {
        for (const std::string& word : dotted_words(text)) add_word(line, "." + word);
      } else if (text.starts_with('%') || (declares_predicates && text.find_first_of("<>,0123456789") != 0)) {
        registers_.add(text);
        if (declares_predicates) predicates_.add(text);
      }
    }
    if (statement[0].text == ".alias") add_word(statement[0].line, ".alias");
  }

  std::map<const Form*, Tally> reachable_forms(std::string_view kernel) const {
    std::map<const Form*, Tally> forms;
    std::vector<const Body*> waiting{&module_, &bodies_.at(kernel)};
    std::set<const Body*> seen(waiting.begin(), waiting.end());
    while (!waiting.empty()) {
      const Body& body = *waiting.back();
      waiting.pop_back();
      for (const auto& [form, tally] : body.forms) {
        Tally& sum = forms.try_emplace(form, Tally{tally.first_use}).first->second;
        sum = {std::min(sum.first_use, tally.first_use), sum.count + tally.count};
      }
      for (const std::string_view symbol : body.symbols) {
        const auto found = bodies_.find(symbol);
        if (found != bodies_.end() && seen.insert(&found->second).second) waiting.push_back(&found->second);
      }
    }
    return forms;
  }

  void decide(PtxKernelNeed& kernel) const {
    // In order of appearance.
    std::map<size_t, std::pair<const Form*, int>> forms;
    for (const auto& [form, tally] : reachable_forms(kernel.name)) forms[tally.first_use] = {form, tally.count};
    PtxSupport all;
    int newest_version = 0;
    int newest_plain = 0;
    int newest_of_sets = 0;
    for (const auto& [use, entry] : forms) {
      const PtxNeed& need = entry.first->need;
      all.add(entry.first->support);
      newest_version = std::max(newest_version, need.version);
      int& newest = is_set(need) ? newest_of_sets : newest_plain;
      newest = std::max(newest, oldest_number(need));
    }
    kernel.need = need_of(all);
    const int floor = std::max(newest_of_sets, ptx_targets()[0].number);
    for (const auto& [use, entry] : forms) {
      const PtxNeed& need = entry.first->need;
      const PtxDecider decider{needs_.uses[use], entry.second,
                               need.version == newest_version && need.version > kFirstPtxVersion,
                               is_set(need) || (oldest_number(need) == newest_plain && newest_plain > floor)};
      if (!decider.sets_version && !decider.sets_targets && need.unknown.empty()) continue;
      kernel.deciders.push_back(decider);
    }
    merge_alike(kernel.deciders);
  }

  // Forms that differ only in their operands read the same.
  static void merge_alike(std::vector<PtxDecider>& deciders) {
    std::map<std::string, size_t> places;
    std::vector<PtxDecider> merged;
    for (PtxDecider& decider : deciders) {
      const auto [place, is_new] = places.try_emplace(decider.first.form + describe(decider.first.need), merged.size());
      is_new ? void(merged.push_back(std::move(decider))) : void(merged[place->second].count += decider.count);
    }
    deciders = std::move(merged);
  }

  PtxNeeds needs_;
  std::map<std::string, Form> forms_;
  std::map<std::string_view, Body> bodies_;
  Body module_;
  Body* body_ = &module_;
  Registers registers_, predicates_;
  std::string_view header_name_;  // Of the function whose body may follow.
  int kernel_line_ = 0;           // Where that is a kernel.
  int depth_ = 0;
};

std::string at_most_if_first(const PtxNeed& need) { return need.version == kFirstPtxVersion ? "≤" : ""; }

std::string late_arrival(const PtxNeed& need) {
  if (need.targets.empty() || need.version_on_oldest_target <= need.version) return {};
  return fmt::format(", on {} from PTX {} (CUDA {})", need.targets[0],
                     format_ptx_version(need.version_on_oldest_target), cuda_release_of(need.version_on_oldest_target));
}

}  // namespace

bool PtxNeed::is_baseline() const {
  return version == kFirstPtxVersion && unknown.empty() && !targets.empty() && targets[0] == ptx_targets()[0].name;
}

PtxNeeds ptx_needs(std::string_view ptx) {
  ModuleReader reader;
  for_each_ptx_statement(ptx, [&](const PtxStatement& statement) { reader.read(statement); });
  return reader.finish();
}

std::string format_ptx_version(int version) { return fmt::format("{}.{}", version / 10, version % 10); }

std::string cuda_release_of(int version) {
  const auto found = std::ranges::find(ptx_releases(), version, &PtxRelease::version);
  return found == ptx_releases().end() ? "" : found->cuda;
}

std::string format_targets(const PtxNeed& need) {
  if (need.targets.empty()) return "no target";
  if (!is_set(need)) return need.targets[0] + "+";
  // Only the first keeps its "sm_", since there can be thirteen.
  std::string text = need.targets[0];
  for (size_t i = 1; i < need.targets.size(); ++i) text += " " + need.targets[i].substr(3);
  return text;
}

std::string oldest_gpu(const PtxNeed& need) {
  if (need.targets.empty()) return "no target";
  return fmt::format("{} ({})", need.targets[0], target_named(need.targets[0]).generation);
}

std::string describe(const PtxNeed& need) {
  if (!need.unknown.empty()) return "unknown: " + join(need.unknown, ", ");
  if (need.targets.empty()) return "no target";
  return fmt::format("PTX {0}{1} · CUDA {0}{2} · {3}{4}", at_most_if_first(need), format_ptx_version(need.version),
                     cuda_release_of(need.version), format_targets(need), late_arrival(need));
}

std::string summarise(const PtxNeed& need) {
  if (need.targets.empty()) return "No target has all of its instructions";
  const std::string known =
      fmt::format("CUDA {0}{1} (PTX {0}{2}) and {3}", need.unknown.empty() ? at_most_if_first(need) : "",
                  cuda_release_of(need.version), format_ptx_version(need.version), oldest_gpu(need));
  if (!need.unknown.empty())
    return fmt::format("Needs are unknown: the table lacks {}. The rest needs {}", join(need.unknown, ", "), known);
  std::string others = is_set(need) ? " only" : " or later";
  if (need.targets.size() > 1)
    others = ", or " + format_targets({.targets = {need.targets.begin() + 1, need.targets.end()}});
  return "Needs " + known + others + late_arrival(need);
}

std::string describe_declared(const PtxNeeds& needs) {
  if (needs.declared_version == 0) return {};
  const std::string cuda = cuda_release_of(needs.declared_version);
  return fmt::format("Written for PTX {}{}{}", format_ptx_version(needs.declared_version),
                     cuda.empty() ? "" : " (CUDA " + cuda + ")",
                     needs.declared_target.empty() ? "" : " and " + needs.declared_target);
}

}  // namespace wg
