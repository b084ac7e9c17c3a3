// Where the value of a load can go, without regard to the order of the instructions.
#pragma once

#include <set>

#include "engine/emulator/program.h"

namespace wg::emulator {

class ValueReach {
 public:
  explicit ValueReach(const Program& program) : program_(program) {}

  // The stores that are all that it can reach. It is nothing if the value can also decide an address or a branch, or
  // leave its lane.
  const std::optional<std::set<Pc>>& stores_of(Pc load);
  // Whether it can only be moved, chosen and stored.
  bool is_only_copied(Pc load);

 private:
  void find_readers();
  std::optional<std::set<Pc>> follow(Reg first) const;

  const Program& program_;
  std::vector<std::vector<Pc>> readers_;  // By register.
  std::map<Pc, bool> only_copied_;
  std::map<Pc, std::optional<std::set<Pc>>> known_;
};

}  // namespace wg::emulator
