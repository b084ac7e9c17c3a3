#include "capture/store/location.h"

#include <fmt/core.h>

namespace wg::capture {

std::string describe(const Location& location) {
  const std::string element = location.element == Location::kNone ? "" : fmt::format("[{}]", location.element);
  const std::string offset = location.offset == Location::kNone ? "" : fmt::format(" +{}", location.offset);
  switch (location.kind) {
    case Location::Kind::Descriptor: return fmt::format("set {}, binding {}{}", location.set, location.number, element);
    case Location::Kind::PushConstant: return "push constants" + offset;
    case Location::Kind::Argument: return fmt::format("argument {}{}", location.number, offset);
    case Location::Kind::Memory: return "address in memory";
    case Location::Kind::Unknown: break;
  }
  return {};
}

}  // namespace wg::capture
