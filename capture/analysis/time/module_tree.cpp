#include "capture/analysis/time/module_tree.h"

#include <algorithm>
#include <map>

namespace wg::capture {
namespace {

// A list's index follows a dot. A trace numbers the modules of one class after an underscore.
struct Branch {
  ModuleTime time;
  std::map<std::string, Branch> children;  // By path.
};

void add(ModuleTime& time, const RollUp& inner) {
  time.total_ns += inner.total_ns;
  time.totals.add(inner.totals);
  time.iterations_ns.resize(inner.iterations_ns.size());
  for (size_t i = 0; i < inner.iterations_ns.size(); ++i)
    time.iterations_ns[i] += std::min(inner.iterations_ns[i], INT64_MAX - std::max<int64_t>(time.iterations_ns[i], 0));
}

void list_children(Branch& parent, std::vector<ModuleTime>& rows) {
  std::vector<Branch*> children;
  for (auto& entry : parent.children) children.push_back(&entry.second);
  std::ranges::stable_sort(children, std::greater{}, [](const Branch* child) {
    return steady_weight(child->time.iterations_ns, child->time.total_ns);
  });
  for (Branch* child : children) {
    rows.push_back(std::move(child->time));
    list_children(*child, rows);
  }
}

}  // namespace

std::string with_numbers_folded(const std::string& path) {
  std::string folded;
  for (size_t at = 0; at < path.size();) {
    const size_t end = std::min(path.find_first_not_of("0123456789", at), path.size());
    const bool starts_apart = at == 0 || path[at - 1] == '.' || path[at - 1] == '_';
    const bool is_index = end > at && starts_apart && (end == path.size() || path[end] == '.');
    folded += is_index ? '*' : path[at];
    at = is_index ? end : at + 1;
  }
  return folded;
}

std::vector<ModuleTime> module_tree(const std::vector<RollUp>& modules, bool folds_numbers) {
  Branch root;
  for (const RollUp& module : modules) {
    Branch* branch = &root;
    const auto shown = [&](const std::string& text) { return folds_numbers ? with_numbers_folded(text) : text; };
    const std::vector<Level> alone{{module.name, module.name}};
    for (int64_t depth = 0; const Level& level : module.levels.empty() ? alone : module.levels) {
      branch = &branch->children[shown(level.path)];
      branch->time.path = shown(level.path);
      branch->time.name = shown(level.name);
      branch->time.depth = depth++;
      add(branch->time, module);
    }
    branch->time.self_ns += module.total_ns;
  }
  std::vector<ModuleTime> rows;
  list_children(root, rows);
  return rows;
}

}  // namespace wg::capture
