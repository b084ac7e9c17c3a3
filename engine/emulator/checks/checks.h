// The observers that find faults. Each adds to a list that must outlive it, and serves any number of workgroups of one
// launch, run one after another.
#pragma once

#include "engine/emulator/checks/findings.h"
#include "engine/emulator/checks/sharing.h"

namespace wg::emulator {

// Two threads reach one byte of shared or global memory, one of them to write, and nothing orders them.
std::unique_ptr<Observer> race_check(const Program& program, Findings& findings, const SharedPages& shared_pages);
// A result of an asynchronous product is used before its wait. That is a race too.
std::unique_ptr<Observer> early_result_check(const Program& program, Findings& findings);
// Not all the threads that a barrier needs come to it.
std::unique_ptr<Observer> barrier_check(const Program& program, Findings& findings);
// An access leaves its binding, variable or array.
std::unique_ptr<Observer> bounds_check(const Program& program, Findings& findings);
// A value that nothing has set reaches a store to global memory, an address or a branch.
std::unique_ptr<Observer> uninitialised_check(const Program& program, Findings& findings);

// Follows what is read past a descriptor's range as the last follows unset values. It must come after bounds_check().
std::unique_ptr<Observer> overread_check(const Program& program, Findings& findings);

// The lanes that read past a descriptor's range, or between a tensor's elements. That matters only if they use it.
Mask harmless_overreads(const Program& program, const Launch& launch, const Access& access);

// All of them.
class Checks {
 public:
  explicit Checks(const Program& program) : findings_(program) {
    owned_.push_back(race_check(program, findings_, shared_pages));
    for (const auto make : {early_result_check, barrier_check, bounds_check, uninitialised_check, overread_check})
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
  Pc first_untraced() const { return findings_.first_untraced; }

  // Races are found in these however much else the workgroups touch. It may be filled between runs.
  SharedPages shared_pages;

 private:
  Findings findings_;
  std::vector<std::unique_ptr<Observer>> owned_;
};

}  // namespace wg::emulator
