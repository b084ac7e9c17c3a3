// Which launch the device is in, from what a recorder has announced and seen finish.
#include "capture/sources/program/in_flight.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

namespace wg::capture {
namespace {

using testing::ElementsAre;

class Announced : public testing::Test {
 protected:
  static constexpr int64_t kSecondNs = 1'000'000'000;
  using Node = spool::GraphOutline::Node;

  // A function's id stands for its name.
  static Node kernel(spool::Id function, std::vector<int64_t> after) {
    return {Node::Kind::Kernel, std::move(after), {.function = function}};
  }
  void launch(int64_t number, spool::Id lane, std::vector<int64_t> awaits = {}) {
    flight.take(spool::Launched{
        .number = number, .count = 1, .lane = lane, .awaits = std::move(awaits), .start = {.function = number}});
  }
  void finish(int64_t number, int64_t end_ns, int64_t node = 0) {
    flight.take(spool::Pass{.number = number, .start_ns = end_ns - 1, .duration_ns = 1, .node = node});
  }
  std::vector<std::string> states() const {
    std::vector<std::string> all;
    for (const InFlight::Missing& each : flight.missing()) {
      if (each.is_operation()) {
        all.push_back(fmt::format("{} {}", each.operation, name_of(each.state)));
        continue;
      }
      all.push_back(fmt::format("{} {}", each.start != nullptr ? each.start->function : each.pass.launch,
                                each.has_finished ? "finished" : name_of(each.state)));
    }
    return all;
  }

  InFlight flight;
};

TEST_F(Announced, EachReadyBranchOfAGraphIsRunning) {
  // 10 leads to 11 and 12, a copy follows 11, and 13 joins both.
  flight.take(spool::GraphOutline{
      1, {kernel(10, {}), kernel(11, {0}), kernel(12, {0}), {Node::Kind::Other, {1}}, kernel(13, {2, 3})}});
  flight.take(spool::Launched{.number = 1, .count = 4, .lane = 1, .graph = 1});
  launch(5, 1);
  finish(1, 5, 1);
  flight.take(spool::Looked{kSecondNs});
  EXPECT_THAT(states(), ElementsAre("11 running", "12 running", "13 queued", "5 queued"));
  finish(2, 9, 3);
  EXPECT_THAT(states(), ElementsAre("11 running", "13 queued", "5 queued"));
  EXPECT_EQ(flight.longest_stay_ns(), kSecondNs - 9);
}

TEST_F(Announced, ALaunchRunsFromTheEndOfWhatItAwaited) {
  launch(1, 1);
  launch(2, 2, {1});
  flight.take(spool::Looked{kSecondNs});
  EXPECT_THAT(states(), ElementsAre("1 running", "2 waiting"));
  finish(1, 3 * kSecondNs);
  flight.take(spool::Looked{4 * kSecondNs});
  EXPECT_THAT(states(), ElementsAre("2 running"));
  EXPECT_EQ(flight.longest_stay_ns(), kSecondNs);
}

TEST_F(Announced, ALaunchBehindTheEarliestMayHaveFinishedUnseen) {
  launch(1, 1);
  launch(2, 1);
  launch(3, 2);
  finish(1, kSecondNs);
  flight.take(spool::Looked{.time_ns = 3 * kSecondNs, .is_in_order = true});
  EXPECT_THAT(states(), ElementsAre("2 running", "3 unseen"));
  EXPECT_EQ(flight.longest_stay_ns(), 2 * kSecondNs);
  flight.take(spool::Reached{3, 2});
  EXPECT_THAT(states(), ElementsAre("2 running", "3 finished"));
}

TEST_F(Announced, ALostRecordIsNoHang) {
  for (const int64_t number : {1, 2, 3}) launch(number, 1);
  finish(2, kSecondNs);
  flight.take(spool::Looked{kSecondNs + 1000});
  EXPECT_THAT(states(), ElementsAre("1 finished", "3 unseen"));
  EXPECT_EQ(flight.longest_stay_ns(), 1000);
}

TEST_F(Announced, NoKernelIsBlamedWhereAConditionalBodyMayBeRunning) {
  flight.take(spool::GraphOutline{1, {kernel(10, {}), {Node::Kind::Condition, {0}}}});
  flight.take(spool::Launched{.number = 1, .count = 1, .lane = 1, .graph = 1});
  launch(2, 1);
  finish(1, 5, 1);
  flight.take(spool::Looked{.time_ns = kSecondNs, .is_last = true});
  EXPECT_THAT(states(), ElementsAre("2 unseen"));
}

TEST_F(Announced, ALostDeviceWasInThePassAtWhichItStoodStill) {
  flight.take(spool::Submitted{.first_number = 1, .lane = 1, .launches = {7, 8}});
  flight.take(spool::Submitted{.first_number = 3, .lane = 2, .launches = {9, 10}, .time_ns = kSecondNs - 1000});
  flight.take(spool::Looked{kSecondNs});
  flight.take(spool::Looked{.time_ns = kSecondNs + 1000, .is_last = true, .hidden_lanes = {1, 2}});
  EXPECT_THAT(states(), ElementsAre("7 running", "8 queued", "9 unseen", "10 queued"));
}

TEST_F(Announced, ASubmitThatStandsInACopyBlamesThat) {
  flight.take(spool::Submitted{.first_number = 1, .lane = 1, .launches = {7, 8}});
  flight.take(spool::Looked{.time_ns = kSecondNs, .copying_lanes = {1}});
  EXPECT_THAT(states(), ElementsAre("a copy or a fill running", "7 waiting", "8 queued"));
}

TEST_F(Announced, ACopyWhoseRecordIsHeldUpByAKernelIsNotBlamed) {
  launch(1, 1);
  flight.take(spool::Operation{.serial = 1, .name = "a copy", .lane = 2, .after_number = 1, .correlation = 9});
  flight.take(spool::Launched{.number = 2, .count = 1, .lane = 2, .start = {.function = 2}, .awaited_operations = {1}});
  flight.take(spool::Looked{.time_ns = 2 * kSecondNs, .is_in_order = true});
  EXPECT_THAT(states(), ElementsAre("1 running", "2 unseen"));
  finish(1, 5);
  EXPECT_THAT(states(), ElementsAre("a copy running", "2 waiting"));
}

TEST_F(Announced, AKernelHasRunOnlySinceTheCopyBeforeItEnded) {
  flight.take(spool::Operation{.serial = 1, .name = "a copy", .lane = 1, .correlation = 9});
  flight.take(spool::Launched{.number = 1, .count = 1, .lane = 1, .start = {.function = 1}, .awaited_operations = {1}});
  flight.take(spool::Event{.kind = "copy", .duration_ns = 4 * kSecondNs, .correlation = 9});
  flight.take(spool::Looked{.time_ns = 5 * kSecondNs, .is_in_order = true});
  EXPECT_THAT(states(), ElementsAre("1 running"));
  EXPECT_EQ(flight.longest_stay_ns(), kSecondNs);
}

TEST_F(Announced, NoneIsBlamedInASubmitWhoseProgressIsHidden) {
  flight.take(spool::Submitted{.first_number = 1, .lane = 1, .launches = {7, 8}});
  flight.take(spool::Looked{.time_ns = kSecondNs, .hidden_lanes = {1}});
  EXPECT_THAT(states(), ElementsAre("7 unseen", "8 queued"));
  flight.take(spool::Looked{kSecondNs});
  EXPECT_THAT(states(), ElementsAre("7 running", "8 queued"));
}

}  // namespace
}  // namespace wg::capture
