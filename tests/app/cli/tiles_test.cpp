#include "tests/app/cli/program.h"
#include "tests/support/made_up_matmuls.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

using TilesCommand = ProgramTest;

TEST_F(TilesCommand, PlansAShape) {
  EXPECT_THAT(run("tiles --shape 32x48 --layout column"),
              AllOf(HasSubstr("not run on hardware"), HasSubstr("2 calls, 3.00 KiB, 83 modelled MTE2 cycles"),
                    ContainsRegex("row 16 \\| +1 +3 +5\n"), ContainsRegex("slot 0 \\| +0 +2 +4 +1 +3 +5 +\\."),
                    HasSubstr("load_gm_to_ca(dst + 768, src, 1, 3, 2, 0);")));
  const nlohmann::json huge = json("tiles --shape 1000x65536x65535 --type float --first 5");
  EXPECT_EQ(huge["block_count"], 1000 * 512 * 512);
  EXPECT_EQ(huge["operand"]["padding_bytes"], 1000 * 65536 * 4);
  ASSERT_EQ(huge["blocks"].size(), 2);
  EXPECT_EQ(huge["blocks"][0]["first_column"], 5 * 128);
}

TEST_F(TilesCommand, ChecksTypedCalls) {
  EXPECT_THAT(run("tiles --call 'load_gm_to_ca(dst, src, 6, 4, 2, 2, 0, dec)'"),
              AllOf(ContainsRegex("slot 0 \\| +6 +\\. +\\. +4 +\\. +\\. +2 +\\. +\\. +0 "), HasSubstr("No errors")));
  write_file(dir / "a.cce", as_bytes("load_gm_to_ca(a, b, 0, 2, 1, 0);\n\nload_gm_to_ca(a, b, 6, 1, 1, 0);\n"));
  run("tiles --calls a.cce --shape 32x48", 1);
  EXPECT_THAT(contents("out"), AllOf(HasSubstr("!?6"), HasSubstr("line 3: overwritten"), HasSubstr("2 errors")));
  run("tiles --calls a.cce --json", 1);
  const nlohmann::json errors = nlohmann::json::parse(contents("out"))["errors"];
  ASSERT_EQ(errors.size(), 1);
  EXPECT_EQ(errors[0]["line"], 3);
  EXPECT_EQ(errors[0]["kind"], "overwritten");
}

TEST_F(TilesCommand, RefusesBadInput) {
  EXPECT_THAT(run("tiles", 2), HasSubstr("--shape"));
  EXPECT_THAT(run("tiles --shape 32x48 --type f64", 2), HasSubstr("uint32"));
  EXPECT_THAT(run("tiles --shape 32x48 --first 1", 2), HasSubstr("no block 1"));
  EXPECT_THAT(run("tiles --calls absent.cce", 2), HasSubstr("absent.cce"));
  write_counted_capture(dir / "a.wgcap");
  EXPECT_THAT(run("tiles a.wgcap --pass 2", 2), HasSubstr("does not say what"));
}

TEST_F(TilesCommand, FindsTheLeftOperandsOfCapturedGroups) {
  write_matmuls_capture(dir / "a.wgcap");
  const nlohmann::json attention = json("tiles a.wgcap --pass 1 --product 1");
  EXPECT_EQ(attention["products"][0]["shape"], nlohmann::json({2, 3, 20, 8}));
  EXPECT_EQ(attention["operand"]["batch"], 6);
  EXPECT_EQ(attention["operand"]["columns"], 40);
  EXPECT_EQ(attention["operand"]["type"], "half");
  EXPECT_EQ(attention["bytes"], 6 * 32 * 48 * 2);
  // Two images of 7x7 output pixels; each of two groups has 3 channels of 3x3 taps.
  EXPECT_THAT(run("tiles a.wgcap --pass 2"), AllOf(HasSubstr("2 matrices of 98x27 half"), HasSubstr("im2col")));
  EXPECT_THAT(run("tiles a.wgcap --pass 3", 2), HasSubstr("no matmul"));
  EXPECT_THAT(run("tiles a.wgcap --pass 1 --product 2", 2), HasSubstr("2 matmuls"));
  // The reference stores every float as f64, which leaves the model's own type.
  write_matmuls_capture(dir / "b.wgcap", DType::F64);
  EXPECT_EQ(json("tiles b.wgcap --pass 1 --product 1")["operand"]["type"], "float");
}

}  // namespace
}  // namespace wg
