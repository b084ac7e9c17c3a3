#include "capture/analysis/scopes.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/base/scan.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// These start every program and thread, and have lines wherever the C library's debug information is installed.
bool is_c_runtime(const Frame& frame) {
  constexpr std::array kFolders{"/sysdeps/", "/csu/", "/nptl/"};
  return std::ranges::any_of(kFolders, [&](const char* folder) { return scan::contains("/" + frame.file, folder); });
}

// A trace gives the files of installed packages from the package's own folder on.
bool is_users(const Frame& frame) {
  constexpr std::array kFrameworks{"torch/", "jax/", "jaxlib/", "flax/", "triton/", "cupy/", "wgpu/", "cffi/"};
  constexpr std::array kSystemFolders{"/usr/include/", "/usr/local/cuda", "/torchinductor_"};
  const std::string& file = frame.file;
  if (frame.line == 0 || file.starts_with('<') || file == "contextlib.py" || is_c_runtime(frame)) return false;
  const std::string_view installed = scan::after(file, "-packages/");
  const std::string_view from_package = installed.empty() ? std::string_view(file) : installed;
  const bool is_pythons_own = installed.empty() && scan::contains(file, "/lib/python3");
  return !is_pythons_own &&
         std::ranges::none_of(kFrameworks, [&](const char* name) { return from_package.starts_with(name); }) &&
         std::ranges::none_of(kSystemFolders, [&](const char* folder) { return scan::contains(file, folder); });
}

}  // namespace

std::optional<Frame> users_frame(const Stack& stack) {
  if (const auto frame = std::ranges::find_if(stack, is_users); frame != stack.end()) return *frame;
  const auto has_line = [](const Frame& frame) { return frame.line != 0 && !is_c_runtime(frame); };
  if (stack.empty() || std::ranges::any_of(stack, has_line)) return std::nullopt;
  if (scan::contains(stack[0].file, "-packages/")) return std::nullopt;
  // A program built without debug information still has its functions' names.
  constexpr std::string_view kUnnamed = "(anonymous namespace)::";
  std::string function = stack[0].function;
  for (size_t at = function.find(kUnnamed); at != std::string::npos; at = function.find(kUnnamed, at))
    function.erase(at, kUnnamed.size());
  return Frame{stack[0].file, 0, function.substr(0, function.find_first_of("(<"))};
}

Stack users_frames(const Stack& stack) {
  Stack frames;
  std::ranges::copy_if(stack, std::back_inserter(frames), is_users);
  if (const std::optional<Frame> frame = users_frame(stack); frame && frames.empty()) frames.push_back(*frame);
  return frames;
}

bool is_data_loader(const Frame& frame) {
  constexpr std::array kFolders{"torch/utils/data/", "torchdata/", "tensorflow/python/data/", "grain/_src/"};
  return std::ranges::any_of(kFolders, [&](const char* folder) { return scan::contains(frame.file, folder); });
}

const std::string& SourceLines::of(Id stack) {
  const auto [line, is_new] = lines_.try_emplace(stack);
  if (!is_new || stack == 0) return line->second;
  if (const std::optional<Frame> frame = users_frame(reader_.stack(stack))) line->second = describe(*frame);
  return line->second;
}

std::vector<Scope> scopes_around(const Reader& reader, const Pass& pass) {
  std::vector<Scope> scopes;
  for (Id id = pass.scope; id != 0; id = scopes.back().parent) scopes.push_back(reader.scope(id));
  std::ranges::reverse(scopes);
  return scopes;
}

std::string describe_scopes(const std::vector<Scope>& scopes) {
  constexpr ptrdiff_t kShownAtEachEnd = 8;
  std::vector<std::string> names;
  std::ranges::transform(scopes, std::back_inserter(names), &Scope::name);
  if (const ptrdiff_t hidden = std::ssize(names) - 2 * kShownAtEachEnd; hidden > 1) {
    const auto middle = names.erase(names.begin() + kShownAtEachEnd, names.end() - kShownAtEachEnd);
    names.insert(middle, fmt::format("({} more)", hidden));
  }
  return join(names, " › ");
}

std::string describe(const Frame& frame) {
  return frame.file + (frame.line > 0 ? fmt::format(":{}", frame.line) : "") +
         (frame.function.empty() ? "" : " in " + frame.function);
}

}  // namespace wg::capture
