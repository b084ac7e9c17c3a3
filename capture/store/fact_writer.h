// Writes what was seen of recorded passes' values.
#pragma once

#include <tuple>
#include <unordered_map>

#include "capture/store/value_facts.h"

namespace wg::capture {

class Database;

// Each call takes the database that is being written: a Writer's next_record(), or a migration's.
class FactWriter {
 public:
  // With its runs.
  static Id add_contents(Database& database, const Contents& contents);
  static void add_transfer(Database& database, const Transfer& transfer);
  static void add_runs(Database& database, Id value, const std::vector<SpecialRun>& runs);
  // All but the pass's snapshots and changes.
  void add_inspection(Database& database, const PassFacts& facts);

  // These leave their rows waiting, since SQLite takes many at once in half the time. No other value may be added
  // while any wait.
  Id queue_contents(Database& database, const Contents& contents);
  void queue_inspection(Database& database, const PassFacts& facts);
  void queue_snapshots(const PassFacts& facts);
  bool is_flush_due() const;
  void flush(Database& database);

 private:
  Id use_of(Database& database, const SlotFacts& slot);

  std::unordered_map<std::string, Id> uses_;  // By the bytes of their fields.
  std::string key_;

  // The rows of their tables.
  std::vector<std::tuple<Id, std::string_view, std::string, std::string, double, double, double, int64_t, int64_t,
                         int64_t, int64_t, bool, bool>>
      values_;
  std::vector<std::tuple<Id, double>> value_rms_;
  std::vector<std::tuple<Id, int64_t, bool, Id>> snapshots_;
  std::vector<std::tuple<Id, std::string>> inspected_passes_;
  std::vector<std::tuple<Id, int64_t, Id, int64_t, int64_t, int64_t>> inspected_slots_;
};

// For the Writer, and for amending a finished capture.
void insert_fault(Database& database, const Fault& fault);

}  // namespace wg::capture
