// What autotuning is asked to do, and what it finds for a group.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace wg {

struct TuneOptions {
  enum class Mode { Off, OnGpus, On, Again };
  Mode mode = Mode::Off;
  std::chrono::milliseconds budget{10'000};  // for the whole program, with compiling
};

struct Candidate {
  // A wrong one ran, and a failed one did not.
  enum class Outcome { Untried, Timed, Wrong, Failed };
  std::string name;
  Outcome outcome = Outcome::Untried;
  double duration_ns = 0;
  double noise_ns = 0;
  std::string reason;  // why it is wrong or failed
};

struct Tuning {
  std::vector<Candidate> candidates;  // by variant, so the best guess is first
  size_t winner = 0;
  bool is_cached = false;
  int tuned_group = 0;  // the first of the groups that have the same code
};

}  // namespace wg
