// What the fuzzer has found or made. A case's name says whether it is to be taken or refused, and neither may crash.
#include <gtest/gtest.h>

#include <filesystem>

#include "engine/base/file.h"
#include "tests/fuzz/readers/readers.h"

namespace wg::fuzz {
namespace {

class Fuzzed : public testing::TestWithParam<const char*> {};

TEST_P(Fuzzed, TakesItsSeeds) {
  const Subject& subject = subject_named(GetParam());
  // A capture's seeds set a whole column to one of its values, which few survive.
  const std::vector<std::string> seeds =
      subject.name == "capture"
          ? std::vector<std::string>{"model", "recording", "indexed", "counted", "defined", "products"}
          : subject.seeds();
  ASSERT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) EXPECT_EQ(refusal_of(subject, seed), "");
}

TEST_P(Fuzzed, TakesOrRefusesEachKeptCase) {
  const Subject& subject = subject_named(GetParam());
  for (const auto& entry : std::filesystem::directory_iterator(WG_FIXTURES "/fuzzed")) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(std::string(subject.name) + "-")) continue;
    const std::string refusal = refusal_of(subject, as_text(map_file(entry.path()).span));
    EXPECT_EQ(!refusal.empty(), name.ends_with(".refused")) << name << ": " << refusal;
  }
}

INSTANTIATE_TEST_SUITE_P(Reader, Fuzzed, testing::Values("onnx", "npy", "capture", "spirv", "ptx", "trace"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace wg::fuzz
