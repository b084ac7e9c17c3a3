#include "capture/analysis/values/site.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/scopes.h"
#include "capture/analysis/time/iterations.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

constexpr std::string_view kAutogradRange = "autograd::engine::evaluate_function: ";

// The modules become one path, and autograd's range goes where the operator inside it repeats its name.
std::string describe_briefly(const std::vector<Scope>& scopes) {
  std::vector<Scope> shown;
  bool has_path = false;
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    const bool is_repeated = !shown.empty() && scope->name == std::string(kAutogradRange) + shown.back().name;
    if (is_repeated || (scope->kind == ScopeKind::Module && has_path)) continue;
    shown.push_back(*scope);
    if (scope->kind != ScopeKind::Module || scope->path.empty()) continue;
    shown.back().name = scope->path;
    has_path = true;
  }
  // A backward operator lies in no module, but has its forward one's path.
  if (!has_path && !scopes.empty() && !scopes.back().path.empty()) shown.push_back({.name = scopes.back().path});
  std::ranges::reverse(shown);
  return describe_scopes(shown);
}

}  // namespace

std::string describe(const PassSite& site) {
  std::vector<std::string> parts{site.scope, site.source};
  if (site.is_backward && !site.source.empty()) parts[1] = "the backward of " + site.source;
  if (site.iteration) parts.push_back(fmt::format("iteration {}", *site.iteration));
  std::erase(parts, "");
  return join(parts, ", ");
}

bool is_backward(const Scope& scope) { return scope.forward != 0 || scope.name.starts_with(kAutogradRange); }

PassSite site_of(const Reader& reader, Id scope, Id stack) {
  const std::vector<Scope> scopes = scopes_around(reader, {.scope = scope});
  PassSite site{.scope = describe_briefly(scopes),
                .is_backward = std::ranges::any_of(scopes, is_backward),
                .depth = scopes.size()};
  if (const auto frame = stack == 0 ? std::nullopt : users_frame(reader.stack(stack)))
    site.source = fmt::format("{}:{}", frame->file, frame->line);
  return site;
}

PassSite PassSites::of(Id pass, Id node) {
  const Pass record = reader_.pass(pass);
  PassSite site = site_of(reader_, record.scope, record.stack);
  site.iteration = iteration_of(record);
  if (node != 0) {
    const Node& within = reader_.node(node);
    site.scope = (within.module.empty() ? "" : within.module + " › ") + within.op;
    site.source = within.source;
  }
  return site;
}

std::optional<int64_t> PassSites::iteration_of(const Pass& pass) {
  if (!iterations_) iterations_ = std::make_shared<const IterationNumbers>(reader_);
  return iterations_->of(pass);
}

}  // namespace wg::capture
