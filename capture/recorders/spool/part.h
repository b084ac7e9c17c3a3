// Which part of a long job is to be recorded, and what a recorder says of the parts that it took.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace wg::spool {

struct PartRequest {
  enum class Kind : uint8_t { Whole, Iterations, Time, Range, ProfilerApi, Signal, Block };

  Kind kind = Kind::Whole;
  // Of Iterations, counted from 1, and of Time, on CLOCK_MONOTONIC. Of Signal, `last` is how many iterations each
  // takes. Of Block, `first` is 1 while the process is in one.
  int64_t first = 0;
  int64_t last = INT64_MAX;
  std::string range;  // a glob
  // Whether each IterationStart is wanted, since the capture may begin or resume in any iteration.
  bool numbers_iterations = false;

  static auto fields(auto& r) { return std::tie(r.kind, r.first, r.last, r.range, r.numbers_iterations); }
  bool chooses_iterations() const { return kind == Kind::Iterations || kind == Kind::Signal; }
  bool counts_iterations() const { return chooses_iterations() || numbers_iterations; }
  bool has_surplus() const { return chooses_iterations() || kind == Kind::Block; }
};

// A moment in a process, between two of its passes.
struct Mark {
  int64_t next_number = 1;
  int64_t time_ns = 0;
  static auto fields(auto& r) { return std::tie(r.next_number, r.time_ns); }
};

// Sent as it begins, and again with its end.
struct Part {
  Mark begin;
  int64_t end_ns = 0;
  int64_t first_iteration = 0;  // 0 where iterations are not counted
  int64_t last_iteration = 0;
  static auto fields(auto& r) { return std::tie(r.begin, r.end_ns, r.first_iteration, r.last_iteration); }
};

// The first ones are sent late, once the recorder has learnt what an iteration is.
struct IterationStart {
  int64_t first_number = 0;
  int64_t iteration = 0;
  static auto fields(auto& r) { return std::tie(r.first_number, r.iteration); }
};

// How many iterations had begun as the process ended.
struct IterationCount {
  int64_t count = 0;
  static auto fields(auto& r) { return std::tie(r.count); }
};

// Until it knows what an iteration is, a recorder takes more than was asked for. So from a Hold on, nothing is written
// to the capture before the Release, which follows the Surplus records that say what to leave out.
struct Hold {
  Mark begin;
  static auto fields(auto& r) { return std::tie(r.begin); }
};

struct Surplus {
  Mark begin;
  Mark end;
  static auto fields(auto& r) { return std::tie(r.begin, r.end); }
};

struct Release {
  static auto fields(auto& /*r*/) { return std::tie(); }
};

}  // namespace wg::spool
