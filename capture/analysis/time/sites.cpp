#include "capture/analysis/time/sites.h"

#include <algorithm>
#include <array>

#include "capture/analysis/time/kernel_names.h"
#include "capture/analysis/time/timing.h"
#include "capture/store/index_file.h"
#include "capture/store/packing.h"

namespace wg::capture {
namespace {

constexpr std::string_view kSitesPart = "sites 1";

// An operator with one set of inputs.
struct Signature {
  OperatorWork work;
  bool is_frameworks_own = false;
};

// Numbers the signatures. 0 is that of a pass with no operator.
class Signatures {
 public:
  explicit Signatures(const Reader& reader)
      : reader_(reader), operators_(reader, [this](const std::string* /*outer*/, const Scope& scope) {
          const bool is_known = scope.kind == ScopeKind::Operator && scope.name.starts_with("aten::");
          return is_known ? &*names_.insert(scope.name).first : nullptr;
        }) {}

  size_t of(const Pass& pass) {
    constexpr size_t kMostRemembered = 65536;
    const std::string* name = operators_.of(pass.scope);
    if (name == nullptr) return 0;
    if (by_arguments_.size() == kMostRemembered) by_arguments_.clear();
    size_t& number = by_arguments_[{name, pass.arguments}];
    if (number == 0) number = number_of(name, work_of_operator(*name, reader_.arguments(pass)));
    return number;
  }

  const Signature& operator[](size_t number) const { return all_[number]; }

 private:
  size_t number_of(const std::string* name, const OperatorWork& work) {
    const auto [known, is_new] = by_work_.try_emplace({name, work.flops, work.bytes, work.operands}, all_.size());
    if (is_new) all_.push_back({work, true});
    return known->second;
  }

  const Reader& reader_;
  std::set<std::string> names_;
  InheritedFacts<const std::string*> operators_;
  std::map<std::pair<const std::string*, Id>, size_t> by_arguments_;
  std::map<std::tuple<const std::string*, double, double, std::string>, size_t> by_work_;
  std::vector<Signature> all_{1};
};

// A capture does not say where one call of an operator ends and the next begins. So the passes in a row that have the
// same scope, stack and inputs are taken together, and the calls among them are counted by their main kernels.
class SiteSums {
 public:
  explicit SiteSums(const Reader& reader) : reader_(reader), signatures_(reader) {
    for (const Kernel& kernel : reader.kernels())
      only_prepares_.push_back(changes_layout(kernel) || pads_channels(kernel));
  }

  void add(const Pass& pass) {
    constexpr size_t kLongRow = 256;
    const size_t signature = signatures_.of(pass);
    const size_t site = site_of(pass, signature);
    sites_[site].totals.add(pass.id, pass.duration_ns, pass.disturbed);
    const std::tuple origin{pass.scope, pass.stack, signature};
    if (origin != row_origin_ || (row_.size() >= kLongRow && site == row_.front().site)) end_row();
    row_origin_ = origin;
    const bool does_work =
        signatures_[signature].work.bytes > 0 && !only_prepares_[reader_.launch(pass.launch).kernel - 1];
    if (does_work && !pass.disturbed && pass.duration_ns > 0)
      row_.push_back({site, static_cast<double>(pass.duration_ns)});
  }

  std::vector<Site> finish() && {
    end_row();
    return std::move(sites_);
  }

 private:
  struct RowPass {
    size_t site = 0;
    double duration_ns = 0;
  };

  size_t site_of(const Pass& pass, size_t signature) {
    const auto [place, is_new] =
        places_.try_emplace({pass.launch, pass.stack, static_cast<Id>(signature)}, sites_.size());
    if (is_new) {
      const Signature& known = signatures_[signature];
      sites_.push_back({.launch = pass.launch,
                        .stack = pass.stack,
                        .kind = known.work.kind,
                        .element_bytes = known.work.element_bytes,
                        .is_unaligned = known.work.unaligned_size > 0,
                        .is_frameworks_own = known.is_frameworks_own});
    }
    return place->second;
  }

  void end_row() {
    if (row_.empty()) return;
    const OperatorWork& work = signatures_[std::get<2>(row_origin_)].work;
    const RowPass longest = std::ranges::max(row_, {}, &RowPass::duration_ns);
    double calls = 0;
    double total_ns = 0;
    for (const RowPass& pass : row_) {
      // The two gradients of a square matmul have the same shapes and different kernels.
      const bool is_twin = work.kind == OperatorWork::Kind::Matmul && 2 * pass.duration_ns >= longest.duration_ns &&
                           !finishes_a_split_sum(reader_.kernel(reader_.launch(sites_[pass.site].launch).kernel));
      calls += pass.site == longest.site || is_twin ? 1 : 0;
      total_ns += pass.duration_ns;
    }
    for (const RowPass& pass : row_) {
      sites_[pass.site].flops += calls * work.flops * pass.duration_ns / total_ns;
      sites_[pass.site].bytes += calls * work.bytes * pass.duration_ns / total_ns;
    }
    row_.clear();
  }

  const Reader& reader_;
  Signatures signatures_;
  std::vector<bool> only_prepares_;  // By kernel.
  std::map<std::array<Id, 3>, size_t> places_;
  std::vector<Site> sites_;
  std::tuple<Id, Id, size_t> row_origin_;
  std::vector<RowPass> row_;
};

void list_site_fields(auto& visit, auto& site) {
  visit(site.stack, site.totals.passes, site.totals.first_pass, site.totals.timed, site.totals.total_ns,
        site.totals.longest_ns, site.totals.longest_pass, site.flops, site.bytes, site.element_bytes, site.is_unaligned,
        site.is_frameworks_own);
}

std::vector<Site> unpack_sites(const Reader& reader, Unpacker unpacker) {
  std::vector<Site> sites(unpacker.count(14));
  int64_t passes_left = sites.empty() ? 0 : reader.run(typical_run(reader)).pass_count;
  for (Site& site : sites) {
    site.launch = unpacker.number(1, std::ssize(reader.launches()));
    site.kind = static_cast<OperatorWork::Kind>(unpacker.number(0, 3));
    list_site_fields(unpacker, site);
    Unpacker::require(site.totals.timed >= 0 && site.totals.timed <= site.totals.passes &&
                      site.totals.passes <= passes_left);
    passes_left -= site.totals.passes;
  }
  return sites;
}

}  // namespace

std::vector<Site> measure_sites(const Reader& reader, const Iterations& iterations, const Progress& progress) {
  const Id run = typical_run(reader);
  if (run == 0 || has_repeats(reader)) return {};
  const bool sets_apart = iterations.sets_apart();
  SiteSums sums(reader);
  std::optional<size_t> index;
  scan_passes(reader, run, "Summing by line", progress, [&](const Pass& pass) {
    if (sets_apart) {
      index = iterations.holding(pass.id, index);
      if (!index || !iterations.all[*index].is_steady() || process_of(reader, pass.queue) != iterations.process) return;
    }
    sums.add(pass);
  });
  return std::move(sums).finish();
}

void add_to_index(IndexFile& index, const std::vector<Site>& sites) {
  Packer packer;
  packer(int64_t{std::ssize(sites)});
  for (const Site& site : sites) {
    packer(site.launch, static_cast<int64_t>(site.kind));
    list_site_fields(packer, site);
  }
  index.add_part(kSitesPart, packer.bytes());
}

std::vector<Site> find_sites(const Reader& reader, const Progress& progress) {
  std::optional<std::string> part = IndexFile(reader).part(kSitesPart);
  return part ? unpack_sites(reader, Unpacker(std::move(*part)))
              : measure_sites(reader, find_iterations(reader, progress), progress);
}

OperatorWork operator_work_of(const Reader& reader, const Pass& pass) {
  return pass.scope == 0 ? OperatorWork() : work_of_operator(reader.scope(pass.scope).name, reader.arguments(pass));
}

}  // namespace wg::capture
