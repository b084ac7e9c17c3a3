#include "engine/emulator/spirv/paths.h"

#include <fmt/core.h>

namespace wg::emulator {
namespace {

using Kind = SpirvType::Kind;

struct Layout;
using SharedLayout = std::shared_ptr<const Layout>;

struct Layout {
  struct Member {
    std::string name;
    SharedLayout layout;
  };
  Kind kind = Kind::Other;
  int64_t stride = 0;
  SharedLayout element;
  std::map<int64_t, Member> members;  // By offset.
};

// Null for a type that is named as a whole, as a matrix is.
SharedLayout layout_of(const SpirvContext& context, uint32_t id, std::map<uint32_t, SharedLayout>& known) {
  if (known.contains(id)) return known[id];
  const SpirvType& type = context.types[id];
  Layout layout{type.kind, static_cast<int64_t>(type.stride)};
  const bool is_sequence = (type.kind == Kind::Vector || type.kind == Kind::Array) && type.stride != 0;
  if (!is_sequence && type.members.empty()) return nullptr;
  if (is_sequence) layout.element = layout_of(context, type.element, known);
  for (uint32_t index = 0; index < type.members.size(); ++index) {
    std::string name = context.module.name(id, index);
    // Compilers wrap a buffer's array in a structure of their own.
    if (name.starts_with('@') || name.starts_with("__")) name.clear();
    if (name.empty() && type.members.size() > 1) name = fmt::format("member{}", index);
    layout.members[static_cast<int64_t>(type.members[index].offset)] = {
        name, layout_of(context, type.members[index].type, known)};
  }
  return known[id] = std::make_shared<Layout>(std::move(layout));
}

std::string follow(std::string path, const Layout* layout, int64_t offset) {
  while (layout != nullptr) {
    if (layout->kind == Kind::Structure) {
      auto member = layout->members.upper_bound(offset);
      if (member != layout->members.begin()) --member;
      path += (path.empty() || member->second.name.empty() ? "" : ".") + member->second.name;
      offset -= member->first;
      layout = member->second.layout.get();
      continue;
    }
    const int64_t index = offset / layout->stride - (offset % layout->stride < 0);
    const bool has_letter = layout->kind == Kind::Vector && index >= 0 && index < 4;
    path += has_letter ? fmt::format(".{}", "xyzw"[index]) : fmt::format("[{}]", index);
    offset -= index * layout->stride;
    layout = layout->element.get();
  }
  return path;
}

}  // namespace

std::function<std::string(uint64_t)> path_into(const SpirvContext& context, const std::string& name, uint32_t type) {
  std::map<uint32_t, SharedLayout> known;
  return [name, layout = layout_of(context, type, known)](uint64_t offset) {
    return follow(name, layout.get(), static_cast<int64_t>(offset));
  };
}

}  // namespace wg::emulator
