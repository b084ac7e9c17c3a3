// What is left of a spool under --last.
#include "capture/sources/program/part_filter.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "capture/recorders/spool/writer.h"
#include "capture/sources/program/last_seconds.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

// Pass N is launched at N seconds and has scope N. The 10th is alone on its lane, and the others take 1 ms each.
class LastFiveSeconds : public testing::Test {
 protected:
  static constexpr int64_t kSecondNs = 1'000'000'000;
  static constexpr int64_t kLone = 10;

  void launch(int64_t first, int64_t last) {
    for (int64_t number = first; number <= last; ++number) {
      writer_.add(spool::Submitted{.first_number = number,
                                   .lane = lane_of(number),
                                   .launches = {1},
                                   .places = {{.scope = number}},
                                   .time_ns = number * kSecondNs});
      if (number != kLone) finish(number, 1'000'000);
    }
  }

  void finish(int64_t number, int64_t duration_ns) {
    writer_.add(spool::Pass{.number = number,
                            .launch = 1,
                            .lane = lane_of(number),
                            .start_ns = number * kSecondNs,
                            .duration_ns = duration_ns});
  }

  spool::Id first_scope_kept() {
    writer_.flush();
    LastSeconds recent(std::filesystem::directory_iterator(folder_.path())->path(), false, 5 * kSecondNs);
    recent.finish(INT64_MAX);
    PartFilter kept(recent.filter(), PartFilter::Following());
    kept.end();
    while (const std::optional<spool::Record> record = kept.next()) {
      const auto* submitted = std::get_if<spool::Submitted>(&*record);
      if (submitted != nullptr && !submitted->places.empty()) return submitted->places[0].scope;
    }
    return 0;
  }

 private:
  static spool::Id lane_of(int64_t number) { return number == kLone ? 2 : 1; }

  TempDir folder_;
  spool::Writer writer_{{.folder = folder_.path()}};
};

TEST_F(LastFiveSeconds, KeepALaunchThatNeverFinishes) {
  launch(1, 30);
  EXPECT_EQ(first_scope_kept(), kLone);
}

TEST_F(LastFiveSeconds, KeepALongLaunchThatEndsInThem) {
  launch(1, 28);
  finish(kLone, 18 * kSecondNs + kSecondNs / 2);
  launch(29, 30);
  EXPECT_EQ(first_scope_kept(), kLone);
}

TEST_F(LastFiveSeconds, LeaveOutALongLaunchThatEndedBeforeThem) {
  launch(1, 20);
  finish(kLone, 10 * kSecondNs + kSecondNs / 2);
  launch(21, 30);
  EXPECT_EQ(first_scope_kept(), 25);
}

}  // namespace
}  // namespace wg::capture
