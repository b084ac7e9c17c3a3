#include "capture/recorders/vulkan/clock.h"

#include <algorithm>

namespace wg::layer {
namespace {

// The two clocks part by some tens of microseconds a second.
constexpr int64_t kCalibrationLifeNs = 50'000'000;
constexpr uint64_t kGoodDeviationNs = 20'000;
constexpr int kCalibrationTries = 3;

}  // namespace

bool Clock::calibrate() {
  const VkCalibratedTimestampInfoEXT domains[] = {
      {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT, nullptr, VK_TIME_DOMAIN_DEVICE_EXT},
      {VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT, nullptr, VK_TIME_DOMAIN_CLOCK_MONOTONIC_EXT}};
  uint64_t best_ns = UINT64_MAX;
  // The thread can be put aside between the two readings.
  for (int attempt = 0; attempt < kCalibrationTries && best_ns > kGoodDeviationNs; ++attempt) {
    uint64_t times[2];
    uint64_t deviation_ns = 0;
    if (driver_.vk.GetCalibratedTimestampsEXT(driver_.handle, 2, domains, times, &deviation_ns) != VK_SUCCESS) break;
    if (deviation_ns >= best_ns) continue;
    best_ns = deviation_ns;
    anchor_ticks_ = times[0];
    anchor_ns_ = static_cast<int64_t>(times[1]);
  }
  return best_ns != UINT64_MAX;
}

void Clock::prepare(uint64_t first, uint64_t last, uint32_t valid_bits, int64_t submit_ns) {
  const int64_t now_ns = spool::now_ns();
  if (driver_.has_host_clock && (!is_calibrated_ || now_ns - anchor_ns_ > kCalibrationLifeNs)) {
    is_calibrated_ = calibrate();
  }
  if (is_calibrated_) return;
  // All that is known is that the work began after its submit and has ended. The clocks are moved only to keep that so.
  const int64_t length_ns = to_ns(last, valid_bits) - to_ns(first, valid_bits);
  const int64_t expected_ns = anchor_ns_ == 0 ? submit_ns : to_ns(first, valid_bits);
  anchor_ns_ = std::max(submit_ns, std::min(expected_ns, now_ns - length_ns));
  anchor_ticks_ = first;
}

int64_t Clock::to_ns(uint64_t ticks, uint32_t valid_bits) const {
  const uint32_t unused_bits = 64 - std::clamp(valid_bits, 1U, 64U);
  const int64_t since = static_cast<int64_t>((ticks - anchor_ticks_) << unused_bits) >> unused_bits;
  constexpr double kFarNs = 1e18;
  const double since_ns = static_cast<double>(since) * driver_.properties.limits.timestampPeriod;
  return anchor_ns_ + static_cast<int64_t>(std::clamp(since_ns, -kFarNs, kFarNs));
}

}  // namespace wg::layer
