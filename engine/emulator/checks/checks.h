// The observers that find faults. Each adds to a list that must outlive it, and serves any number of workgroups of one
// launch, run one after another.
#pragma once

#include "engine/emulator/checks/findings.h"

namespace wg::emulator {

// Two threads reach one byte of shared or global memory, one of them to write, and nothing orders them.
std::unique_ptr<Observer> race_check(const Program& program, Findings& findings);
// Not all the threads that a barrier needs come to it.
std::unique_ptr<Observer> barrier_check(const Program& program, Findings& findings);
// An access leaves its binding, variable or array.
std::unique_ptr<Observer> bounds_check(const Program& program, Findings& findings);
// A value that nothing has set reaches a store to global memory, an address or a branch.
std::unique_ptr<Observer> uninitialised_check(const Program& program, Findings& findings);

// Follows what is read past a descriptor's range as the last follows unset values. It must come after bounds_check().
std::unique_ptr<Observer> overread_check(const Program& program, Findings& findings);

// Whether it reads through a descriptor.
bool is_robust_read(const Program& program, const Access& access);

// All of them.
class Checks {
 public:
  explicit Checks(const Program& program) : findings_(program) {
    for (const auto make : {race_check, barrier_check, bounds_check, uninitialised_check, overread_check})
      owned_.push_back(make(program, findings_));
  }
  Checks(const Checks&) = delete;
  Checks& operator=(const Checks&) = delete;

  std::vector<Observer*> observers() const {
    std::vector<Observer*> all;
    for (const std::unique_ptr<Observer>& observer : owned_) all.push_back(observer.get());
    return all;
  }
  const std::vector<Finding>& findings() const { return findings_.list(); }

 private:
  Findings findings_;
  std::vector<std::unique_ptr<Observer>> owned_;
};

}  // namespace wg::emulator
