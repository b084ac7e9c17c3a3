// The recorder's statistics kernel against the host's statistics: on the GPU if there is one, else on the stand-in.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "capture/recorders/cuda/values/device.h"
#include "capture/recorders/cuda/values/reports.h"
#include "capture/recorders/frameworks/xla_tensors.h"
#include "capture/store/float_search.h"
#include "engine/counters/nvidia.h"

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
spool::Summary measure(View view, const std::vector<std::byte>& bytes) {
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
  measuring.measure({&probe, 1}, {.origin = {++serial}});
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

void expect_hosts_statistics(DType dtype, const View& view, const std::vector<std::byte>& bytes) {
  const std::vector<std::byte> dense = gathered(view, bytes);
  const PartialStats expected = partial_stats(dtype, dense, 0);
  const spool::Summary found = measure(view, bytes);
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
  // One element; several blocks with a ragged end; unaligned; rows of whole vectors; no two elements side by side.
  const std::vector<Case> cases{{3, {1, 1, 1}, {1, 1, 1}},
                                {0, {1, 3, 11111}, {33333, 11111, 1}},
                                {1, {2, 5, 333}, {1665, 333, 1}},
                                {16, {7, 37, 64}, {4864, 128, 1}},
                                {0, {5, 9, 41}, {1200, 131, 3}}};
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
        expect_hosts_statistics(
            dtype, {static_cast<uint64_t>(each.first * width), name, width, 3, each.shape, each.strides}, bytes);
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

TEST(XlaResults, AreReadFromTheHlo) {
  const std::vector<View> results = frameworks::xla_results_of(
      "fusion.1 = (f32[]{}, /*index=1*/bf16[4,8]{0,1:T(8)}, c64[3]{0}) fusion(a, b), kind=kLoop");
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(results[0].bytes(), 4);
  EXPECT_EQ(std::tie(results[1].dtype, results[1].strides[0], results[1].strides[1]), std::tuple("bf16", 1, 4));
  EXPECT_EQ(results[2].bytes(), 24);
  for (const char* unreadable : {"", "a = token[] after-all()", "a = f32[2", "a = f32[2,2]{5,0} add()", "a = (/*"})
    EXPECT_THAT(frameworks::xla_results_of(unreadable), testing::IsEmpty()) << unreadable;
}

}  // namespace
}  // namespace wg::cuda_recorder
