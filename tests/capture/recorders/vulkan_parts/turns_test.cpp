// One command buffer on several queues, which lavapipe does not have, on a made-up driver.
#include <gmock/gmock.h>

#include <bit>

#include "capture/recorders/vulkan/queue.h"

namespace wg::layer {
namespace {

uint64_t reached = 0;  // by the program's timelines

Driver make_driver() {
  Driver driver;
  driver.vk.CreateSemaphore = [](VkDevice, auto*, auto*, VkSemaphore* made) {
    *made = std::bit_cast<VkSemaphore>(uint64_t{100});
    return VK_SUCCESS;
  };
  driver.vk.DestroySemaphore = [](VkDevice, auto, auto*) {};
  driver.vk.GetSemaphoreCounterValue = [](VkDevice, VkSemaphore, uint64_t* value) {
    *value = reached;
    return VK_SUCCESS;
  };
  return driver;
}

class TakingTurns : public testing::Test {
 protected:
  TakingTurns() {
    reached = 0;
    for (const Queue* queue : {&a, &b, &c}) turns.add_queue(*queue);
    for (VkSemaphore timeline : {gate, other_gate}) turns.add_timeline(timeline);
  }

  Turns::Taken submit(const Queue& queue, const TimelineValues& waits = {}, const TimelineValues& signals = {}) {
    for (const auto& [semaphore, value] : waits) turns.add_wait(queue, semaphore, value);
    Turns::Taken taken = turns.take(last, queue, signals);
    turns.add_signals(queue, signals);
    taken.own->is_submitted = true;
    return taken;
  }

  const Driver driver = make_driver();
  Turns turns{driver};
  Queue a, b, c;
  LastTurn last;
  VkSemaphore gate = std::bit_cast<VkSemaphore>(uint64_t{1});
  VkSemaphore other_gate = std::bit_cast<VkSemaphore>(uint64_t{2});
};

TEST_F(TakingTurns, ARunWaitsForThePendingOneOnAnotherQueue) {
  const Turns::Taken first = submit(a);
  const Turns::Taken again = submit(a);
  const Turns::Taken elsewhere = submit(b);
  EXPECT_EQ(again.awaited, nullptr);
  EXPECT_EQ(elsewhere.awaited, again.own);
  EXPECT_FALSE(*first.has_overlap);
}

TEST_F(TakingTurns, AFinishedRunIsNotWaitedFor) {
  submit(a);
  EXPECT_EQ(submit(b).awaited, nullptr);
}

TEST_F(TakingTurns, RunsBehindOneGateAreKeptApart) {
  const Turns::Taken first = submit(a, {{gate, 1}});
  EXPECT_EQ(submit(b, {{gate, 1}}).awaited, first.own);
  EXPECT_FALSE(*first.has_overlap);
}

TEST_F(TakingTurns, AGateThatIsOpenOrWillBeHoldsNothingUp) {
  reached = 1;
  turns.add_signals(c, {{other_gate, 5}});
  const Turns::Taken first = submit(a, {{gate, 1}, {other_gate, 5}});
  EXPECT_EQ(submit(b).awaited, first.own);
}

TEST_F(TakingTurns, TheProgramsOwnOrderIsKept) {
  const Turns::Taken later = submit(a, {{gate, 1}});
  const Turns::Taken sooner = submit(b, {}, {{gate, 1}});
  EXPECT_EQ(sooner.awaited, nullptr);
  EXPECT_FALSE(*sooner.has_overlap);
  EXPECT_EQ(submit(c).awaited, later.own);
}

// The host may open the gate only when it has seen the second run end.
TEST_F(TakingTurns, WhereWaitingCouldDeadlockBothRunsAreMarked) {
  turns.add_wait(c, other_gate, 1);
  turns.add_signals(c, {{gate, 1}});
  const Turns::Taken held_back = submit(a, {{gate, 1}});
  const Turns::Taken free = submit(b);
  EXPECT_EQ(free.awaited, nullptr);
  EXPECT_TRUE(*held_back.has_overlap);
  EXPECT_TRUE(*free.has_overlap);
}

}  // namespace
}  // namespace wg::layer
