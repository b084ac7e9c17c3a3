// The distinct scopes and stacks of a trace. Each is written to the capture once, and only if a pass lies in it.
#pragma once

#include <deque>
#include <unordered_map>

#include "capture/store/writer.h"

namespace wg::capture {

class CallTree {
 public:
  // A scope, or a frame with its callers. 0 is the root of both.
  using Node = int64_t;

  // Once the tree is full, both give the parent. A frame's text is "model.py(41): forward"; any other adds nothing.
  Node scope(Node parent, ScopeKind kind, std::string_view name, Node forward = 0);
  Node frame(Node caller, std::string_view text);
  // Of frames that are parted by semicolons, the innermost first.
  Node stack(std::string_view frames);

  bool is_operator(Node scope) const { return scope != 0 && nodes_[scope].key.kind == ScopeKind::Operator; }
  // The name of the innermost operator or range. Empty where there is none.
  std::string_view label_of(Node scope) const;
  // How often the tree was too full or too deep for a node.
  int64_t refusals() const { return refusals_; }

  Id write_scope(Writer& writer, Node scope);
  Id write_stack(Writer& writer, Node frame);

 private:
  struct Key {
    int32_t parent = 0;
    int32_t name = 0;
    int32_t forward = 0;
    std::optional<ScopeKind> kind;  // None for a frame.
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  struct Entry {
    Key key;
    int32_t depth = 0;
    Id written = 0;
  };

  Node child(Node parent, std::optional<ScopeKind> kind, std::string_view name, Node forward);
  std::string module_path(Node scope) const;

  std::deque<Entry> nodes_{1};
  std::unordered_map<Key, int32_t, KeyHash> numbers_;
  std::deque<std::string> names_;
  std::unordered_map<std::string_view, int32_t> name_numbers_;
  size_t held_bytes_ = 0;
  int64_t refusals_ = 0;
};

}  // namespace wg::capture
