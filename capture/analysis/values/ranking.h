// Ranks a NaN or an infinity as a fault, a warning or a note, by what it reached.
#pragma once

#include "capture/analysis/values/fault_rules.h"
#include "capture/analysis/values/site.h"

namespace wg::capture {

class Ranker {
 public:
  explicit Ranker(const Reader& reader) : reader_(reader), sites_(reader) {}

  // Adds it to the memory's log.
  void rank(const Lineage& lineage, RuleMemory& memory);
  void finish(FaultLog& log);

 private:
  // What the pass that made a tested overflow gives the next times round.
  enum class Sequel { Sound, Unsound, Unknown };

  void add_skipped_step(const Lineage& lineage, Id check, FaultLog& log);
  Sequel sequel_of(const Lineage& lineage) const;
  bool rank_tested(const Lineage& lineage, FaultLog& log);
  void rank_reaching(Lineage lineage, FaultLog& log);
  void rank_beside_padding(Lineage lineage, const std::string& start, FaultLog& log);
  void rank_harmless(const Lineage& lineage, FaultLog& log);
  void add_fault(const Lineage& lineage, const std::string& detail, FaultLog& log);
  void add_lesser(const Lineage& lineage, Severity severity, const std::function<std::string()>& detail, FaultLog& log);
  bool may_be_fault_for_host(Lineage lineage);
  Lineage::Look look_closer(Lineage& lineage);
  std::string describe_way(const Lineage& lineage);
  std::string describe_pass(Id pass);

  const Reader& reader_;
  PassSites sites_;
  // The first pass that each site has listed, by severity. Words for later ones would be thrown away.
  std::map<std::pair<SlotSite, Severity>, Id> listed_;
  std::map<std::pair<SlotSite, int64_t>, Lineage::Look> looks_;  // By the count of infinities too.
  std::set<Id> skipping_kernels_;  // Those whose tested overflow a sound step has followed.
  int64_t emulated_ = 0;
  int64_t writer_searches_ = 0;
  bool has_fault_ = false;
  std::vector<Fault> received_;  // Those that a collective wrote from sound inputs.
};

}  // namespace wg::capture
