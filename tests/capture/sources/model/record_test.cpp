// What a recorded model run leaves in its capture.
#include "capture/sources/model/record.h"

#include <gmock/gmock.h>

#include <set>

#include "capture/store/reader.h"
#include "engine/base/error.h"
#include "engine/gpu/device.h"
#include "engine/reference/reference.h"
#include "tests/capture/sources/model/recording.h"
#include "tests/support/sql.h"

namespace wg::capture {
namespace {

Tensor stored_tensor(const Reader& reader, const Value& value) {
  std::vector<std::byte> bytes(value.size());
  reader.read_bytes(value, 0, bytes);
  return tensor_from_bytes(value.dtype, value.shape, std::move(bytes));
}

class Recording : public OnEachApi {
 protected:
  // How many tensors have statistics, and how many have bytes.
  std::pair<int, int> kept() const {
    const Reader reader(options.capture_path);
    std::pair<int, int> counts;
    for (const PlannedTensor& tensor : reader.tensors()) {
      const auto snapshot = reader.tensor_snapshot(tensor.id);
      counts.first += snapshot ? 1 : 0;
      counts.second += snapshot && snapshot->value.has_bytes ? 1 : 0;
    }
    return counts;
  }
};

INSTANTIATE_TEST_SUITE_P(On, Recording, testing::Values("cpu", "vulkan", "cuda"),
                         [](const auto& api) { return api.param; });

TEST_P(Recording, StoredTensorsMatchTheReferenceEvenWhereMemoryIsReused) {
  for (const char* sample : {WG_SAMPLES "/cnn.onnx", WG_SAMPLES "/transformer.onnx"}) {
    options.model_path = sample;
    record_model(options);
    const Reader reader(options.capture_path);
    const Model model = import_model(sample, {});
    std::vector<ValueId> wanted;
    for (ValueId id = 0; id < model.graph.size(); ++id) {
      if (reader.find_tensor(model.graph[id].name) != nullptr) wanted.push_back(id);
    }
    const std::vector<Tensor> expected = evaluate(model.graph, model.inputs, wanted);
    std::set<std::pair<Id, int64_t>> places;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const PlannedTensor& tensor = *reader.find_tensor(model.graph[wanted[i]].name);
      const Value value = reader.tensor_snapshot(tensor.id)->value;
      const Tensor actual = stored_tensor(reader, value);
      EXPECT_LT(relative_l2_error(actual, expected[i]), 1e-5) << tensor.name;
      EXPECT_EQ(actual.shape, expected[i].shape) << tensor.name;
      EXPECT_EQ(value.stats.hash, compute_stats(actual).hash) << tensor.name;
      places.emplace(tensor.buffer, tensor.offset);
    }
    EXPECT_LT(places.size(), wanted.size()) << "no memory was reused";
  }
}

TEST_P(Recording, LatencyPassTimesAndValuesComeFromSeparateRuns) {
  record_model(options);
  const Reader reader(options.capture_path);
  std::vector<RunKind> kinds;
  for (const capture::Run& run : reader.runs()) {
    kinds.push_back(run.kind);
    EXPECT_EQ(run.pass_count, run.kind == RunKind::Uninstrumented ? 0 : std::ssize(reader.launches()));
    reader.for_each_pass(run.id, [&](const Pass& pass) { EXPECT_EQ(pass.disturbed, run.kind == RunKind::Values); });
  }
  EXPECT_THAT(kinds, testing::ElementsAre(RunKind::Uninstrumented, RunKind::Uninstrumented, RunKind::Timed,
                                          RunKind::Timed, RunKind::Values));
  EXPECT_TRUE(reader.complete());
}

TEST_P(Recording, BudgetLimitsBytesAloneAndOnlyNarrowsBoth) {
  record_model(options);
  const auto [tensors, whole] = kept();
  EXPECT_EQ(whole, tensors);
  options.values.budget_bytes = 0;
  record_model(options);
  EXPECT_EQ(kept(), std::pair(tensors, 0));
  EXPECT_EQ(Reader(options.capture_path).losses().at(0).count, tensors);
  options.values = {.only = {Reader(options.capture_path).tensors().back().name}};
  record_model(options);
  EXPECT_THAT(kept().second, testing::AllOf(testing::Gt(0), testing::Lt(5)));
  options.values = {.keep = Keep::None};
  record_model(options);
  EXPECT_EQ(kept(), std::pair(0, 0));
}

TEST_P(Recording, StoppingLeavesAReadableIncompleteCapture) {
  for (const std::string stop_at : {"Generating kernels", "Timing", "Keeping values"}) {
    options.capture_path = dir / (stop_at + ".wgcap");
    const auto stop = [&](std::string_view stage, int64_t done, int64_t) {
      if (stage == stop_at && done > 0) throw Error(Cause::Interrupted, "stopped");
    };
    EXPECT_THAT(error_of([&] { record_model(options, stop); }), testing::HasSubstr(options.capture_path));
    const Reader reader(options.capture_path);
    EXPECT_FALSE(reader.complete());
    EXPECT_FALSE(reader.nodes().empty());
    EXPECT_EQ(reader.has_snapshots(), stop_at == "Keeping values");
  }
}

}  // namespace
}  // namespace wg::capture
