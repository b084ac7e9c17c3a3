// Finds the preprocessor's directives in C++ source, past comments, strings and joined lines. It evaluates nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wg::capture {

struct Directive {
  int first_line = 0;  // Counted from 1.
  int last_line = 0;
  std::string name;  // "ifdef"
  std::string rest;  // On one line, without comments.
};

// Without a byte-order mark or line ends of any kind.
std::vector<std::string_view> split_lines(std::string_view source);

std::vector<Directive> find_directives(const std::vector<std::string_view>& lines);

}  // namespace wg::capture
