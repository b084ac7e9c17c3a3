#include "capture/analysis/scopes.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"

namespace wg::capture {

std::vector<Scope> scopes_around(const Reader& reader, const Pass& pass) {
  std::vector<Scope> scopes;
  for (Id id = pass.scope; id != 0; id = scopes.back().parent) scopes.push_back(reader.scope(id));
  std::ranges::reverse(scopes);
  return scopes;
}

std::string describe_scopes(const std::vector<Scope>& scopes) {
  constexpr ptrdiff_t kShownAtEachEnd = 8;
  std::vector<std::string> names;
  std::ranges::transform(scopes, std::back_inserter(names), &Scope::name);
  if (const ptrdiff_t hidden = std::ssize(names) - 2 * kShownAtEachEnd; hidden > 1) {
    const auto middle = names.erase(names.begin() + kShownAtEachEnd, names.end() - kShownAtEachEnd);
    names.insert(middle, fmt::format("({} more)", hidden));
  }
  return join(names, " › ");
}

std::string describe(const Frame& frame) {
  return frame.file + (frame.line > 0 ? fmt::format(":{}", frame.line) : "") +
         (frame.function.empty() ? "" : " in " + frame.function);
}

}  // namespace wg::capture
