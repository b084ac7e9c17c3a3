#include "capture/analysis/ranks/inferred_collectives.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <unordered_map>

#include "capture/analysis/time/iteration_ends.h"
#include "capture/analysis/time/kernel_names.h"
#include "capture/analysis/time/timing.h"
#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

// Of a kernel's name or of PyTorch's "Collective name". Empty where it tells none.
std::string_view function_named_in(std::string_view text) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 12> kWords{
      {{"allreduce", "AllReduce"},
       {"crossdevicereduce", "AllReduce"},
       {"allgather", "AllGather"},
       {"reducescatter", "ReduceScatter"},
       {"alltoall", "AllToAll"},
       {"broadcast", "Broadcast"},
       {"sendrecv", "SendRecv"},
       {"reduce", "Reduce"},
       {"gather", "Gather"},
       {"scatter", "Scatter"},
       {"send", "Send"},
       {"recv", "Recv"}}};
  std::string letters = lower_case(text);
  std::erase(letters, '_');
  for (const auto& [word, function] : kWords) {
    if (scan::contains(letters, word)) return function;
  }
  return {};
}

// By the names of PyTorch's ScalarType. 0 for any other.
int64_t width_of_scalar(std::string_view type) {
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, type) > 0;
  };
  if (is_one_of({"Byte", "Char", "Bool"}) || type.starts_with("Float8")) return 1;
  if (is_one_of({"Half", "BFloat16", "Short", "UInt16"})) return 2;
  if (is_one_of({"Float", "Int", "UInt32"})) return 4;
  return is_one_of({"Double", "Long", "UInt64", "ComplexFloat"}) ? 8 : 0;
}

// What torch.profiler says beside a collective's kernel.
struct TracedCall {
  std::string_view function;
  std::string group;
  int64_t group_size = 0;
  int64_t bytes = 0;
};

TracedCall traced_call_of(const Arguments& arguments) {
  const auto text = [&](std::string_view name) -> std::string_view {
    const auto found = std::ranges::find_if(arguments.values, [&](const auto& one) { return one.first == name; });
    return found != arguments.values.end() ? found->second : std::string_view();
  };
  const auto number = [&](std::string_view name) {
    constexpr int64_t kLargest = int64_t{1} << 50;
    int64_t value = 0;
    const std::string_view digits = text(name);
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return std::clamp<int64_t>(value, 0, kLargest);
  };
  const std::string_view name = text("Process Group Name");
  const std::string_view ranks = text("Process Group Ranks");
  // Groups that were split from one parent can share a name. A long list of ranks is given alike on each of them.
  const std::string group =
      name.empty() && ranks.empty() ? "" : "group " + std::string(name) + " " + std::string(ranks);
  return {function_named_in(text("Collective name")), group.substr(0, group.find_last_not_of(' ') + 1),
          number("Group size"),
          std::max(number("In msg nelems"), number("Out msg nelems")) * width_of_scalar(text("dtype"))};
}

class CollectiveFinder {
 public:
  explicit CollectiveFinder(const Reader& reader) : reader_(reader) {}

  void add(const Pass& pass, std::string_view kernels_function) {
    constexpr size_t kMostRemembered = 65536;
    if (traced_.size() == kMostRemembered) traced_.clear();
    const auto [known, is_new] = traced_.try_emplace(pass.arguments);
    if (is_new && pass.arguments != 0) known->second = traced_call_of(reader_.arguments(pass));
    const TracedCall& traced = known->second;
    const std::string_view function = traced.function.empty() ? kernels_function : traced.function;
    const bool is_named = !traced.group.empty();
    // Only two ranks of the group take part in it, and a trace does not say which.
    const bool is_between_two = is_named && (function == "Send" || function == "Recv" || function == "SendRecv");
    std::string name = is_named ? traced.group : "unnamed " + std::string(function);
    if (is_between_two) name += ":p2p";

    const Id process = process_of(reader_, pass.queue);
    const Id device =
        pass.queue >= 0 && pass.queue < std::ssize(reader_.queues()) ? reader_.queues()[pass.queue].device : 0;
    Count& count = counts_[{process, device, name}];
    if (count.communicator == 0) {
      count.communicator = std::ssize(found.communicators) + 1;
      found.communicators.push_back({count.communicator, process, name, traced.group_size, -1,
                                     is_named ? SequenceSource::Inferred : SequenceSource::Guessed});
    }
    const bool is_joinable = !is_between_two || traced.group_size == 2;
    found.collectives.push_back({pass.id, count.communicator, is_joinable ? ++count.calls : 0, function, traced.bytes,
                                 pass.start_ns, pass.stack});
  }

  InferredCollectives found;

 private:
  struct Count {
    Id communicator = 0;
    int64_t calls = 0;
  };

  const Reader& reader_;
  std::unordered_map<Id, TracedCall> traced_;  // By list of arguments.
  std::map<std::tuple<Id, Id, std::string>, Count> counts_;
};

}  // namespace

InferredCollectives infer_collectives(const Reader& reader, const std::vector<Communicator>& stored,
                                      const Progress& progress) {
  struct KernelFacts {
    std::string_view function;  // Empty for one that is no collective.
    bool is_nccls = false;
  };
  const bool is_nccl_stated = !stored.empty();
  for (const Communicator& communicator : stored) {
    if (communicator.source != SequenceSource::Stated) return {};
  }
  std::vector<KernelFacts> kernels(reader.kernels().size() + 1);
  bool has_any = false;
  for (const Kernel& kernel : reader.kernels()) {
    if (!is_collective(kernel)) continue;
    const std::string_view function = function_named_in(kernel.short_name.empty() ? kernel.name : kernel.short_name);
    kernels[kernel.id] = {function.empty() ? "Collective" : function, scan::contains(kernel.name, "nccl")};
    has_any |= !kernels[kernel.id].is_nccls || !is_nccl_stated;
  }
  if (!has_any || has_repeats(reader) || typical_run(reader) == 0) return {};
  CollectiveFinder finder(reader);
  scan_passes(reader, typical_run(reader), "Finding collectives", progress, [&](const Pass& pass) {
    const KernelFacts& kernel = kernels[reader.launch(pass.launch).kernel];
    if (kernel.function.empty() || (kernel.is_nccls && is_nccl_stated)) return;
    finder.add(pass, kernel.function);
  });
  return std::move(finder.found);
}

std::vector<Pass> peer_passes(const Reader& reader, Id pass, const Progress& progress) {
  const std::vector<Communicator> stored = read_communicators(reader);
  const InferredCollectives inferred = infer_collectives(reader, stored, progress);
  const auto for_each = [&](const auto& visit) {
    for_each_collective(reader, std::ssize(stored),
                        [&](const Collective& call) { visit(stored[call.communicator - 1], call); });
    for (const Collective& call : inferred.collectives) visit(inferred.communicators[call.communicator - 1], call);
  };
  std::string name;
  int64_t sequence = 0;
  for_each([&](const Communicator& communicator, const Collective& call) {
    if (call.pass == pass) std::tie(name, sequence) = std::pair(communicator.name, call.sequence);
  });
  std::vector<Pass> peers;
  for_each([&](const Communicator& communicator, const Collective& call) {
    const bool is_same_call = sequence > 0 && call.sequence == sequence && communicator.name == name;
    if (is_same_call && call.pass != pass && call.pass != 0) peers.push_back(reader.pass(call.pass));
  });
  return peers;
}

void write_inferred_collectives(const std::string& path, const Progress& progress) {
  const InferredCollectives found = [&] {
    const Reader reader(path);
    return infer_collectives(reader, read_communicators(reader), progress);
  }();
  if (!found.collectives.empty()) append_collectives(path, found.communicators, found.collectives);
}

}  // namespace wg::capture
