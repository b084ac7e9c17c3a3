// Many tensors as files for NumPy, under their names: those that a capture holds, or a model's outputs.
#pragma once

#include <string>
#include <vector>

#include "app/cli/output.h"
#include "capture/store/reader.h"
#include "engine/onnx/import.h"

namespace wg::cli {

struct SavedTensors {
  std::vector<Json> arrays;
  int64_t without_bytes = 0;
};

// One .npz of every tensor whose bytes were kept, or of those that match a glob. Throws where there is none.
SavedTensors save_tensors(const capture::Reader& reader, const std::vector<std::string>& globs, const std::string& path,
                          const Progress& progress);

// Where `run --outputs` goes: a folder, or one .npz.
class OutputFiles {
 public:
  // An empty path asks for no outputs.
  explicit OutputFiles(std::string path);
  OutputFiles(const OutputFiles&) = delete;
  OutputFiles& operator=(const OutputFiles&) = delete;
  ~OutputFiles();

  // The outputs are first written here, as output_N.npy.
  const std::string& folder() const { return folder_; }
  // Gives them the names that they have in the model. In a folder, output_N.npy stays as a link.
  void name_after(const std::string& model_path, const ImportOptions& options) const;

 private:
  std::string numbered_path(size_t number) const;

  std::string path_;
  std::string folder_;
};

}  // namespace wg::cli
