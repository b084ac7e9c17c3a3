#include "app/cli/saved_tensors.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "app/cli/describe.h"
#include "capture/analysis/findings.h"
#include "capture/analysis/values/values.h"
#include "capture/export/npz.h"
#include "capture/store/snapshot_passes.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/onnx/cut.h"
#include "engine/tensor/npy.h"

namespace wg::cli {
namespace {

// As `diff` takes it from a folder of arrays. Empty where it cannot be a file's name.
std::string file_name_of_output(std::string name) {
  constexpr size_t kLongestName = 240;
  std::ranges::replace_if(
      name, [](char letter) { return letter == '/' || letter == ':' || letter == '\0'; }, '_');
  const bool is_numbered = name.starts_with("output_") && name.find_first_not_of("0123456789", 7) == std::string::npos;
  return name.empty() || name.size() > kLongestName || is_numbered ? "" : name + ".npy";
}

}  // namespace

SavedTensors save_tensors(const capture::Reader& reader, const std::vector<std::string>& globs, const std::string& path,
                          const Progress& progress) {
  require_other_file(path, reader.path());
  capture::NpzWriter file(path);
  SavedTensors saved;
  const auto is_chosen = [&](const std::string& name) { return globs.empty() || matches_any_glob(globs, name); };
  const auto save = [&](const std::string& name, const std::optional<capture::Snapshot>& snapshot) {
    if (!snapshot || !snapshot->value.has_bytes) {
      ++saved.without_bytes;
      return;
    }
    const std::string key = file.add(name, encode_npy(capture::read_tensor(reader, snapshot->value, progress)));
    saved.arrays.push_back(to_json(*snapshot).with({{"key", key}}));
  };
  for (const capture::PlannedTensor& tensor : reader.tensors()) {
    if (is_chosen(tensor.name)) save(tensor.name, reader.tensor_snapshot(tensor.id));
  }
  for (const capture::Id id : reader.tensors().empty() ? passes_with_snapshots(reader) : std::vector<capture::Id>()) {
    const capture::Pass pass = reader.pass(id);
    for (const capture::Snapshot& snapshot : reader.snapshots(id)) {
      const std::string key = fmt::format("pass{}_slot{}_{}", id, snapshot.slot, name_of(snapshot.moment));
      const std::optional<capture::Binding> binding = reader.binding(pass, snapshot.slot);
      if (is_chosen(key) || is_chosen(reader.launch(pass.launch).name) ||
          (binding && is_chosen(slot_name(reader, *binding))))
        save(key, snapshot);
    }
  }
  if (saved.arrays.empty() && saved.without_bytes == 0 && !globs.empty())
    throw bad_input("no tensor matches {}; `warpglass tensor {}` lists them", join(globs, " or "),
                    shell_quoted(reader.path()));
  if (saved.arrays.empty()) throw bad_input("the bytes of no such tensor were kept; run again with --buffers all");
  file.finish();
  if (saved.without_bytes > 0) {
    print_note(fmt::format("{} left out of {}, as --buffers, --only or --budget kept no bytes",
                           counted(saved.without_bytes, "tensor is", "tensors are"), path));
  }
  return saved;
}

OutputFiles::OutputFiles(std::string path) : path_(std::move(path)), folder_(path_) {
  if (path_.empty()) return;
  std::error_code error;
  if (path_.ends_with(".npz") && !std::filesystem::is_directory(path_, error)) {
    folder_ += ".XXXXXX";
    if (mkdtemp(folder_.data()) == nullptr)
      throw bad_input("cannot write {}: {}", path_, std::generic_category().message(errno));
    return;
  }
  std::filesystem::create_directories(folder_, error);
  if (error) throw bad_input("cannot make the folder {} for --outputs: {}", folder_, error.message());
  // An earlier run's links would lead the new outputs into other files.
  for (size_t number = 0; std::filesystem::exists(std::filesystem::symlink_status(numbered_path(number), error));
       ++number) {
    if (std::filesystem::is_symlink(numbered_path(number), error))
      std::filesystem::remove(numbered_path(number), error);
  }
}

OutputFiles::~OutputFiles() {
  if (std::error_code ignored; folder_ != path_) std::filesystem::remove_all(folder_, ignored);
}

std::string OutputFiles::numbered_path(size_t number) const { return fmt::format("{}/output_{}.npy", folder_, number); }

void OutputFiles::name_after(const std::string& model_path, const ImportOptions& options) const {
  if (path_.empty()) return;
  const std::vector<std::string> names = output_names(model_path, options);
  if (folder_ != path_) {
    capture::NpzWriter file(path_);
    for (size_t number = 0; number < names.size(); ++number)
      file.add(names[number], as_text(map_file(numbered_path(number)).span));
    return file.finish();
  }
  std::set<std::string> taken{""};
  for (size_t number = 0; number < names.size(); ++number) {
    const std::string name = file_name_of_output(names[number]);
    if (!taken.insert(name).second) continue;
    const std::string named_path = folder_ + "/" + name;
    std::error_code error;
    std::filesystem::rename(numbered_path(number), named_path, error);
    if (!error) {
      std::filesystem::create_symlink(name, numbered_path(number), error);
      if (error) std::filesystem::copy_file(named_path, numbered_path(number), error);
    }
    if (error) throw system_failure("cannot write {}: {}", named_path, error.message());
  }
}

}  // namespace wg::cli
