// The source and PTX lines of a kernel's machine code, in a cubin that has line information. It takes any bytes at all.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace wg {

struct CubinLines {
  struct Location {
    uint32_t file = 0;
    int line = 0;
    uint32_t inlined_at = 0;  // An earlier location, or 0.
    std::string function;     // The symbol of the function that was inlined.
  };
  // The instructions from `offset` in the kernel's code until the next row's.
  struct Row {
    uint64_t offset = 0;
    uint32_t location = 0;
    int ptx_line = 0;  // In cubin_ptx(), from 1; 0 where it is unknown.
  };

  std::vector<std::string> files{""};   // Paths as the compiler saw them. File 0 and location 0 are unknown.
  std::vector<uint64_t> file_sizes{0};  // When each was compiled; 0 where it is unknown.
  std::vector<Location> locations{Location{}};
  std::vector<Row> rows;  // By offset. Empty without line information.

  // Null before the first row.
  const Row* row_at(uint64_t offset) const;
};

CubinLines cubin_lines(std::string_view cubin, std::string_view symbol);

}  // namespace wg
