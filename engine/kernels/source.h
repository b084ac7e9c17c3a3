// Puts a kernel's text together from a template, generated functions and the library functions that they call.
#pragma once

#include <set>

#include "engine/base/tensor_map_shape.h"
#include "engine/kernels/kernel.h"

namespace wg {

// A template is written in what GLSL and CUDA share, and defines `run(workgroup, lane)`. In it `${NAME}` stands for a
// word, `@if FLAG`, `@else` and `@end` choose lines, `@use FILE` takes in another template, FN opens a function, OUT
// marks an array that it fills and UNROLL or ROLLED a loop.
//
// On CUDA a kernel may start before the passes ahead of it have ended. It waits for them at once, unless its template
// calls wait_for_inputs() in every thread, before which it may read only weights.
struct Draft {
  struct Buffer {
    std::string name;
    std::string_view entry_type;
    Slot slot;
    std::string comment;
    std::set<int> wide_words;  // it is also seen as NAME_x1, NAME_x2 or NAME_x4, in entries of that many words
  };

  struct Map {
    std::string name;
    std::string buffer;
    TensorMapShape shape;  // its slot is that of the buffer
  };

  std::string name;
  std::string template_file;
  int workgroup_size = 256;
  int64_t workgroups = 0;  // 0 if it is given at launch, in the argument `workgroups`
  std::vector<std::string> heading;
  std::vector<Buffer> buffers;
  std::vector<std::string> arguments;
  std::vector<std::pair<std::string, int64_t>> constants;
  std::map<std::string, std::string, std::less<>> words;
  std::set<std::string, std::less<>> flags;
  std::string functions;
  std::set<ValueId> ordered_reads;  // GLSL compilers must leave the reads of these where they stand
  // These three are for CUDA alone.
  std::vector<Map> maps;
  int cluster_size = 1;
  int resident_workgroups = 0;  // that must fit into a multiprocessor's registers, if that is asked

  void flag(const std::string& flag_name, bool on) {
    if (on) flags.insert(flag_name);
  }
};

KernelSource assemble(Draft draft, const Target& target);

// A comment that holds a user's text on one line.
std::string comment(std::string_view text);

}  // namespace wg
