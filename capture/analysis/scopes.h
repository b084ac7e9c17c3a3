// Where in the user's program a pass came from.
#pragma once

#include <unordered_map>

#include "capture/store/reader.h"

namespace wg::capture {

// The outermost first.
std::vector<Scope> scopes_around(const Reader& reader, const Pass& pass);

// "encoder › layers.3 › MatMul". A long list loses its middle.
std::string describe_scopes(const std::vector<Scope>& scopes);

// "model.py:41 in forward".
std::string describe(const Frame& frame);

// The line that a user would change: the innermost frame outside frameworks, generated code and system libraries.
std::optional<Frame> users_frame(const Stack& stack);
// That one, and those of its callers that are the user's too.
Stack users_frames(const Stack& stack);

// Whether it is part of a framework's data loader.
bool is_data_loader(const Frame& frame);

// Finds the user's line once for each stack.
class SourceLines {
 public:
  explicit SourceLines(const Reader& reader) : reader_(reader) {}

  // As describe() gives it, or empty. It lives as long as this object.
  const std::string& of(Id stack);

 private:
  const Reader& reader_;
  std::unordered_map<Id, std::string> lines_;
};

// What a scope has from those around it and from itself, worked out once for each.
template <typename Facts>
class InheritedFacts {
 public:
  // `inside` is given the facts of a scope's parent, which are Facts() for an outermost one.
  InheritedFacts(const Reader& reader, std::function<Facts(const Facts&, const Scope&)> inside)
      : reader_(reader), inside_(std::move(inside)) {}

  const Facts& of(Id innermost) {
    if (const auto found = known_.find(innermost); found != known_.end()) return found->second;
    std::vector<Scope> unknown;
    for (Id id = innermost; !known_.contains(id); id = unknown.back().parent) unknown.push_back(reader_.scope(id));
    for (auto scope = unknown.rbegin(); scope != unknown.rend(); ++scope)
      known_.emplace(scope->id, inside_(known_.at(scope->parent), *scope));
    return known_.at(innermost);
  }

 private:
  const Reader& reader_;
  std::function<Facts(const Facts&, const Scope&)> inside_;
  std::unordered_map<Id, Facts> known_{{0, Facts()}};
};

}  // namespace wg::capture
