// The table of resources/ptx: what one form of an instruction needs on each target.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace wg {

struct PtxRelease {
  int version = 0;
  std::string cuda;
};

struct PtxTarget {
  std::string name;  // "sm_90a"
  int number = 0;
  int version = 0;
  std::string generation;
  int family = 0;  // The number of its first member; 0 for a target in none.

  bool is_plain() const { return name.back() != 'a' && name.back() != 'f'; }
};

// Oldest first.
const std::vector<PtxRelease>& ptx_releases();
const std::vector<PtxTarget>& ptx_targets();

// 78 for "7.8"; 0 for what is no version.
int parse_ptx_version(std::string_view text);

struct PtxSupport {
  static constexpr int kNever = 1000;

  // What asks for nothing: each target from its own first version.
  PtxSupport();
  // Narrows this to what also has the other.
  void add(const PtxSupport& other);

  std::vector<int> versions;  // The first version that will do, for each of ptx_targets().
  std::vector<std::string> unknown;
};

// `name` is an opcode, a special register, a directive or a quoted pragma. `words` are its modifiers in order, without
// their dots, and then the table's words for operands.
PtxSupport look_up_ptx(std::string_view name, std::span<const std::string> words = {});

}  // namespace wg
