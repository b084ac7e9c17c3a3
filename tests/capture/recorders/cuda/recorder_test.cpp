// The parts of the CUDA recorder that need no driver.
#include <gmock/gmock.h>

#include "capture/recorders/cuda/allocations.h"
#include "capture/recorders/cuda/fat_binary.h"
#include "capture/recorders/cuda/signature.h"
#include "capture/recorders/cuda/values/non_finite.h"
#include "engine/base/file.h"
#include "tests/support/temp_dir.h"

namespace wg::cuda_recorder {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Allocations, EndWhereTheirMappedMemoryDoes) {
  const TempDir dir;
  spool::Writer spool{{.folder = dir.path()}};
  Allocations allocations{spool};
  allocations.add(0x80000, 0x10000, true);
  allocations.map(0x80000, 0x2000);
  allocations.map(0x82000, 0x2000);
  allocations.add(0x20000, 16);
  allocations.remove(0x20000);
  EXPECT_EQ(allocations.find(0x81000)->size, 0x3000);
  EXPECT_EQ(allocations.find(0x83000)->start, 0x80000);
  EXPECT_FALSE(allocations.find(0x85000));
  EXPECT_FALSE(allocations.find(0x20000));
}

TEST(NonFinite, ValuesAreThoseThatArithmeticMakes) {
  const auto offsets = [](const char* dtype, const auto& words) {
    const NonFiniteFinder finder = NonFiniteFinder::of(dtype).value();
    const auto bytes = std::as_bytes(std::span(words));
    std::vector<size_t> found;
    for (size_t at = finder.find(bytes); at < bytes.size(); at = finder.find(bytes, at + finder.width()))
      found.push_back(at / finder.width());
    return found;
  };
  EXPECT_THAT(
      offsets("f32", std::vector<uint32_t>{0x7f7fffff, 0x7fffffff, 0xffffffff, 0xffffff9c, 0xff800000, 0x7fc00000}),
      ElementsAre(1, 4, 5));
  EXPECT_THAT(offsets("f16", std::vector<uint16_t>{0x7bff, 0x7c00, 0x7fff, 0xffff, 0x7e00}), ElementsAre(1, 2, 4));
  EXPECT_THAT(offsets("bf16", std::vector<uint16_t>{0x7c00, 0x7f80, 0x7fff, 0xffff, 0x7fc0}), ElementsAre(1, 2, 4));
  EXPECT_THAT(offsets("f64", std::vector<uint64_t>{~uint64_t{0}, uint64_t{0xfff8} << 48}), ElementsAre(1));
  EXPECT_FALSE(NonFiniteFinder::of("i32"));
}

TEST(FatBinary, GivesItsPtxThoughItIsCompressed) {
  EXPECT_THAT(ptx_in_image(map_file(WG_COMPILED "/compressed.fatbin").span.data()),
              ElementsAre(HasSubstr(".entry scatter(")));
  EXPECT_THAT(ptx_in_image(map_file(WG_COMPILED "/sm_90.cubin").span.data()), testing::IsEmpty());
  EXPECT_THAT(ptx_in_image(".version 8.0"), ElementsAre(".version 8.0"));
}

TEST(Signature, AGenericKernelIsNamedAfterItsOperation) {
  const Signature signature = read_signature(
      "_ZN2at6native29vectorized_elementwise_kernelILi8ENS0_15CUDAFunctor_addIN3c108BFloat16EEESt5arrayIPcLm3EEEEviT0_"
      "T1_");
  EXPECT_EQ(signature.short_name, "vectorized_elementwise_kernel<CUDAFunctor_add>");
  EXPECT_EQ(signature.dtype, "bf16");
  ASSERT_EQ(signature.parameters.size(), 3);
  EXPECT_EQ(signature.parameters[0].dtype, "i32");
  EXPECT_EQ(read_signature("__nv_static_12__a_cu_fdf47990__Z4bumpPff").short_name, "bump");
  EXPECT_EQ(read_signature("_Zbroken").short_name, "_Zbroken");
}

}  // namespace
}  // namespace wg::cuda_recorder
