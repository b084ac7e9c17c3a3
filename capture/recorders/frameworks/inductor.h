// What torch.compile's generated Python code says of the kernel that one of its lines launches.
#pragma once

#include <string>
#include <vector>

#include "capture/recorders/spool/origins.h"

namespace wg::frameworks::inductor {

bool is_generated(const spool::CallSite& site);

// The user's frames at the last operator that went into the line's kernel, the outermost first. It takes the GIL.
std::vector<spool::CallSite> source_of(const spool::CallSite& generated);

// The generated file that was asked about last.
class GeneratedFile {
 public:
  // "aten::add + aten::mul", or else the name of the function that the line calls.
  std::string operators_at(const spool::CallSite& generated);

 private:
  std::string path_;
  std::vector<std::string> lines_;
};

}  // namespace wg::frameworks::inductor
