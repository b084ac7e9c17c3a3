// Writes what was seen of recorded passes' values.
#pragma once

#include <map>

#include "capture/store/value_facts.h"

namespace wg::capture {

class Database;

// Each call takes the database that is being written: a Writer's next_record(), or a migration's.
class FactWriter {
 public:
  static void add_runs(Database& database, Id value, const std::vector<SpecialRun>& runs);
  // All but the pass's snapshots and changes.
  void add_inspection(Database& database, const PassFacts& facts);

 private:
  Id use_of(Database& database, const SlotFacts& slot);

  using UseKey =
      std::tuple<Access, Access, bool, bool, bool, bool, bool, int64_t, int64_t, bool, bool, bool, bool, std::string>;
  std::map<UseKey, Id> uses_;
};

// For the Writer, and for amending a finished capture.
void insert_fault(Database& database, const Fault& fault);

}  // namespace wg::capture
