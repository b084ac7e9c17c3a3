// Turns what a process's recorder knew of each launch's origin into the capture's scopes, stacks and arguments.
#pragma once

#include <set>

#include "capture/recorders/frameworks/cache.h"
#include "capture/sources/program/id_table.h"
#include "capture/sources/program/recording.h"

namespace wg::capture {

class LaunchOrigins {
 public:
  struct Context {
    Id scope = 0;
    Id group = 0;  // Of the innermost operator or range, or 0.
    Id stack = 0;
    Id arguments = 0;
  };

  explicit LaunchOrigins(Recording& recording) : recording_(recording) {}

  void describe(const spool::OriginScope& scope);
  void describe(const spool::CallStack& stack);
  void describe(const spool::Origin& origin);

  // `outer` is what a pass has from its labels and its launch. The origin's scopes go inside its scope.
  // An event gets only a scope and a stack.
  enum class For { Pass, Event };
  Context add_to(const Context& outer, spool::Id origin, For use = For::Pass);

 private:
  struct KnownScope {
    spool::Id parent = 0;
    spool::Id forward = 0;
    ScopeKind kind = ScopeKind::Range;
    const std::string* name = nullptr;
    const std::string* path = nullptr;
    // As it was last written, and the label's scope that it then lay in.
    Id written = 0;
    Id root = 0;
  };
  struct KnownOrigin {
    spool::Id scope = 0;
    Id stack = 0;
    Id values = 0;  // An argument list.
  };

  Id write_scope(spool::Id id, Id root);
  Id group_of(spool::Id id);
  Id join_arguments(Id own, Id values);

  Recording& recording_;
  std::set<std::string> texts_;
  IdTable<KnownScope> scopes_;
  IdTable<Id> stacks_;
  IdTable<KnownOrigin> origins_;
  frameworks::Cache<Context> contexts_;
};

}  // namespace wg::capture
