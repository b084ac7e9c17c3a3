// Writes what was seen of recorded passes' values.
#pragma once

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

 private:
  Id use_of(Database& database, const SlotFacts& slot);

  std::unordered_map<std::string, Id> uses_;  // By the bytes of their fields.
  std::string key_;
};

// For the Writer, and for amending a finished capture.
void insert_fault(Database& database, const Fault& fault);

}  // namespace wg::capture
