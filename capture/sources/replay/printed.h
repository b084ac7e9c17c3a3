// Catches what CUDA kernels print, which the driver writes to this process's standard output.
#pragma once

#include <string>

#include "engine/base/descriptor.h"

namespace wg::capture {

// While it lasts, nothing else may write there.
class PrintedText {
 public:
  PrintedText();
  PrintedText(const PrintedText&) = delete;
  PrintedText& operator=(const PrintedText&) = delete;
  ~PrintedText();

  // What was printed since the last call.
  std::string take();

 private:
  Descriptor file_;
  Descriptor real_output_;
};

}  // namespace wg::capture
