#include "capture/sources/model/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "capture/sources/model/examine.h"
#include "capture/sources/model/fault_words.h"
#include "capture/store/weight_folder.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

class ValueRecorder {
 public:
  ValueRecorder(Writer& writer, Runner& runner, const RecordOptions& options, ModelFindings& findings)
      : writer_(writer),
        runner_(runner),
        program_(runner.program()),
        options_(options.values),
        may_share_weights_(!options.is_self_contained),
        findings_(findings),
        probes_(probe_everything(program_)),
        stats_(probes_.size()),
        values_(probes_.size()),
        is_shown_(probes_.size()) {
    find_uses();
  }

  // Statistics come first, from a run of their own, because they decide which bytes matter most.
  void record(RunWriter& runs, const Model* model, const Progress& progress) {
    progress("Taking statistics", 0, 1);
    const RunTimes times =
        runner_.observe(probes_, {[&](size_t probe, const TensorStats& stats) { stats_[probe] = stats; }, {}});
    const std::vector<Id>& passes = findings_.passes = runs.add(RunKind::Values, times);
    try {
      if (options_.keep == Keep::All) choose_bytes();
      const int64_t spare_bytes = options_.keep == Keep::All ? options_.budget_bytes - total_bytes_ : 0;
      examine(writer_, runner_, {probes_, stats_}, model, spare_bytes, findings_, progress);
      if (const std::optional<int> group = findings_.first_faulty_group()) choose_group(*group);
      if (total_bytes_ > 0) {
        const std::vector<TensorStats> first_stats = stats_;
        keep_bytes(progress);
        find_unstable_group(first_stats, passes);
      }
    } catch (...) {
      // After a failed write there is nothing to add to, and trying would hide the cause.
      if (writer_.is_usable()) write_snapshots(passes);
      throw;
    }
    write_snapshots(passes);
  }

  const std::string& notice() const { return notice_; }

 private:
  // A binding at one moment, and the probe that saw its contents.
  struct BindingUse {
    int step;
    int64_t slot;
    Moment moment;
    size_t probe;
    bool is_shown;
  };

  const ProgramTensor& tensor_of(size_t probe) const { return program_.tensors[probes_[probe].tensor]; }

  void find_uses() {
    std::vector<size_t> latest(program_.tensors.size());
    size_t next = 0;
    for (int step = 0; step < std::ssize(program_.passes); ++step) {
      const ProgramPass& pass = program_.passes[step];
      const bool chosen = is_chosen(program_, pass, options_.only);
      for (const bool after : {false, true}) {
        for (; next < probes_.size() && probes_[next].step == step && probes_[next].after == after; ++next)
          latest[probes_[next].tensor] = next;
        for (int64_t slot = 0; slot < std::ssize(pass.tensors); ++slot) {
          if (!(after ? pass.source.slots[slot].writes : pass.source.slots[slot].reads)) continue;
          const size_t probe = latest[pass.tensors[slot]];
          const bool shown = chosen || matches_any_glob(options_.only, tensor_of(probe).stored.name);
          uses_.push_back({step, slot, after ? Moment::After : Moment::Before, probe, shown});
          if (shown) is_shown_[probe] = true;
        }
      }
    }
    if (!options_.only.empty() && std::ranges::count(is_shown_, true) == 0) {
      writer_.add_notice(fmt::format("--only {} matches no node, module, kernel or tensor, so no values were kept",
                                     join(options_.only, " ")));
    }
  }

  void take(size_t probe) {
    if (!std::exchange(probes_[probe].wants_bytes, true)) total_bytes_ += tensor_of(probe).range.size;
  }

  void choose_group(int group) {
    for (BindingUse& use : uses_) {
      if (program_.passes[use.step].group != group) continue;
      use.is_shown = true;
      take(use.probe);
    }
  }

  // The two runs had the same inputs up to the first tensor in which they differ.
  void find_unstable_group(const std::vector<TensorStats>& first_stats, const std::vector<Id>& passes) {
    size_t probe = 0;
    while (probe < probes_.size() &&
           (tensor_of(probe).value == kNoValue || first_stats[probe].hash == stats_[probe].hash))
      ++probe;
    if (probe == probes_.size()) return;
    const int step = probes_[probe].step;
    // An earlier fault, such as an overrun, explains it.
    const int group = program_.passes[step].group;
    if (findings_.first_faulty_group().value_or(group + 1) <= group) return;
    findings_.list.push_back({group, FaultWords(program_, passes, step).unstable()});
  }

  // Marks the probes whose bytes are kept.
  void choose_bytes() {
    // Weights go last: the model file has them too.
    std::vector<size_t> order(probes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end(),
                          [&](size_t probe) { return tensor_of(probe).kind != TensorKind::Weight; });
    int64_t left_out = 0;
    for (const size_t probe : order) {
      if (!is_shown_[probe] || probes_[probe].wants_bytes) continue;
      if (total_bytes_ + tensor_of(probe).range.size <= options_.budget_bytes) {
        take(probe);
      } else {
        ++left_out;
      }
    }
    if (left_out > 0) {
      writer_.add_loss({"budget", left_out,
                        fmt::format("tensors kept as statistics alone, past the --budget of {}",
                                    format_bytes(options_.budget_bytes))});
    }
  }

  Id value_for(size_t probe) {
    const Stored& stored = tensor_of(probe).stored;
    if (values_[probe] == 0) values_[probe] = writer_.add_value({0, stored.dtype, stored.shape, stats_[probe]});
    return values_[probe];
  }

  bool is_large_weight(size_t probe) const {
    constexpr int64_t kLeastBytes = 64 << 10;
    return tensor_of(probe).kind == TensorKind::Weight && tensor_of(probe).range.size >= kLeastBytes;
  }

  // A capture of a small model stays whole.
  std::optional<WeightFolder> open_weight_folder() {
    constexpr int64_t kMostOwnBytes = int64_t{16} << 20;
    int64_t bytes = 0;
    for (size_t probe = 0; probe < probes_.size(); ++probe)
      bytes += probes_[probe].wants_bytes && is_large_weight(probe) ? tensor_of(probe).range.size : 0;
    if (!may_share_weights_ || bytes <= kMostOwnBytes) return std::nullopt;
    std::optional<WeightFolder> folder = WeightFolder::beside(writer_.current_path());
    if (folder) {
      notice_ =
          fmt::format("{} of weights are in {}, which captures beside it share; --self-contained keeps them inside",
                      format_bytes(bytes), folder->path());
    }
    return folder;
  }

  // The statistics that are kept are those taken beside the bytes.
  void keep_bytes(const Progress& progress) {
    std::optional<WeightFolder> folder = open_weight_folder();
    if (total_bytes_ > (int64_t{128} << 20)) writer_.expect_bulk_data();
    int64_t done = 0;
    runner_.observe(probes_, {[&](size_t probe, const TensorStats& stats) { stats_[probe] = stats; },
                              [&](size_t probe, ByteSpan piece) {
                                progress("Keeping values", done >> 10, total_bytes_ >> 10);
                                const Id value = value_for(probe);
                                folder&& is_large_weight(probe)
                                    ? folder->append(writer_.next_record(), value, tensor_of(probe).range.size, piece)
                                    : writer_.append_bytes(value, piece);
                                done += std::ssize(piece);
                              }});
  }

  void write_snapshots(const std::vector<Id>& passes) {
    for (const BindingUse& use : uses_) {
      if (use.is_shown) writer_.add_snapshot(passes[use.step], use.slot, use.moment, value_for(use.probe));
    }
  }

  Writer& writer_;
  Runner& runner_;
  const Program& program_;
  const ValueOptions& options_;
  bool may_share_weights_;
  std::string notice_;
  ModelFindings& findings_;
  // These four are by probe.
  std::vector<Probe> probes_;
  std::vector<TensorStats> stats_;
  std::vector<Id> values_;
  std::vector<bool> is_shown_;
  std::vector<BindingUse> uses_;
  int64_t total_bytes_ = 0;
};

}  // namespace

bool is_chosen(const Program& program, const ProgramPass& pass, const std::vector<std::string>& only) {
  const Graph& graph = program.plan.graph;
  const auto matches = [&](const std::string& name) { return matches_any_glob(only, name); };
  return only.empty() || matches(pass.name) || matches(pass.source.name) ||
         std::ranges::any_of(program.plan.groups[pass.group].nodes, [&](NodeId node) {
           return matches(graph.nodes[node].name) || matches(graph.nodes[node].module);
         });
}

void record_values(Writer& writer, RunWriter& runs, Runner& runner, const RecordOptions& options, const Model* model,
                   ModelFindings& findings, const Progress& progress,
                   const std::function<void(const std::string&)>& tell) {
  ValueRecorder recorder(writer, runner, options, findings);
  recorder.record(runs, model, progress);
  if (!recorder.notice().empty()) tell(recorder.notice());
}

}  // namespace wg::capture
