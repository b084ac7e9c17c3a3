// The layer's shader for statistics, on a real driver, against the host's own statistics of the same bytes.
#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "capture/recorders/vulkan/statistics/changes.h"
#include "capture/recorders/vulkan/statistics/summariser.h"
#include "capture/store/float_search.h"
#include "tests/capture/recorders/vulkan/kit/objects.h"
#include "tests/support/temp_dir.h"

namespace wg::layer {
namespace {

using capture::Special;
using testing::ElementsAre;
using Bytes = std::vector<std::byte>;

constexpr size_t kRoomBytes = 1 << 20;

Driver driver_of(const kit::Gpu& gpu, Session& session) {
  Driver driver{.session = &session, .handle = gpu.device};
  vkGetPhysicalDeviceProperties(gpu.physical, &driver.properties);
#define WG_LOAD(name) driver.vk.name = reinterpret_cast<PFN_vk##name>(vkGetDeviceProcAddr(gpu.device, "vk" #name));
  WG_DEVICE_CALLS(WG_LOAD)
#undef WG_LOAD
  return driver;
}

class DeviceStatistics : public testing::Test {
 protected:
  struct Taken {
    SummaryPlan plan;
    Bytes results;
    Blocks blocks() const { return {plan, results}; }
  };

  // The bytes lie `offset` into their buffer, between NaNs.
  Taken take(const spool::SlotValues& slot, const Bytes& bytes, int64_t offset = 0) {
    const std::span<std::byte> room = std::as_writable_bytes(source_.floats);
    std::ranges::fill(room, std::byte{0xff});
    std::ranges::copy(bytes, room.begin() + offset);
    const auto buffer = std::make_shared<Resource>();
    buffer->buffer = source_.handle;
    buffer->size = kRoomBytes;
    buffer->is_storage = true;
    const Range range{.resource = buffer, .offset = offset, .size = std::ssize(bytes)};
    const std::optional<SummaryPlan> plan = plan_summary(slot, range.size);
    if (!plan || !summariser_.prepare(range, *plan)) throw std::runtime_error("the shader cannot read it");
    Summariser::Sets sets(summariser_);
    kit::Commands commands(gpu_);
    summariser_.record(commands, sets.take(), range, *plan, {results_.handle, 0}, std::nullopt);
    commands.barrier();
    commands.run();
    const auto results = std::as_bytes(results_.floats).first(plan->result_bytes());
    return {*plan, {results.begin(), results.end()}};
  }

  void expect_as_on_host(const spool::SlotValues& slot, const Bytes& bytes, int64_t offset = 0) {
    const spool::Summary found = take(slot, bytes, offset).blocks().summary();
    const DType dtype = parse_dtype(slot.dtype).value_or(DType::U32);
    const PartialStats due = partial_stats(dtype, bytes, 0);
    EXPECT_EQ(found.hash, due.finish().hash);
    EXPECT_EQ(std::tie(found.finite_count, found.nan_count, found.inf_count, found.zero_count, found.min, found.max),
              std::tie(due.finite_count, due.nan_count, due.inf_count, due.zero_count, due.min, due.max));
    if (std::isfinite(due.sum_of_squares) && due.sum_of_squares > 0) {
      EXPECT_NEAR(found.sum, due.sum, 1e-4 * due.rms() * static_cast<double>(due.finite_count));
      EXPECT_NEAR(found.sum_of_squares, due.sum_of_squares, 1e-4 * due.sum_of_squares);
    }
    capture::RunCollector runs;
    (slot.members.empty() ? capture::FloatLayout(dtype) : capture::FloatLayout(slot.members))
        .find_specials(0, bytes, runs);
    EXPECT_EQ(outline(found.runs), outline(runs.runs()));
  }

  // For each kind: the count, where the first begins, and where the last ends.
  static std::map<Special, std::array<int64_t, 3>> outline(const auto& runs) {
    std::map<Special, std::array<int64_t, 3>> kinds;
    for (const auto& run : runs) {
      auto& kind = kinds.try_emplace(run.kind, std::array<int64_t, 3>{0, run.offset, 0}).first->second;
      kind[0] += run.count;
      kind[2] = run.offset + run.size;
    }
    return kinds;
  }

  Bytes noise(size_t size) {
    Bytes bytes(size);
    std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random_()); });
    return bytes;
  }

  Bytes uniform(DType dtype, int64_t count, double low, double high) {
    Bytes bytes(size_in_bytes(dtype, count));
    std::uniform_real_distribution<double> value(low, high);
    for (int64_t i = 0; i < count; ++i) store_real(dtype, bytes.data(), i, value(random_));
    return bytes;
  }

  // "offset+size" of each changed range, and then "kind@offset x count" of each changed run, in floats.
  std::vector<std::string> changes(const std::vector<float>& before, const std::vector<float>& after) {
    const auto take_floats = [&](std::span<const float> floats) {
      return take({.dtype = "f32"}, {std::as_bytes(floats).begin(), std::as_bytes(floats).end()});
    };
    const spool::DeviceChanges found = compare_blocks(take_floats(before).blocks(), take_floats(after).blocks(), {});
    std::vector<std::string> texts;
    for (const auto& range : found.ranges)
      texts.push_back(std::to_string(range.offset / 4) + "+" + std::to_string(range.size / 4));
    for (const auto& run : found.runs)
      texts.push_back((run.kind == Special::Nan ? "nan@" : "other@") + std::to_string(run.offset / 4) + " x " +
                      std::to_string(run.count));
    return texts;
  }

 private:
  TempDir dir_;
  Session session_{{.folder = dir_.path()}};
  kit::Gpu gpu_{{.validation = false}};
  Driver driver_ = driver_of(gpu_, session_);
  Summariser summariser_{driver_};
  kit::Buffer source_ = kit::host_buffer(gpu_, "", std::vector<float>(kRoomBytes / 4));
  kit::Buffer results_ = kit::host_buffer(gpu_, "", std::vector<float>(kRoomBytes / 4));
  std::mt19937 random_{1};
};

TEST_F(DeviceStatistics, EveryTypeIsReadAsOnTheHost) {
  for (const char* name : {"f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "i64", "i32", "i8", "u32", "u16"}) {
    SCOPED_TRACE(name);
    const DType dtype = parse_dtype(name).value_or(DType::Bool);
    const spool::SlotValues slot{.dtype = name};
    expect_as_on_host(slot, noise(size_in_bytes(dtype, 20001)));
    expect_as_on_host(slot, uniform(dtype, 9001, name[0] == 'u' ? 0 : -100, 100), 8);
    expect_as_on_host(slot, uniform(dtype, 9001, 1, 100));
    if (name[0] != 'u') expect_as_on_host(slot, uniform(dtype, 9001, -100, -1));
  }
}

TEST_F(DeviceStatistics, DenormalsAndTheLargestValuesCount) {
  expect_as_on_host({.dtype = "f32"}, uniform(DType::F32, 100000, -1e-40, 1e-39));
  expect_as_on_host({.dtype = "f32"}, uniform(DType::F32, 100000, -3e38, 1e38));
  expect_as_on_host({.dtype = "f16"}, uniform(DType::F16, 200000, -1e-6, 1e-5));
  expect_as_on_host({.dtype = "f16"}, uniform(DType::F16, 200000, -70000, 70000));
}

TEST_F(DeviceStatistics, OnlyAStructsFloatsAreSearched) {
  expect_as_on_host({.members = {{"f32", 0, 2, 16}, {"f32", 12, 1, 16}}}, noise(100000));
  expect_as_on_host({.members = {{"f16", 34, 3, 20, 900}}}, noise(100000));
}

// These have blocks of 1,024 floats.
TEST_F(DeviceStatistics, ChangesLeaveOutOldNansAndTheirUnchangedNeighbours) {
  std::vector<float> before(8192, 1);
  std::fill_n(&before[1500], 10, NAN);
  std::vector<float> after = before;
  after[1100] = 2;
  EXPECT_THAT(changes(before, after), ElementsAre("1024+412", "1574+474"));
  after[1499] = 2;
  after[5000] = after[5001] = NAN;
  EXPECT_THAT(changes(before, after), ElementsAre("1024+476", "1574+474", "4096+1024", "nan@5000 x 2"));
}

TEST_F(DeviceStatistics, ChangesAmongManyRunsAreTold) {
  std::vector<float> before(8192, 1);
  for (size_t i = 0; i < before.size(); i += 4) before[i] = NAN;
  std::vector<float> after = before;
  after[0] = 1;
  EXPECT_THAT(changes(before, after), Each(Not(testing::HasSubstr("@"))));
  after = before;
  after[901] = NAN;
  EXPECT_THAT(changes(before, after).back(), testing::MatchesRegex("nan@.* x 1"));
  EXPECT_THAT(changes(std::vector<float>(8192, NAN), before), Each(Not(testing::HasSubstr("@"))));
}

}  // namespace
}  // namespace wg::layer
