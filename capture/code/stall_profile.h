// A kernel's stall samples, added up by instruction and by source line, and set beside the lines of a stage.
#pragma once

#include <map>

#include "capture/store/reader.h"

namespace wg::capture {

struct StageResult;

struct StallSum {
  int64_t samples = 0;
  std::map<std::string, int64_t> reasons;

  void add(const StallSum& more);
  // The commonest first.
  std::vector<std::pair<std::string, int64_t>> ranked_reasons() const;
};

struct StallProfile {
  struct Instruction {
    StallSum sum;
    // Its innermost line in the kernel's own file, where that is kept, and else its innermost.
    std::string file;
    int64_t line = 0;
    int ptx_line = 0;
  };
  struct Line {
    StallSum sum;
    std::string file;
    int64_t line = 0;
    std::string text;  // Without its indent. Empty for another file than the kernel's own.
  };

  StallSum total;
  std::map<int64_t, Instruction> instructions;  // By offset.
  std::vector<Line> lines;                      // The most sampled first. Empty without line information.
  std::string source_path;
  int architecture = 0;  // Of the code that was sampled.

  // "38.2%"
  std::string share_of(int64_t samples) const;
  // "long_scoreboard 71%, wait 12%": the commonest, as shares of the sum.
  static std::string describe_reasons(const StallSum& sum, size_t most);
};

// Null where the kernel has no samples. `stages` are its own, as stages_of() gives them.
std::shared_ptr<const StallProfile> read_stall_profile(const Reader& reader, Id kernel,
                                                       const std::vector<Code>& stages);

// By line of the listing, from 1. Only the source, and the PTX and the SASS that ran, have any.
std::map<int, StallSum> stalls_by_line(const StallProfile& profile, const StageResult& stage);

// What a warp that was sampled with this reason was doing: "waiting for a load from global or local memory".
std::string_view meaning_of_stall(std::string_view reason);

}  // namespace wg::capture
