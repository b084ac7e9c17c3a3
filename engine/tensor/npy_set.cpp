#include "engine/tensor/npy_set.h"

#include <algorithm>
#include <filesystem>

#include "engine/base/error.h"
#include "engine/base/zip.h"
#include "engine/tensor/npy.h"

namespace wg {
namespace {

namespace fs = std::filesystem;

std::string without_ending(fs::path path) { return path.replace_extension(); }

NamedArray array_in_file(const fs::path& path, const fs::path& name) {
  return {without_ending(name), [path] { return read_npy(path); }};
}

std::vector<NamedArray> list_folder(const std::string& folder) {
  std::vector<NamedArray> arrays;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    const fs::path& path = entry->path();
    // `run --outputs` leaves output_N.npy as a link to the file of that output's name.
    std::error_code ignored;
    const fs::path target = fs::read_symlink(path, ignored);
    if (target.extension() == ".npy" && !target.has_parent_path() && path.filename().string().starts_with("output_"))
      continue;
    if (path.extension() == ".npy") arrays.push_back(array_in_file(path, path.lexically_relative(folder)));
  }
  if (error) throw bad_input("cannot read {}: {}", folder, error.message());
  return arrays;
}

template <typename Read>
auto naming_the_archive(const std::string& path, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw bad_input("cannot read {}: {}", path, error.what());
  }
}

std::vector<NamedArray> list_archive(const std::string& path) {
  const SharedBytes file = map_file(path);
  const auto archive = naming_the_archive(path, [&] { return std::make_shared<const ZipArchive>(file); });
  std::vector<NamedArray> arrays;
  for (const ZipArchive::Member& member : archive->members()) {
    if (!member.name.ends_with(".npy")) continue;
    const auto parse = [archive, member] { return parse_npy(archive->read(member)); };
    const std::string title = fmt::format("{} in {}", member.name, path);
    arrays.push_back({without_ending(member.name), [title, parse] { return naming_the_archive(title, parse); }});
  }
  return arrays;
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace

bool is_npy_set(const std::string& path) {
  return is_folder(path) ? !list_folder(path).empty() : path.ends_with(".npz") || path.ends_with(".npy");
}

std::vector<NamedArray> list_npy_set(const std::string& path) {
  if (!is_folder(path) && path.ends_with(".npy")) return {array_in_file(path, fs::path(path).filename())};
  std::vector<NamedArray> arrays = is_folder(path) ? list_folder(path) : list_archive(path);
  std::ranges::sort(arrays, {}, &NamedArray::name);
  return arrays;
}

}  // namespace wg
