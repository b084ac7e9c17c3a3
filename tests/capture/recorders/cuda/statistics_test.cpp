// The recorder's statistics kernel against the host's statistics: on the GPU if there is one, else on the stand-in.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "capture/recorders/cuda/values/batch.h"
#include "capture/recorders/cuda/values/reports.h"
#include "capture/recorders/frameworks/xla_tensors.h"
#include "capture/store/float_search.h"
#include "engine/counters/nvidia.h"
#include "tests/support/temp_dir.h"

namespace wg::cuda_recorder {
namespace {

using View = frameworks::Tensor;

Device& device() {
  static Device* const only = [] {
    if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr) {
      dlopen(WG_FAKE_CUDA_HOME "/lib/libcuda.so.1", RTLD_NOW);
      dlopen(WG_FAKE_CUDA_HOME "/lib/libcupti.so.13", RTLD_NOW);
    }
    CUcontext context = nullptr;
    nvidia::check(NV(cuInit)(0), "starting");
    nvidia::check(NV(cuDevicePrimaryCtxRetain)(&context, 0), "starting");
    NV(cuCtxSetCurrent)(context);
    return new Device(context, {}, [](uint32_t) {});
  }();
  return *only;
}

// `view.address` counts from the start of the bytes.
spool::Summary measure(View view, const std::vector<std::byte>& bytes, bool holds_back = false) {
  static uint64_t serial = 0;
  const Device& measuring = device();
  CUdeviceptr memory = 0;
  NV(cuMemAlloc)(&memory, bytes.size());
  NV(cuMemcpyHtoD)(memory, bytes.data(), bytes.size());
  view.address += memory;
  const auto probe = std::make_shared<Probe>();
  probe->layout = layout_of(view).value();
  probe->bytes = view.bytes();
  probe->dtype = view.dtype;
  measuring.measure({&probe, 1}, {.origin = {++serial}}, {holds_back});
  if (holds_back) {
    NV(cuCtxSynchronize)();
    EXPECT_FALSE(measuring.result(serial));
    measuring.measure({}, {.origin = {serial}}, {.released = {0, 1}});
  }
  nvidia::check(NV(cuCtxSynchronize)(), "measuring");
  NV(cuMemFree)(memory);
  return summary_of(measuring.result(serial).value(), *probe);
}

// The elements of a view of rank 3 whose strides fall, side by side.
std::vector<std::byte> gathered(const View& view, const std::vector<std::byte>& bytes) {
  std::vector<std::byte> dense;
  for (int64_t i = 0; i < view.shape[0] * view.shape[1] * view.shape[2]; ++i) {
    const Shape index = unravel(i, {view.shape[0], view.shape[1], view.shape[2]});
    const int64_t element = index[0] * view.strides[0] + index[1] * view.strides[1] + index[2] * view.strides[2];
    const std::byte* first = &bytes[view.address + element * view.width];
    dense.insert(dense.end(), first, first + view.width);
  }
  return dense;
}

void expect_hosts_statistics(DType dtype, const View& view, const std::vector<std::byte>& bytes, bool holds_back) {
  const std::vector<std::byte> dense = gathered(view, bytes);
  const PartialStats expected = partial_stats(dtype, dense, 0);
  const spool::Summary found = measure(view, bytes, holds_back);
  EXPECT_EQ(found.hash, expected.finish().hash);
  EXPECT_EQ(std::tie(found.finite_count, found.nan_count, found.inf_count, found.zero_count, found.min, found.max),
            std::tie(expected.finite_count, expected.nan_count, expected.inf_count, expected.zero_count, expected.min,
                     expected.max));
  if (std::isfinite(expected.sum_of_squares)) {
    const double scale = std::sqrt(expected.sum_of_squares) * std::sqrt(expected.finite_count);
    EXPECT_NEAR(found.sum, expected.sum, 1e-6 * scale);
    EXPECT_NEAR(found.sum_of_squares, expected.sum_of_squares, 1e-5 * expected.sum_of_squares);
  }
  if (dense.size() != view.bytes()) return;
  capture::RunCollector runs;
  capture::FloatLayout(dtype).find_specials(0, dense, runs);
  std::map<capture::Special, std::array<int64_t, 3>> kinds;  // the start, the end and the count
  for (const capture::SpecialRun& run : runs.runs()) {
    auto& [start, end, count] = kinds.try_emplace(run.kind, std::array<int64_t, 3>{run.offset}).first->second;
    end = run.end();
    count += run.count;
  }
  EXPECT_EQ(found.runs.size(), kinds.size());
  for (const spool::SpecialRun& run : found.runs)
    EXPECT_THAT(kinds[run.kind], testing::ElementsAre(run.offset, run.offset + run.size, run.count));
}

TEST(DeviceStatistics, AreTheHostsForEveryTypeAndLayout) {
  struct Case {
    int64_t first;
    std::array<int64_t, View::kMostAxes> shape;
    std::array<int64_t, View::kMostAxes> strides;
  };
  // One element; several blocks with a ragged end; unaligned; rows of whole vectors; no two elements side by side;
  // less than a vector; rows that are one vector of halves; a special in a ragged end.
  const std::vector<Case> cases{{3, {1, 1, 1}, {1, 1, 1}},        {0, {1, 3, 11111}, {33333, 11111, 1}},
                                {1, {2, 5, 333}, {1665, 333, 1}}, {16, {7, 37, 64}, {4864, 128, 1}},
                                {0, {5, 9, 41}, {1200, 131, 3}},  {16, {1, 1, 3}, {3, 3, 1}},
                                {0, {5, 70, 8}, {4800, 48, 1}},   {0, {1, 1, 1201}, {1201, 1201, 1}}};
  constexpr int64_t kElements = 36000;
  std::mt19937_64 random(1);
  for (const char* name : {"f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "i64", "i32", "i16", "i8", "u32", "u8"}) {
    const DType dtype = parse_dtype(name).value();
    // Ordinary values with zeros, values whose squares underflow, and any bits at all.
    for (const double scale : {10.0, 1e-25, 0.0}) {
      std::vector<std::byte> bytes(size_in_bytes(dtype, kElements));
      for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
      for (int64_t i = 0; scale != 0 && i < kElements; ++i)
        store_real(dtype, bytes.data(), i, i % 7 == 0 ? 0 : scale * std::normal_distribution()(random));
      for (const auto& [place, value] : {std::pair(1200, NAN), {20000, -INFINITY}, {33332, INFINITY}})
        store_real(dtype, bytes.data(), place, scale == 10 && is_float(dtype) ? value : 0);
      for (const Case& each : cases) {
        SCOPED_TRACE(testing::Message() << name << " at " << scale << " with rows of " << each.shape[2]);
        const int width = bits_of(dtype) / 8;
        const View view{static_cast<uint64_t>(each.first * width), name, width, 3, each.shape, each.strides};
        for (const bool holds_back : {false, true}) expect_hosts_statistics(dtype, view, bytes, holds_back);
      }
    }
  }
}

TEST(DeviceStatistics, FollowTheOrderInMemory) {
  const std::vector<std::byte> bytes{std::byte{1}, std::byte{2}, std::byte{3},
                                     std::byte{4}, std::byte{5}, std::byte{6}};
  const uint64_t flat = measure({0, "u8", 1, 1, {6}, {1}}, bytes).hash;
  EXPECT_EQ(measure({0, "u8", 1, 3, {3, 4, 2}, {1, 0, 3}}, bytes).hash, flat) << "transposed and broadcast";
  EXPECT_EQ(measure({0, "u8", 1, 2, {4, 3}, {1, 1}}, bytes).hash, flat) << "windows that overlap";
  EXPECT_NE(measure({0, "u8", 1, 1, {6}, {1}}, {bytes.rbegin(), bytes.rend()}).hash, flat);
}

// Launches of made-up operators, in one allocation that an allocator carves blocks of 1 KiB from.
class Operators : public testing::Test {
 protected:
  static constexpr uint64_t kPool = uint64_t{1} << 40;
  static View floats(uint64_t block, const char* dtype = "f32") {
    return {kPool + 1024 * block, dtype, 4, 2, {16, 16}, {16, 1}};
  }

  void SetUp() override {
    device();
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    NV(cuModuleLoadData)(&module, std::string(recorder_resource("kernels.ptx")).c_str());
    NV(cuModuleGetFunction)(&function, module, "warpglass_set");
    kernel = std::make_shared<KernelCodeFacts>(KernelLaunch{function}, signature, modules, false);
    allocations.add(kPool, 1 << 20);
    for (uint64_t block = 0; block < 4; ++block) context.memory.add_block(floats(block).address, 1024);
  }

  // Returns what had to be measured before the launch.
  Parcel launch(const std::vector<std::pair<uint64_t, Access>>& written_by_block, const std::vector<View>& inputs) {
    std::vector<Pointer> pointers;
    for (const auto& [block, writes] : written_by_block) {
      const uint64_t address = floats(block).address;
      const Access reads = writes == Access::Yes ? Access::No : Access::Yes;
      pointers.push_back(
          {{.pointer = address, .place = allocations.find(address).value(), .use = {reads, writes}}, "f32"});
    }
    Step step{.kernel = kernel};
    batch.settle_ended();
    find_views(step, pointers, {{call, inputs}}, {allocations, context.memory, batch.known()});
    Parcel parcel = batch.prepare(step, false);
    batch.add(std::move(step));
    return parcel;
  }
  void begin_operator() {
    call = std::make_shared<frameworks::OperatorCall>();
    call->is_built_in = true;
  }
  void end_operator(std::vector<View> outputs) {
    call->outputs = std::move(outputs);
    call->has_ended = true;
  }

  TempDir dir;
  spool::Request request{.folder = dir.path()};
  spool::Writer spool{request};
  Allocations allocations{spool};
  BatchContext context{request, allocations};
  Batch batch{context, nullptr, nullptr};
  Signature signature = read_signature("kernel");
  Modules modules;
  std::shared_ptr<KernelCodeFacts> kernel;
  std::shared_ptr<frameworks::OperatorCall> call;
};

TEST_F(Operators, OutputsAreKnownOnceReturnedAndServeAsLaterInputs) {
  begin_operator();
  launch({{0, Access::No}, {1, Access::Yes}, {2, Access::Yes}}, {floats(0)});
  end_operator({floats(1, "i32")});
  begin_operator();
  EXPECT_THAT(launch({{1, Access::No}, {3, Access::Yes}}, {floats(1, "i32")}).schedules, testing::IsEmpty());
  end_operator({floats(3)});
  const std::shared_ptr<Schedule> schedule = batch.take_all().schedules.at(0);
  const std::vector<Slot>& first = schedule->steps.at(0).slots;
  EXPECT_EQ(first.at(1).view.dtype, "i32");
  EXPECT_TRUE(first.at(2).is_scratch);
  EXPECT_EQ(schedule->steps.at(1).slots.at(0).before, first[1].after);
  EXPECT_EQ(schedule->probes.size(), 3);
}

TEST_F(Operators, WhatIsMeasuredBeforeItsOperatorEndsIsGuessedAndThenPutRight) {
  begin_operator();
  launch({{1, Access::Yes}, {2, Access::Yes}, {3, Access::Yes}}, {floats(0)});
  const std::shared_ptr<Schedule> schedule = batch.take_all().schedules.at(0);
  Step& step = schedule->steps.at(0);
  EXPECT_EQ(step.slots.at(0).type_source, TypeSource::Guessed);
  end_operator({floats(1), {floats(2).address, "f16", 2, 1, {512}, {1}}});
  revise_views(step);
  EXPECT_EQ(step.slots[0].type_source, TypeSource::Stated);
  EXPECT_NE(step.slots[0].after, nullptr);
  EXPECT_THAT(step.slots.at(1).unread, testing::HasSubstr("its type"));
  EXPECT_TRUE(step.slots.at(2).is_scratch);
}

TEST_F(Operators, RepeatsOfOneKernelShareTheirSnapshots) {
  context.memory.forget_contents();
  begin_operator();
  for (int turn = 0; turn < 3; ++turn) launch({{0, Access::Maybe}}, {floats(0)});
  end_operator({});
  const std::shared_ptr<Schedule> schedule = batch.take_all().schedules.at(0);
  EXPECT_EQ(schedule->probes.size(), 1);
  for (const Step& step : schedule->steps) EXPECT_TRUE(step.slots.at(0).is_shared);
}

TEST(XlaResults, AreReadFromTheHlo) {
  const std::vector<View> results =
      frameworks::read_xla_operation(
          "fusion.1 = (f32[]{}, /*index=1*/bf16[4,8]{0,1:T(8)}, c64[3]{0}) fusion(a, b), kind=kLoop", "")
          .results;
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0].bytes(), 4);
  EXPECT_EQ(std::tie(results[1].dtype, results[1].strides[0], results[1].strides[1]), std::tuple("bf16", 1, 4));
  EXPECT_EQ(results[2].bytes(), 24);
  for (const char* unreadable : {"", "a = token[] after-all()", "a = f32[2", "a = f32[2,2]{5,0} add()", "a = (/*"})
    EXPECT_THAT(frameworks::read_xla_operation(unreadable, unreadable).results, testing::IsEmpty()) << unreadable;
}

constexpr const char* kFusion = "product = f16[16,16]{1,0} fusion(a, b), kind=kCustom, calls=fused";
constexpr const char* kFusionBody = R"(fused {
  second = f32[]{} parameter(1)
  first = f32[16,16]{1,0} parameter(0)
  wide = f32[16,16]{1,0} broadcast(second), dimensions={}
  scaled = f32[16,16]{1,0} multiply(first, wide)
  ROOT narrow = f16[16,16]{1,0} convert(scaled)
})";

TEST(XlaResults, AFusionsBodyGivesItsOperandsAndItsPurpose) {
  const frameworks::XlaOperation fusion = frameworks::read_xla_operation(kFusion, kFusionBody);
  ASSERT_EQ(fusion.operands.size(), 2);
  EXPECT_EQ(std::pair(fusion.operands[0]->bytes(), fusion.operands[1]->bytes()), std::pair(1024UL, 4UL));
  EXPECT_TRUE(fusion.is_elementwise && !fusion.tests_finiteness);
  const frameworks::XlaOperation test = frameworks::read_xla_operation(
      kFusion, "f {\n p = s4[8]{0} parameter(0)\n q = pred[8]{0} is-finite(p)\n ROOT r = (pred[], f32[]) reduce(q)\n}");
  EXPECT_TRUE(!test.is_elementwise && test.tests_finiteness && !test.operands.at(0));
}

// XLA's tuner may choose a kernel that takes tensor maps of unsigned integers, and whose store may go through any.
TEST_F(Operators, AFusionsOperandsAreTypedInputsWhateverItsCodeSeemsToSay) {
  kernel->spans = {{0, 128}, {128, 128}, {256, 128}};
  std::vector<Pointer> pointers;
  for (int64_t block = 0; block < 3; ++block) {
    const uint64_t address = floats(block).address;
    context.memory.add_tensor_map(floats(block, "u32"));
    pointers.push_back({{.location = {.number = block},
                         .pointer = address,
                         .place = allocations.find(address).value(),
                         .use = {block < 2 ? Access::Yes : Access::No, Access::Maybe}},
                        "f16",
                        128 * block,
                        true});
  }
  Step step{.kernel = kernel};
  const auto fusion = std::make_shared<frameworks::XlaOperation>(frameworks::read_xla_operation(kFusion, kFusionBody));
  find_views(step, pointers, {{}, fusion}, {allocations, context.memory, batch.known()});
  std::vector<std::string> slots;
  for (const Slot& slot : step.slots) slots.push_back(std::string(slot.view.dtype) + " " + role_of(slot.use));
  EXPECT_THAT(slots, testing::ElementsAre("f32 input", "f32 input", "f16 output"));
}

TEST_F(Operators, MemoryThatMayHaveBeenWrittenUnseenIsNotFresh) {
  const auto is_fresh = [&](uint64_t block) {
    const uint64_t address = floats(block).address;
    return context.memory.region_of(address, allocations.find(address).value()).is_fresh;
  };
  context.memory.note_graph_writes({{floats(1).address, floats(1).end()}});
  context.memory.add_block(floats(1).address, 1024);
  EXPECT_TRUE(is_fresh(0));
  EXPECT_FALSE(is_fresh(1));
  Step step{.kernel = kernel, .unseen = "it writes through a table"};
  batch.prepare(step, false);
  EXPECT_FALSE(is_fresh(0));
}

TEST_F(Operators, InAPoolATableServesOnlyThePointersThatLeadIntoIt) {
  const uint64_t table = kPool + 8192;
  const Region pool = context.memory.region_of(table, allocations.find(table).value());
  context.memory.add_table(pool, table, 8, {kPool});
  context.memory.add_table(pool, table + 8, 8, {kPool + 1024});
  EXPECT_THAT(context.memory.pointees_of(pool, table), testing::ElementsAre(kPool, kPool + 1024));
  EXPECT_THAT(context.memory.pointees_of(pool, table + 512), testing::IsEmpty());
  context.memory.add_table(pool, table, 16, {});
  EXPECT_THAT(context.memory.pointees_of(pool, table), testing::IsEmpty());
}

}  // namespace
}  // namespace wg::cuda_recorder
