// What a pass is for, as far as its operator, its kernel's name, its stack and its launch's attributes tell.
#pragma once

#include <map>
#include <set>

#include "capture/store/reader.h"

namespace wg::capture {

struct PassRole {
  Id scope = 0;
  Id stack = 0;
  bool only_moves = false;  // It stores elements of its inputs, or constants.
  bool is_cast = false;     // The same, unless it narrows them.
  bool selects = false;     // It leaves elements out by design, as `where` and a masked softmax do.
  bool clamps = false;      // It takes a minimum or a maximum, which in GLSL turns a NaN into a number.
  bool multiplies_matrices = false;
  bool is_elementwise = false;        // Each element of its output comes from the same one of each input.
  bool is_fused_elementwise = false;  // And it may broadcast one input along two different axes.
  bool tests_finiteness = false;
  bool is_collective = false;
  bool is_backward = false;
  bool is_forward = false;  // It lies in a module, and is not of the backward pass.
  bool checks_scaled_gradients = false;
  bool is_trial = false;  // A compiler is timing it, and throws its results away.
  bool has_users_line = false;
  bool is_xla_tuner = false;  // One of the kernels with which XLA fills and checks the buffers of its trials.
};

// So many passes in a row, after one of XLA's own kernels, can be its trials.
inline constexpr int64_t kMostXlaTrials = 64;

// The outermost scope comes first.
PassRole role_of(const Kernel& kernel, const std::vector<Scope>& scopes, Id stack, const Stack& frames,
                 const std::map<std::string, int64_t>& attributes);

// Whether it is the kernel with which a loss scaler looks for overflows.
bool is_scaler_check(const Kernel& kernel);

// For one thread.
class PassRoles {
 public:
  explicit PassRoles(const Reader& reader);

  PassRole of(const Pass& pass);
  // Whether it is one of the passes by which XLA or Inductor tunes a kernel. Their data means nothing to the program.
  bool is_tuning_trial(const Pass& pass);
  // Those that ran only in XLA's.
  std::set<Id> trial_kernels();

 private:
  const Reader& reader_;
  bool has_xla_tuner_;
  std::map<std::tuple<Id, Id, Id>, PassRole> known_;  // By launch, scope and stack.
};

}  // namespace wg::capture
