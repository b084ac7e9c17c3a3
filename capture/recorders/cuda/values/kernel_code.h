// What is known of each kernel's code, and what it does with the pointers of a launch. Following the code takes
// milliseconds, so each result serves all launches that agree in the arguments on which it rested.
#pragma once

#include "capture/recorders/cuda/launch.h"
#include "capture/recorders/cuda/sass/memory_use.h"

namespace wg::cuda_recorder {

// A word among the arguments that is an address in the program's memory.
struct ArgumentPointer {
  int64_t offset = 0;
  uint64_t address = 0;
};

// The result of following the code once.
struct Walk {
  // Of a pointer at this offset among the arguments.
  const sass::SlotUse& use_at(int64_t offset) const;

  sass::MemoryUse use;
  std::vector<int64_t> offsets;  // of the pointers that `use` has slots for
  bool knows_values = false;
  std::vector<int64_t> read_words;   // those of `use`, which are quicker to go through so
  std::vector<uint64_t> conditions;  // what it found in each
};

// For any number of threads.
class KernelCodeFacts {
 public:
  // It asks the driver, and throws std::runtime_error.
  KernelCodeFacts(const KernelLaunch& launch, const Signature& named, Modules& modules, bool keeps_code);

  std::shared_ptr<const Walk> walk(const std::string& arguments, std::span<const ArgumentPointer> pointers);
  KernelShape shape(const KernelLaunch& launch) const;

  const Signature& signature;
  std::vector<ParameterSpan> spans;
  std::vector<spool::Parameter> parameters;
  KernelCode code;  // where the capture is to hold it
  bool is_collective = false;
  bool may_abort = false;  // It holds an assertion.

 private:
  std::shared_ptr<const Walk> find_or_follow(const std::string& arguments, std::span<const ArgumentPointer> pointers,
                                             bool knows_values, size_t most_walks);
  sass::MemoryUse follow(const sass::Arguments& arguments) const;

  KernelShape static_shape_;
  std::vector<KernelCode> candidates_;
  std::vector<std::optional<MachineCode>> machine_codes_;  // in those
  std::mutex mutex_;
  std::array<std::vector<std::shared_ptr<const Walk>>, 2> walks_;  // without and with the arguments' values
};

}  // namespace wg::cuda_recorder
