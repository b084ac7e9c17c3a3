// Rewrites, fusion and the memory plan, which need no device.
#include <gmock/gmock.h>

#include <random>

#include "engine/gpu/hazards.h"
#include "engine/graph/builder.h"
#include "engine/plan/memory.h"
#include "engine/plan/plan.h"

namespace wg {
namespace {

using enum ScalarOp;
using testing::ElementsAre;

class Planning : public testing::Test {
 protected:
  ValueId scalar(double value) { return b.scalar(DType::F32, value); }
  ValueId mean(ValueId id, int64_t axis) {
    return b.apply(Div,
                   {b.reduce(Reduce::Kind::Sum, id, {axis}, true), scalar(static_cast<double>(b.shape(id)[axis]))});
  }
  std::vector<std::string> kinds(ValueId output) {
    graph.outputs = {output};
    plan = make_plan(graph, options, {});
    std::vector<std::string> found;
    found.reserve(plan.groups.size());
    for (const Group& group : plan.groups) found.push_back(group.kind);
    return found;
  }
  const Value& result() const { return plan.graph[plan.graph.outputs[0]]; }

  Graph graph;
  Builder b{graph};
  ValueId x = b.input("x", DType::F32, {8, 8});
  PlanOptions options;
  Plan plan;
};

TEST_F(Planning, RecognisesLayerNorm) {
  const ValueId centred = b.apply(Sub, {x, mean(x, 1)});
  const ValueId deviation = b.apply(Sqrt, {b.apply(Add, {mean(b.apply(Pow, {centred, scalar(2)}), 1), scalar(0.25)})});
  EXPECT_THAT(kinds(b.apply(Div, {centred, deviation})), ElementsAre("layer_norm"));
  EXPECT_EQ(result().as<Normalize>()->epsilon, 0.25);
}

TEST_F(Planning, RecognisesRmsNormButNotOneAcrossTheWrongAxis) {
  const ValueId factor =
      b.apply(Reciprocal, {b.apply(Sqrt, {b.apply(Add, {scalar(1e-6), mean(b.apply(Mul, {x, x}), 1)})})});
  EXPECT_THAT(kinds(b.apply(Mul, {factor, x})), ElementsAre("rms_norm"));
  EXPECT_THAT(kinds(b.apply(Mul, {b.reshape(factor, {1, 8}), x})), ElementsAre("reduce", "elementwise"));
}

TEST_F(Planning, AnOperandIsNarrowedBeforeItIsStoredForAMatmul) {
  const ValueId pooled = b.cast(mean(b.input("images", DType::F32, {8, 8, 49}), 2), DType::F16);
  EXPECT_THAT(kinds(b.matmul(b.reshape(pooled, {8, 8}), b.input("w", DType::F16, {8, 8}))),
              ElementsAre("reduce", "matmul"));
  EXPECT_EQ(plan.stored.at(plan.groups[0].output).dtype, DType::F16);
}

TEST_F(Planning, RecognisesGeluButNotALookalike) {
  const auto gelu = [&](double divisor) {
    return b.apply(Mul,
                   {b.apply(Mul, {x, b.apply(Add, {b.apply(Erf, {b.apply(Div, {x, scalar(divisor)})}), scalar(1)})}),
                    scalar(0.5)});
  };
  kinds(gelu(std::sqrt(2.0)));
  EXPECT_TRUE(result().is(Gelu));
  kinds(gelu(1.415));
  EXPECT_TRUE(result().is(Mul));
}

TEST_F(Planning, FoldsConstantsDropsDeadValuesAndCopiesNoViews) {
  const ValueId weights = b.apply(Exp, {b.constant(tensor_from_reals(DType::F32, {8, 1}, std::vector<double>(8)))});
  b.apply(Sqrt, {x});
  EXPECT_THAT(kinds(b.apply(Relu, {b.matmul(b.slice(b.transpose(x, {1, 0}), 0, 2, 4), weights)})),
              ElementsAre("matmul"));
  EXPECT_EQ(plan.groups[0].flops, 2 * 4 * 8 + 4);
  EXPECT_EQ(plan.groups[0].bytes, 4 * (32 + 8 + 4));
}

TEST_F(Planning, NoFuseGivesANodeItsOwnGroup) {
  ValueId y = x;
  for (const char* name : {"a", "b", "c", "d"}) {
    b.set_nodes({static_cast<NodeId>(graph.nodes.size())});
    graph.nodes.push_back({.name = name});
    y = b.apply(Neg, {b.apply(Exp, {y})});
    graph.values[y].name = name;
  }
  EXPECT_EQ(kinds(y).size(), 1);
  options.no_fuse = {"b"};
  EXPECT_EQ(kinds(y).size(), 3);
  options.no_fuse = {"*"};
  EXPECT_EQ(kinds(y).size(), 4);
}

TEST(MemoryPlan, BlocksThatLiveTogetherNeverOverlap) {
  std::mt19937 generator(7);
  std::vector<Block> blocks;
  int64_t total = 0;
  for (int step = 0; step < 300; ++step) {
    blocks.push_back({static_cast<int64_t>(generator() % 9000 + 1), step, step + static_cast<int>(generator() % 12)});
    total += blocks.back().size;
  }
  const std::vector<int64_t> sizes = place_blocks(blocks, 30'000);
  for (const Block& one : blocks) {
    ASSERT_EQ(one.offset % 256, 0);
    ASSERT_LE(one.offset + one.size, sizes[one.buffer]);
    for (const Block& other : blocks) {
      if (&one == &other || one.buffer != other.buffer || one.last_step < other.first_step ||
          other.last_step < one.first_step)
        continue;
      ASSERT_TRUE(one.offset + one.size <= other.offset || other.offset + other.size <= one.offset);
    }
  }
  EXPECT_THAT(sizes, testing::Each(testing::Le(30'000)));
  EXPECT_LT(std::ssize(sizes) * 30'000, total / 8);
}

// Each dispatch leaves in the bytes that it writes a hash of those that it reads.
TEST(Hazards, RunningEachWaveBackwardsChangesNothing) {
  std::mt19937 generator(3);
  std::vector<Dispatch> dispatches(2000);
  for (Dispatch& dispatch : dispatches) {
    dispatch.writes = {false, false, true};
    for (size_t i = 0; i < dispatch.writes.size(); ++i)
      dispatch.bindings.push_back({static_cast<int>(generator() % 2), static_cast<int64_t>(generator() % 60),
                                   static_cast<int64_t>(generator() % 4 + 1)});
  }
  const auto trace = [&](bool may_overlap) {
    std::map<std::pair<int, int64_t>, size_t> memory;
    std::vector<size_t> hashes(dispatches.size());
    for (const std::span<const Dispatch> wave : waves_of(dispatches, may_overlap)) {
      for (auto dispatch = wave.rbegin(); dispatch != wave.rend(); ++dispatch) {
        const size_t number = &*dispatch - dispatches.data();
        size_t& hash = hashes[number] = number;
        for (const BufferRange& range : dispatch->bindings) {
          for (int64_t at = range.offset; at < range.offset + range.size; ++at) {
            size_t& byte = memory[{range.buffer, at}];
            &range == &dispatch->bindings.back() ? byte = hash : hash = hash * 31 + byte;
          }
        }
      }
    }
    return hashes;
  };
  EXPECT_EQ(trace(true), trace(false));
  EXPECT_LT(waves_of(dispatches, true).size(), dispatches.size() / 2);
}

TEST(Hazards, ReadersOfOneTensorAndWritersOfNeighboursShareAWave) {
  const auto copy = [](int64_t from, int64_t to) {
    return Dispatch{.bindings = {{0, from, 256}, {0, to, 256}}, .writes = {false, true}};
  };
  const std::vector<Dispatch> dispatches{copy(0, 256), copy(0, 512), copy(0, 768), copy(512, 1024), {}, copy(0, 256)};
  EXPECT_THAT(waves_of(dispatches, true),
              ElementsAre(testing::SizeIs(3), testing::SizeIs(1), testing::SizeIs(1), testing::SizeIs(1)));
}

}  // namespace
}  // namespace wg
