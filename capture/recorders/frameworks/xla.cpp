#include "capture/recorders/frameworks/xla.h"

#include <charconv>
#include <sstream>
#include <utility>

#include "capture/recorders/frameworks/text.h"
#include "capture/recorders/frameworks/thread.h"

namespace wg::frameworks {
namespace {

// As in "XlaModule:#hlo_module=jit_step,program_id=3#" and "Thunk:#name=dot_general,hlo_op=fusion.1#".
constexpr std::string_view kModule = "XlaModule:#";
constexpr std::string_view kOperation = "Thunk:#";
const char kKey = 0;

std::string_view field_of(std::string_view title, std::string_view start) {
  const std::string_view value = between(title, start, ",");
  return value.substr(0, value.find('#'));
}

std::string unescaped(std::string_view html) {
  std::string text(html);
  for (const auto& [entity, letter] : {std::pair("&lt;", "<"), std::pair("&gt;", ">")}) {
    for (size_t at = 0; (at = text.find(entity, at)) != std::string::npos;) text.replace(at, 4, letter);
  }
  return text;
}

bool names_transpose(std::string_view text) { return text.find("transpose(jvp") != std::string_view::npos; }

// From "model.py:41:7[forward] dot_general", where all after the line may be missing.
std::optional<spool::CallSite> parse_frame(std::string_view text) {
  for (size_t colon = text.find(':'); colon != std::string_view::npos; colon = text.find(':', colon + 1)) {
    spool::CallSite site;
    if (std::from_chars(text.data() + colon + 1, text.data() + text.size(), site.line).ec != std::errc()) continue;
    site.file = unescaped(text.substr(0, colon));
    site.function = unescaped(between(text.substr(colon, text.find(' ', colon) - colon), "[", "]"));
    return site;
  }
  return std::nullopt;
}

// The text has a frame to a line, the outermost first. A fusion has a tree of them, where dashes give each one's depth.
// Its first branch is taken.
CallPtr add_frames(CallPtr stack, const char* locations) {
  std::istringstream lines(locations != nullptr ? locations : "");
  size_t last_depth = 0;
  for (std::string line; std::getline(lines, line);) {
    const size_t depth = line.find_first_not_of('-');
    if (depth == std::string::npos) continue;
    if (depth > 0 && std::exchange(last_depth, depth) >= depth) break;
    if (std::optional<spool::CallSite> site = parse_frame(std::string_view(line).substr(depth > 0 ? depth + 1 : 0)))
      stack = add_call(stack, std::move(*site));
  }
  return stack;
}

}  // namespace

bool is_xla_range(std::string_view title) { return title.starts_with(kModule) || title.starts_with(kOperation); }

void open_xla_range(std::string_view title, const XlaPayload& payload) {
  // A module's range has the frames that all its operations share, and theirs have the rest.
  thread_local const char* shared_locations = nullptr;
  Thread& thread = Thread::current();
  if (title.starts_with(kModule)) {
    shared_locations = payload.source_locations;
    thread.open(&kKey, ScopeKind::Range, field_of(title, "hlo_module="), Moment::Launch);
    return;
  }
  OpenScope* open = thread.open(&kKey, ScopeKind::Operator, field_of(title, "hlo_op="), Moment::Launch);
  if (open == nullptr) return;
  open->hlo = payload.hlo;
  open->called_hlo = payload.called_hlo;
  // The title has what the names of all its instructions start with, and the locations have the rest.
  open->is_transposed = names_transpose(title);
  if (payload.source_locations != nullptr && !open->is_transposed) {
    open->is_transposed = thread.xla_transposes.find_or(mix(0, payload.source_locations),
                                                        [&] { return names_transpose(payload.source_locations); });
  }
  const CallPtr& stack = thread.xla_stacks.find_or(mix(mix(0, shared_locations), payload.source_locations), [&] {
    const CallPtr shared = add_frames(nullptr, shared_locations);
    CallPtr whole = add_frames(shared, payload.source_locations);
    return whole != shared ? whole : nullptr;
  });
  open->traced_stack = stack;
  thread.refresh(1);
}

void close_xla_range() { Thread::current().close(&kKey); }

}  // namespace wg::frameworks
