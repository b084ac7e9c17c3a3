// The trees of scopes, modules and calls. Nodes never change, so threads share them. Equal hashes mean equal nodes.
#pragma once

#include <memory>

#include "capture/recorders/frameworks/cache.h"
#include "capture/recorders/spool/origins.h"

namespace wg::frameworks {

using ScopeKind = spool::OriginScope::Kind;

struct Scope {
  std::shared_ptr<const Scope> parent;
  std::shared_ptr<const Scope> forward;
  ScopeKind kind = ScopeKind::Range;
  std::string name;
  std::string path;
  Hash hash = 0;
};
using ScopePtr = std::shared_ptr<const Scope>;

// An nn.Module, as it is called from another.
struct Module {
  std::shared_ptr<const Module> caller;
  std::string name;    // "layers.3"
  std::string path;    // "model.layers.3"
  std::string prefix;  // of its children's paths: "model.layers.3.", or nothing for a root
  Hash hash = 0;
};
using ModulePtr = std::shared_ptr<const Module>;

// A frame with its callers.
struct Call {
  std::shared_ptr<const Call> caller;
  spool::CallSite site;
  Hash hash = 0;
};
using CallPtr = std::shared_ptr<const Call>;

template <typename Node>
Hash hash_of(const std::shared_ptr<const Node>& node) {
  return node ? node->hash : 0;
}

inline CallPtr add_call(const CallPtr& caller, spool::CallSite site) {
  const Hash hash = mix(mix(mix(mix(hash_of(caller), site.file), site.function), site.line), site.address);
  return std::make_shared<const Call>(Call{caller, std::move(site), hash});
}

// Where a thread is in the user's code.
struct Place {
  CallPtr stack;
  ModulePtr module;
};

}  // namespace wg::frameworks
