// The scopes and the user's lines that passes came from, each worked out once.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "capture/store/reader.h"

namespace wg::capture {

// A scope as it is shown. Scopes that have the same names, from the outermost in, are the same object.
struct ShownScope {
  const ShownScope* outer = nullptr;
  size_t depth = 0;
  ScopeKind kind = ScopeKind::Range;
  std::string name;
  std::string path;  // Of the innermost module.
};

// A backward operator lies in the modules of its forward one.
struct ScopePath {
  const ShownScope* innermost = nullptr;  // Null for a pass with no scope.
  bool is_backward = false;
  Id forward = 0;  // The operator whose gradient it computes, where that is known.

  // The outermost first.
  std::vector<const ShownScope*> scopes() const;
};

// Any number of threads can use it at once. What it gives lives as long as it does.
class ProgramPlaces {
 public:
  // Deeper scopes count towards the last of these.
  static constexpr size_t kMostDepths = 256;

  explicit ProgramPlaces(const Reader& reader) : reader_(reader) {}

  ScopePath path_of(Id scope);
  // As users_frames() gives them: the innermost first.
  const Stack& frames_of(Id stack);

 private:
  ScopePath find_path(Id scope, int forwards_left);
  ScopePath path_inside(ScopePath path, const Scope& scope, int forwards_left);

  const Reader& reader_;
  std::mutex mutex_;
  std::unordered_map<Id, ScopePath> paths_{{0, {}}};
  std::map<std::tuple<const ShownScope*, ScopeKind, std::string>, ShownScope> shown_;
  std::unordered_map<Id, Stack> frames_{{0, {}}};
};

}  // namespace wg::capture
