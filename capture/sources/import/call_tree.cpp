#include "capture/sources/import/call_tree.h"

#include <charconv>

#include "capture/store/iteration_names.h"

namespace wg::capture {
namespace {

struct FrameText {
  std::string_view file;
  int64_t line = 0;
  std::string_view function;
};

// Built-in functions have no file, and their names hold addresses that change with every call.
std::optional<FrameText> parse_frame(std::string_view text) {
  const size_t close = text.rfind("): ");
  const size_t open = close == std::string_view::npos ? close : text.rfind('(', close);
  if (open == std::string_view::npos) return std::nullopt;
  FrameText frame{.file = text.substr(0, open), .function = text.substr(close + 3)};
  if (std::from_chars(text.data() + open + 1, text.data() + close, frame.line).ptr != text.data() + close)
    return std::nullopt;
  frame.line = std::max<int64_t>(frame.line, 0);
  return frame;
}

}  // namespace

size_t CallTree::KeyHash::operator()(const Key& key) const {
  constexpr size_t kPrime = 1'000'003;
  return (static_cast<size_t>(key.parent) * kPrime + static_cast<size_t>(key.name)) * kPrime +
         static_cast<size_t>(key.forward);
}

CallTree::Node CallTree::child(Node parent, std::optional<ScopeKind> kind, std::string_view name, Node forward) {
  constexpr size_t kMostBytes = size_t{64} << 20;
  constexpr size_t kBytesPerRecord = 96;
  constexpr int32_t kDeepest = 512;
  const auto named = name_numbers_.find(name);
  const bool is_new_name = named == name_numbers_.end();
  const Key key{static_cast<int32_t>(parent), is_new_name ? static_cast<int32_t>(names_.size()) : named->second,
                static_cast<int32_t>(forward), kind};
  if (const auto found = numbers_.find(key); found != numbers_.end()) return found->second;

  // Ranges with numbered names repeat all that is under them. They stop early, which leaves room for the operators.
  const int32_t depth = std::max(nodes_[parent].depth, nodes_[forward].depth) + 1;
  if (depth > kDeepest || held_bytes_ > (kind == ScopeKind::Range ? kMostBytes / 2 : kMostBytes)) {
    ++refusals_;
    return parent;
  }
  if (is_new_name) name_numbers_.emplace(names_.emplace_back(name), key.name);
  held_bytes_ += kBytesPerRecord + (is_new_name ? kBytesPerRecord + name.size() : 0);
  nodes_.push_back({key, depth});
  return numbers_[key] = static_cast<int32_t>(nodes_.size() - 1);
}

CallTree::Node CallTree::scope(Node parent, ScopeKind kind, std::string_view name, Node forward) {
  return child(parent, kind, kind == ScopeKind::Range ? scope_name_of_range(name) : name, forward);
}

CallTree::Node CallTree::frame(Node caller, std::string_view text) {
  return parse_frame(text) ? child(caller, std::nullopt, text, 0) : caller;
}

CallTree::Node CallTree::stack(std::string_view frames) {
  Node node = 0;
  while (!frames.empty()) {
    const size_t start = frames.rfind(';') + 1;
    node = frame(node, frames.substr(start));
    frames = frames.substr(0, start == 0 ? 0 : start - 1);
  }
  return node;
}

std::string_view CallTree::label_of(Node scope) const {
  while (scope != 0 && nodes_[scope].key.kind == ScopeKind::Module) scope = nodes_[scope].key.parent;
  return scope != 0 ? std::string_view(names_[nodes_[scope].key.name]) : std::string_view();
}

std::string CallTree::module_path(Node scope) const {
  constexpr size_t kLongestPath = 4096;
  if (scope == 0) return {};
  const Key& key = nodes_[scope].key;
  std::string path = module_path(key.parent);
  if (key.kind != ScopeKind::Module || path.size() >= kLongestPath) return path;
  return path.empty() ? names_[key.name] : path + '.' + names_[key.name];
}

Id CallTree::write_scope(Writer& writer, Node scope) {
  Entry& entry = nodes_[scope];
  if (scope == 0 || entry.written != 0) return entry.written;
  const Key& key = entry.key;
  return entry.written = writer.add_scope({.parent = write_scope(writer, key.parent),
                                           .kind = key.kind.value_or(ScopeKind::Range),
                                           .name = names_[key.name],
                                           .path = module_path(scope),
                                           .forward = write_scope(writer, key.forward)});
}

Id CallTree::write_stack(Writer& writer, Node frame) {
  Entry& entry = nodes_[frame];
  if (frame == 0 || entry.written != 0) return entry.written;
  Stack stack;
  for (; frame != 0; frame = nodes_[frame].key.parent) {
    const FrameText text = parse_frame(names_[nodes_[frame].key.name]).value_or(FrameText());
    stack.push_back({std::string(text.file), text.line, std::string(text.function)});
  }
  return entry.written = writer.add_stack(stack);
}

}  // namespace wg::capture
