// Finds a program's main loop in the order of its launches, while the program runs.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "capture/recorders/spool/part.h"

namespace wg::spool {

// What a framework says of a launch.
struct Caller {
  enum class Kind : uint8_t { Model, OutsideModel, Backward };
  Kind kind = Kind::Model;  // also where there is no framework
  uint64_t module = 0;      // tells the same kernel in two layers apart
};

// The same for a launch in each iteration.
struct LaunchKey {
  uint64_t kernel = 0;
  Caller (*find_caller)() = nullptr;  // may be null; it must take no lock

  Caller caller() const { return find_caller != nullptr ? find_caller() : Caller(); }
};

// Follows a loop that has been found.
class Loop {
 public:
  // The anchor is a launch that comes once in an iteration, after `lead` others. Without one, launches are counted.
  using Symbol = std::pair<uint64_t, uint64_t>;  // a kernel and a module
  Loop(int64_t period, std::optional<Symbol> anchor, int64_t lead);

  // Takes each launch in turn.
  bool begins_iteration(bool is_anchor);
  bool is_anchor(const LaunchKey& launch) const;
  // The program has gone on to other work.
  bool is_over() const;

 private:
  int64_t period_;
  std::optional<Symbol> anchor_;
  int64_t lead_;
  int64_t since_anchor_;
};

// The launches so far, until they show a loop.
class LaunchHistory {
 public:
  struct Found {
    Loop loop;                 // as it stands after the last launch
    std::vector<Mark> starts;  // of its iterations
    bool has_modules = false;  // They tell it from a network's layers.
  };

  void add(uint64_t kernel, const Caller& caller, const Mark& mark);
  // No loop can have finished more iterations than this.
  int64_t most_repeats() const { return most_model_repeats_ > 0 ? most_model_repeats_ : most_repeats_; }
  bool is_full() const;
  // A model's layers and the setting up of its weights repeat too, so this waits until a repetition has lasted a while.
  std::optional<Found> find_lasting_loop();
  std::optional<Found> find_any_loop() const;

 private:
  struct Seen {
    Loop::Symbol symbol;
    Caller::Kind kind = Caller::Kind::Model;
    size_t first_place = 0;
    int64_t count = 0;
  };

  size_t find_period() const;
  int64_t patience_ns(size_t period) const;
  Found follow(size_t period) const;

  std::unordered_map<uint64_t, uint32_t> numbers_;  // of the symbols, by hash
  std::vector<Seen> seen_;                          // by number
  std::vector<uint32_t> order_;
  std::vector<Mark> marks_;
  int64_t most_repeats_ = 0;
  int64_t most_model_repeats_ = 0;
  size_t next_search_size_ = 0;
};

}  // namespace wg::spool
