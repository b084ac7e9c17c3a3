// Runs a graph on every device present, and compares each tensor that reaches memory with the reference.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "engine/gpu/runner.h"
#include "engine/graph/builder.h"

namespace wg {

// Instantiated for each API; a test skips, with the reason, where that API has no device.
class OnDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;

  ValueId input(Tensor tensor);
  // Uniform in [-1, 1).
  ValueId random(const Shape& shape);
  ValueId random_integers(const Shape& shape, int64_t low, int64_t high, DType dtype = DType::I64);

  // Loads the graph with these outputs, under `target`.
  std::unique_ptr<Runner> load(const std::vector<ValueId>& outputs);
  // Returns the program that was run.
  Program expect_agreement(const std::vector<ValueId>& outputs, double tolerance = 2e-6);

  Graph graph;
  Builder b{graph};
  std::vector<Tensor> inputs;
  PlanOptions options;
  size_t loaded_variant = 0;  // of each group that has so many
  std::shared_ptr<Device> device;
  Target target;  // the device's, which a test may tighten
  std::mt19937 generator{1};
};

}  // namespace wg
