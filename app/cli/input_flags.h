// The flags that give a model its inputs, which `run`, `fp16` and `shrink` share.
#pragma once

#include "app/cli/command.h"
#include "engine/onnx/import.h"

namespace wg::cli {

class InputFlags {
 public:
  void add_to(Command& command);
  // --from, --to and --tokens.
  void add_extent_to(Command& command);
  ImportOptions options() const;

 private:
  ImportOptions options_;
  std::vector<std::string> inputs_;
  std::vector<std::string> dims_;
  int64_t seed_ = 0;
  std::optional<int64_t> tokens_;
};

}  // namespace wg::cli
