#include "capture/store/module_scopes.h"

#include <cctype>

namespace wg::capture {

std::vector<std::string> enclosing_modules(const std::string& path) {
  // Each level repeats the path, so the last one takes all that is deeper.
  constexpr size_t kMostLevels = 64;
  std::vector<std::string> modules;
  for (size_t end = 1; end < path.size() && modules.size() + 1 < kMostLevels; ++end) {
    if (path[end] == '.' && std::isdigit(static_cast<unsigned char>(path[end + 1])) == 0)
      modules.push_back(path.substr(0, end));
  }
  if (!path.empty()) modules.push_back(path);
  return modules;
}

Id add_node_scopes(const Node& node, const std::function<Id(const Scope&)>& add) {
  Id parent = 0;
  size_t name_start = 0;
  for (const std::string& path : enclosing_modules(node.module)) {
    parent = add({.parent = parent, .kind = ScopeKind::Module, .name = path.substr(name_start), .path = path});
    name_start = path.size() + 1;
  }
  return add({.parent = parent, .kind = ScopeKind::Operator, .name = node.op, .path = node.module, .node = node.id});
}

}  // namespace wg::capture
