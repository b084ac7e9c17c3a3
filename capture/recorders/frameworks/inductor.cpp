#include "capture/recorders/frameworks/inductor.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "capture/recorders/frameworks/cpython.h"
#include "capture/recorders/frameworks/text.h"

namespace wg::frameworks::inductor {
namespace {

using cpython::api;
using cpython::Object;
using cpython::Reference;

// Inductor keeps a pair of lists for each file: the lines where its operators begin, and the traceback of each.
std::string traceback_of(const spool::CallSite& generated) {
  const cpython::Gil gil;
  Object code_cache = cpython::global_of("torch._inductor.codecache", "PyCodeCache");
  if (code_cache == nullptr) return {};
  const Reference maps(api().PyObject_GetAttrString(code_cache, "linemaps"));
  Object map = maps.get() == nullptr ? nullptr : api().PyDict_GetItemString(maps.get(), generated.file.c_str());
  if (map == nullptr) return {};
  const Reference first_lines(api().PySequence_GetItem(map, 0));
  const Reference tracebacks(api().PySequence_GetItem(map, 1));
  if (first_lines.get() == nullptr || tracebacks.get() == nullptr) return {};
  for (ssize_t i = api().PySequence_Size(first_lines.get()) - 1; i >= 0; --i) {
    const Reference first_line(api().PySequence_GetItem(first_lines.get(), i));
    if (first_line.get() != nullptr && api().PyLong_AsLong(first_line.get()) <= generated.line)
      return cpython::text_of(Reference(api().PySequence_GetItem(tracebacks.get(), i)).get());
  }
  return {};
}

// From "aten.add, aten.mul".
std::string join_operators(std::string_view list) {
  std::string joined;
  std::istringstream names{std::string(list)};
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    if (const size_t dot = name.find('.'); dot != std::string::npos) name.replace(dot, 1, "::");
    joined += joined.empty() ? name : " + " + name;
  }
  return joined;
}

// From "    triton_poi_fused_0.run(...)" or "    buf1 = cpp_fused_0(...)".
std::string called_function(std::string_view line) {
  line = line.substr(0, line.find('('));
  line.remove_prefix(line.rfind(' ') + 1);
  return std::string(line.substr(0, line.rfind(".run")));
}

}  // namespace

// Such a file is named for the hash of its text, in a folder named for the hash's start: "ab/cab...xyz.py".
bool is_generated(const spool::CallSite& site) {
  constexpr size_t kTailLength = 3 + 52 + 3;
  if (site.file.size() < kTailLength || site.function == "<module>") return false;
  const std::string_view tail = std::string_view(site.file).substr(site.file.size() - kTailLength);
  return tail.ends_with(".py") && tail.substr(2, 2) == "/c" && tail.substr(0, 2) == tail.substr(4, 2);
}

std::vector<spool::CallSite> source_of(const spool::CallSite& generated) {
  std::vector<spool::CallSite> sites;
  std::istringstream traceback(traceback_of(generated));
  for (std::string line; std::getline(traceback >> std::ws, line);) {
    if (!line.starts_with("File \"")) continue;
    sites.push_back({.file = std::string(between(line, "File \"", "\", line ")),
                     .line = std::atoll(std::string(between(line, "\", line ", ",")).c_str()),
                     .function = std::string(between(line, ", in ", "\n"))});
  }
  return sites;
}

std::string GeneratedFile::operators_at(const spool::CallSite& generated) {
  if (path_ != generated.file) {
    path_ = generated.file;
    lines_.clear();
    std::ifstream file(path_);
    for (std::string line; std::getline(file, line);) lines_.push_back(line);
  }
  if (generated.line < 1 || generated.line > std::ssize(lines_)) return {};
  // The comment stands above the call, with only other comments and the choice of a stream between them.
  for (int64_t above = generated.line - 2; above >= 0; --above) {
    const std::string& line = lines_[above];
    if (const std::string_view list = between(line, "Original ATen: [", "]"); !list.empty())
      return join_operators(list);
    const bool is_comment = line.find('#') != std::string::npos && line.find('#') == line.find_first_not_of(' ');
    if (!is_comment && line.find("get_raw_stream(") == std::string::npos) break;
  }
  return called_function(lines_[generated.line - 1]);
}

}  // namespace wg::frameworks::inductor
