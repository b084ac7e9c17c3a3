// The CUDA recorder's handling of made-up launches and records, followed through to the capture.
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "capture/recorders/cuda/ledger.h"
#include "capture/recorders/cuda/pointers.h"
#include "capture/sources/program/changes.h"
#include "capture/sources/program/merger.h"
#include "capture/store/reader.h"
#include "tests/support/temp_dir.h"

namespace wg::cuda_recorder {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kScale = "_Z5scalePK6__halfPfi";  // scale(__half const*, float*, int)

class CudaRecorder : public testing::Test {
 protected:
  void ran(uint32_t correlation, const char* name, uint64_t start_ns, uint64_t end_ns, uint32_t stream = 7) {
    CUpti_ActivityKernel9 record{};
    record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    record.correlationId = correlation;
    record.name = name;
    record.start = start_ns;
    record.end = end_ns;
    record.streamId = stream;
    record.gridX = 5;
    record.blockX = 128;
    record.gridY = record.gridZ = record.blockY = record.blockZ = 1;
    record.registersPerThread = 40;
    ledger.take(reinterpret_cast<const CUpti_Activity&>(record));
  }

  // A pass that writes these bytes over zeros, in a slot of a guessed type.
  void wrote(const std::string& guess, const Tensor& tensor) {
    const int64_t size = std::ssize(tensor.bytes.span);
    const spool::Id launch =
        ledger.add_launch({0, ledger.kernel("copy", {}), {}, "", {{"argument 0", "", "inout", 0, 0, size}}});
    const int64_t number = ledger.expect(0, 0, 1, "copy");
    ledger.forget(0);
    spool.add(spool::Values{
        number,
        launch,
        {{0, guess, true, {}, spool.keep(std::vector<std::byte>(size), 0), spool.keep(tensor.bytes.span, 0)}}});
    spool.add(spool::Pass{number, launch, ledger.stream_lane(0, 7)});
  }

  const capture::Reader& merged() {
    ledger.finish();
    spool.flush();
    capture::Writer writer(dir / "a.wgcap");
    const capture::ValueOptions options;
    capture::Recording recording(writer, options, 0);
    capture::Merger merger(recording, std::filesystem::directory_iterator(spools.path())->path(), 0);
    while (merger.advance()) continue;
    merger.finish();
    writer.finish();
    return reader.emplace(dir / "a.wgcap");
  }

  static std::string name_of_pass(const capture::Reader& capture, capture::Id pass) {
    return capture.launch(capture.pass(pass).launch).name;
  }

  TempDir dir;
  TempDir spools;
  spool::Writer spool{{.folder = spools.path()}};
  Ledger ledger{spool};
  std::optional<capture::Reader> reader;
};

TEST_F(CudaRecorder, RecordsOutOfOrderBecomePassesInLaunchOrderUnderTheirRanges) {
  const spool::Id inner = ledger.add_scope(ledger.add_scope(0, "step"), "attention");
  ledger.expect(11, inner, 1, kScale);
  ledger.expect(12, 0, 1, "triton_add");
  ran(12, "triton_add", 900, 950, 9);
  ran(11, kScale, 100, 400);
  const capture::Reader& capture = merged();
  EXPECT_EQ(name_of_pass(capture, 1), "scale");
  EXPECT_EQ(capture.pass(1).duration_ns, 300);
  EXPECT_EQ(capture.pass(1).correlation, 11);
  const capture::Launch& launch = capture.launch(capture.pass(1).launch);
  EXPECT_EQ(capture.group(launch.group).name, "attention");
  EXPECT_EQ(capture.kernel(launch.kernel).name, "scale(__half const*, float*, int)");
  EXPECT_EQ(capture.kernel(launch.kernel).workgroup.x, 128);
  EXPECT_EQ(launch.grid.x, 5);
  EXPECT_EQ(capture.queues().at(capture.pass(2).queue).name, "stream 9");
  int labels = 0;
  capture.for_each_label(1, [&](const auto& /*label*/) { ++labels; });
  EXPECT_EQ(labels, 2);
  EXPECT_THAT(capture.losses(), testing::IsEmpty());
}

TEST_F(CudaRecorder, AGraphsKernelsShareOneCorrelationAndMayOutnumberItsNodes) {
  ledger.expect(5, 0, 2, nullptr);
  ledger.expect(6, 0, 1, "after");
  for (const char* name : {"a", "b", "c"}) ran(5, name, 10, 20);
  ran(6, "after", 30, 40);
  const capture::Reader& capture = merged();
  EXPECT_THAT((std::vector{name_of_pass(capture, 1), name_of_pass(capture, 2), name_of_pass(capture, 3),
                           name_of_pass(capture, 4)}),
              ElementsAre("a", "b", "after", "c"));
}

TEST_F(CudaRecorder, KernelsWithNoTimeOrNoRecordAreNamedInTheLosses) {
  ledger.expect(1, 0, 1, "hung");
  ledger.expect(2, 0, 1, "stolen");
  ledger.expect(3, 0, 1, "refused");
  ledger.forget(3);
  ran(1, "hung", 0, 0);
  const capture::Reader& capture = merged();
  EXPECT_TRUE(capture.pass(1).disturbed);
  ASSERT_EQ(capture.losses().size(), 2);
  EXPECT_THAT(capture.losses()[0].detail, HasSubstr("hung"));
  EXPECT_THAT(capture.losses()[1].detail, HasSubstr("stolen"));
  EXPECT_EQ(capture.losses()[1].count, 1);
}

TEST_F(CudaRecorder, TheRecordersOwnCopiesAreLeftOut) {
  ledger.hide_stream(3);
  for (const uint32_t stream : {3, 7}) {
    CUpti_ActivityMemcpy5 copy{.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                               .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                               .bytes = 64,
                               .start = 1,
                               .end = 9,
                               .streamId = stream};
    ledger.take(reinterpret_cast<const CUpti_Activity&>(copy));
  }
  std::vector<std::string> seen;
  merged().for_each_event(
      1, [&](const capture::Event& event) { seen.push_back(event.name + " " + std::to_string(event.bytes)); });
  EXPECT_THAT(seen, ElementsAre("host to device 64"));
}

TEST_F(CudaRecorder, PointersAreFoundInStructsAndEndAtTheNextOneOrAtUnmappedMemory) {
  Allocations allocations(spool);
  allocations.add(0x10000, 0x1000);
  allocations.add(0x80000, 0x10000, true);
  allocations.map(0x80000, 0x2000);
  allocations.map(0x82000, 0x2000);
  allocations.add(0x20000, 16);
  allocations.remove(0x20000);
  const std::array<uint64_t, 6> words{0x10400, 0x10000, 0x81000, 0x85000, 0x20000, 0x10000};
  const auto found = find_pointers(read_signature(kScale), {{0, 8}, {8, 8}, {16, 32}},
                                   std::string(as_text(std::as_bytes(std::span(words)))), allocations);
  std::vector<std::tuple<std::string, int64_t, int64_t, std::string>> seen;
  seen.reserve(found.size());
  for (const Pointer& pointer : found)
    seen.emplace_back(describe(pointer.binding.location), pointer.binding.offset, pointer.binding.size, pointer.dtype);
  EXPECT_THAT(seen,
              ElementsAre(std::tuple("argument 0", 0x400, 0xc00, "f16"), std::tuple("argument 1", 0, 0x400, "f32"),
                          std::tuple("argument 2 +0", 0x1000, 0x3000, "f16")));
}

TEST_F(CudaRecorder, AWrongGuessOfTypeRaisesNoAlarmAndARightOneDoes) {
  std::vector<double> values(100'000);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<double>(i));
  wrote("bf16", tensor_from_reals(DType::F32, {100'000}, values));
  wrote("f16", tensor_from_reals(DType::F32, {100'000}, values));
  wrote("f32", tensor_from_integers(DType::I64, {3}, {-1, -2, 5}));
  wrote("f32", tensor_from_reals(DType::BF16, {4}, {-INFINITY, -INFINITY, 1, -INFINITY}));
  values[70'001] = NAN;
  wrote("bf16", tensor_from_reals(DType::BF16, {100'000}, values));
  const std::vector<capture::Fault> faults = merged().faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].pass, 5);
  EXPECT_EQ(faults[0].element, 70'001);
}

TEST_F(CudaRecorder, AKernelGetsItsModulesCubinAndPtxHoweverNvccPacksThem) {
  write_file(dir / "k.cu", as_bytes("extern \"C\" __global__ void fill(float* x) { x[threadIdx.x] = 1; }"));
  const std::string command = "cd '" + dir.path() + "' && nvcc -cubin k.cu && nvcc -fatbin -Xfatbin -compress-all k.cu";
  if (std::system("nvcc --version >/dev/null 2>&1") != 0) GTEST_SKIP() << "needs nvcc on the PATH";
  ASSERT_EQ(std::system(command.c_str()), 0);
  const SharedBytes cubin = map_file(dir / "k.cubin");
  ledger.modules.add_cubin(as_text(cubin.span));
  ledger.modules.add_image(map_file(dir / "k.fatbin").span.data());
  ran(1, "fill", 1, 2);
  const std::vector<capture::Code> code = merged().code(1);
  ASSERT_EQ(code.size(), 2);
  EXPECT_THAT(code[0].content, HasSubstr(".entry fill("));
  EXPECT_EQ(code[1].content, as_text(cubin.span));
}

TEST(Changes, ANanThatStaysAmongChangedElementsMayHaveBeenRewritten) {
  const std::vector<float> before{NAN, 1, NAN, NAN, 1, 7, NAN, 1, NAN};
  const std::vector<float> after{NAN, 2, NAN, NAN, 2, 7, NAN, 2, NAN};
  capture::Changes changes(DType::F32);
  changes.compare(40, std::as_bytes(std::span(before)), std::as_bytes(std::span(after)), true);
  EXPECT_EQ(changes.nans.count, 0);
  EXPECT_EQ(changes.rewritten.count, 2);
  EXPECT_EQ(changes.rewritten.first_elements, std::vector<int64_t>{12});
}

TEST(Signature, AGenericKernelIsNamedAfterItsOperation) {
  const Signature signature = read_signature(
      "_ZN2at6native29vectorized_elementwise_kernelILi8ENS0_15CUDAFunctor_addIN3c108BFloat16EEESt5arrayIPcLm3EEEEviT0_"
      "T1_");
  EXPECT_EQ(signature.short_name, "vectorized_elementwise_kernel<CUDAFunctor_add>");
  EXPECT_EQ(signature.dtype, "bf16");
  ASSERT_EQ(signature.parameters.size(), 3);
  EXPECT_EQ(signature.parameters[0].dtype, "i32");
  EXPECT_EQ(read_signature("_Zbroken").short_name, "_Zbroken");
}

}  // namespace
}  // namespace wg::cuda_recorder
