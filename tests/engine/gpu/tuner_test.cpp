// The tuner, on real kernels with planted faults and on a device that can be lost.
#include "engine/gpu/tuner.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <thread>

#include "engine/base/error.h"
#include "engine/gpu/verdict.h"
#include "engine/reference/reference.h"
#include "tests/engine/gpu/harness.h"
#include "tests/support/temp_dir.h"

namespace wg {
namespace {

using namespace std::chrono_literals;
using enum Candidate::Outcome;
using Mode = TuneOptions::Mode;
using testing::ElementsAre;
using testing::HasSubstr;

// A real device under any name, which is lost for good once a kernel marked "fatal" is recorded.
class Fragile : public Device {
 public:
  Fragile(std::shared_ptr<Device> real, DeviceInfo info) : real_(std::move(real)), info_(std::move(info)) {}
  const DeviceInfo& info() const override { return info_; }
  const Target& target() const override { return real_->target(); }
  int allocate(int64_t size) override { return real_->allocate(size); }
  std::unique_ptr<Sequence> record_foreign(const ForeignLaunch& /*launch*/) override { return {}; }

  CompiledKernel compile(const KernelSource& source) override {
    CompiledKernel kernel = real_->compile(source);
    if (source.text.ends_with("// fatal")) fatal_ = kernel.handle;
    return kernel;
  }

  std::unique_ptr<Sequence> record(std::span<const Dispatch> dispatches, bool time_each) override {
    is_lost_ |= dispatches[0].kernel == fatal_;
    if (is_lost_) throw system_failure("the device was lost");
    return real_->record(dispatches, time_each);
  }

 private:
  void* staging() override { return staged_.get(); }
  void copy_to_device(const BufferRange& range) override {
    real_->write(range.buffer, range.offset, ByteSpan(staged_.get(), range.size));
  }
  void copy_to_host(const BufferRange& range) override {
    real_->read(range, [&](ByteSpan bytes) { std::ranges::copy(bytes, staged_.get()); });
  }

  std::shared_ptr<Device> real_;
  DeviceInfo info_;
  std::unique_ptr<std::byte[]> staged_{new std::byte[kStagingBytes]};
  int fatal_ = -1;
  bool is_lost_ = false;
};

class Tuned : public OnDevice {
 protected:
  // The driver starts first, so that its own cache stays where it was.
  void SetUp() override {
    OnDevice::SetUp();
    setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
  }
  ~Tuned() override { old_cache.empty() ? unsetenv("XDG_CACHE_HOME") : setenv("XDG_CACHE_HOME", old_cache.c_str(), 1); }

  void add_matmul(int64_t rows = 32) {
    const ValueId product = b.matmul(random({rows, 32}), random({32, 32}));
    graph.outputs = {b.apply(ScalarOp::Mul, {product, b.scalar(DType::F32, 3)})};
  }

  // Each variant is the real best guess, with the fault that it is named for.
  static GroupSource planted(const std::string& fault, const Plan& plan, const Group& group, const Target& target) {
    GroupSource source = generate(plan, group, target);
    PassSource& pass = source.passes[0];
    const auto replace = [&](const std::string& from, const std::string& to) {
      const size_t at = pass.kernel.text.rfind(from);
      if (at == std::string::npos) throw std::logic_error("no '" + from + "' in\n" + pass.kernel.text);
      pass.kernel.text.replace(at, from.size(), to);
    };
    if (fault == "wrong") replace("3.0", "3.5");
    if (fault == "unwritten") replace("workgroup < WORKGROUPS", "workgroup + 1u < WORKGROUPS");
    if (fault == "broken") replace("workgroup < WORKGROUPS", "no_such_name");
    if (fault == "fatal") pass.kernel.text += "// fatal";
    if (fault == "late") std::this_thread::sleep_for(300ms);
    return source;
  }

  Program tuned(const std::vector<std::string>& faults, const TuneOptions& tuning = {Mode::On, 60s},
                const std::optional<DeviceInfo>& info = {}) {
    Program program = make_program(graph, inputs, options, target);
    const VariantSource source{[&](const Plan&, const Group& group, const Target&) {
                                 return group.anchor == kNoValue ? std::vector<std::string>() : faults;
                               },
                               [&](const Plan& plan, const Group& group, const Target& asked, size_t variant) {
                                 const bool is_baseline = asked.matrix_units != target.matrix_units;
                                 return planted(is_baseline ? "" : faults[variant], plan, group, asked);
                               }};
    for (ProgramPass& pass : program.passes) {
      const Group& group = program.plan.groups[pass.group];
      if (group.anchor != kNoValue) pass.source = planted(faults[0], program.plan, group, target).passes[0].kernel;
    }
    const auto open = [&] {
      ++benches;
      return std::make_unique<Fragile>(device, device->info());
    };
    tune(program, Fragile(device, info.value_or(device->info())), open, tuning, no_progress, source);
    return program;
  }

  static const Tuning& last(const Program& program) { return program.tunings.at(program.passes.back().group); }
  static std::vector<Candidate::Outcome> outcomes(const Tuning& tuning) {
    std::vector<Candidate::Outcome> all(tuning.candidates.size());
    std::ranges::transform(tuning.candidates, all.begin(), &Candidate::outcome);
    return all;
  }

  double error_of(Program program) {
    TensorMap known;
    for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
    const auto runner = make_gpu_runner(std::move(program), device);
    runner->run(false);
    return relative_l2_error(runner->outputs()[0], evaluate(graph, known, graph.outputs)[0]);
  }

  std::string old_cache = std::getenv("XDG_CACHE_HOME") == nullptr ? "" : std::getenv("XDG_CACHE_HOME");
  TempDir cache;
  int benches = 0;
};

INSTANTIATE_TEST_SUITE_P(Gpu, Tuned, testing::Values("vulkan", "cuda"), [](const auto& api) { return api.param; });

TEST_P(Tuned, VariantsThatDoNotWorkLose) {
  add_matmul();
  const Program program = tuned({"broken", "unwritten", "wrong", "sound", "sound too"});
  const Tuning& tuning = last(program);
  EXPECT_THAT(outcomes(tuning), ElementsAre(Failed, Wrong, Wrong, Timed, Timed));
  EXPECT_THAT(tuning.candidates[0].reason, HasSubstr("no_such_name"));
  EXPECT_THAT(tuning.candidates[1].reason, HasSubstr("elements unwritten"));
  // 3.5 is a sixth more than 3.
  EXPECT_THAT(tuning.candidates[2].reason, HasSubstr("by 1.7e-01"));
  EXPECT_GT(tuning.candidates[3].duration_ns, 0);
  EXPECT_LE(error_of(program), 2e-6);
}

TEST_P(Tuned, ThePortableKernelOverrulesAMajorityOnMatrixUnits) {
  if (target.matrix_units == MatrixUnits::None) GTEST_SKIP() << "needs matrix units";
  const ValueId ones = input(tensor_from_reals(DType::F16, {64, 64}, std::vector<double>(4096, 1)));
  const ValueId product = b.matmul(ones, ones);
  graph.outputs = {b.apply(ScalarOp::Mul, {product, b.scalar(DType::F16, 3)})};
  const Program program = tuned({"wrong", "wrong", "sound"});
  EXPECT_THAT(outcomes(last(program)), ElementsAre(Wrong, Wrong, Timed));
  EXPECT_THAT(last(program).candidates[0].reason, HasSubstr("the portable kernel"));
  EXPECT_LE(error_of(program), 2e-3);
}

TEST_P(Tuned, TheOthersStartAgainAfterOneLosesTheDevice) {
  add_matmul();
  const Tuning tuning = last(tuned({"sound", "fatal", "sound too"}));
  EXPECT_THAT(outcomes(tuning), ElementsAre(Timed, Failed, Timed));
  EXPECT_EQ(tuning.candidates[1].reason, "the device was lost");
  EXPECT_EQ(benches, 2);
}

TEST_P(Tuned, SaysWhyWhenNoVariantRunsAndDoesNotRememberIt) {
  add_matmul();
  for (const int attempt : {1, 2}) {
    EXPECT_THAT([&] { tuned({"broken", "broken"}); }, testing::ThrowsMessage<Error>(HasSubstr("no_such_name")));
    EXPECT_EQ(benches, attempt);
  }
}

TEST_P(Tuned, TheCacheIsKeyedByDeviceDriverAndShape) {
  add_matmul();
  const std::vector<std::string> faults{"broken", "sound"};
  const Tuning first = last(tuned(faults));
  const Tuning second = last(tuned(faults));
  EXPECT_EQ(benches, 1);
  EXPECT_TRUE(!first.is_cached && second.is_cached);
  EXPECT_EQ(second.winner, 1);
  EXPECT_EQ(second.candidates[0].reason, first.candidates[0].reason);
  EXPECT_EQ(second.candidates[1].duration_ns, first.candidates[1].duration_ns);

  EXPECT_FALSE(last(tuned(faults, {Mode::Again, 60s})).is_cached);
  for (std::string DeviceInfo::*part : {&DeviceInfo::name, &DeviceInfo::driver}) {
    DeviceInfo other = device->info();
    other.*part += " 2";
    EXPECT_FALSE(last(tuned(faults, {Mode::On, 60s}, other)).is_cached);
  }
  EXPECT_TRUE(last(tuned(faults)).is_cached);
  add_matmul(48);
  EXPECT_FALSE(last(tuned(faults)).is_cached);
}

TEST_P(Tuned, TheBudgetHoldsAndOnlyALargerOneGoesOn) {
  add_matmul();
  // A thread that takes one of these is past the time for compiling when it ends, so the last are never begun.
  std::vector<std::string> faults(2 * std::thread::hardware_concurrency() + 2, "late");
  faults[0] = "sound";
  const Program hurried = tuned(faults, {Mode::On, 300ms});
  EXPECT_GE(std::ranges::count(outcomes(last(hurried)), Untried), std::thread::hardware_concurrency() + 1);
  EXPECT_LE(error_of(hurried), 2e-6);

  const std::vector<std::string> pair{"sound", "sound too"};
  EXPECT_THAT(outcomes(last(tuned(pair, {Mode::On, 0ms}))), ElementsAre(Untried, Untried));
  EXPECT_TRUE(last(tuned(pair, {Mode::On, 0ms})).is_cached);
  EXPECT_THAT(outcomes(last(tuned(pair))), ElementsAre(Timed, Timed));
}

TEST_P(Tuned, OffGivesTheBestGuessWhateverTheCacheHolds) {
  add_matmul();
  const std::vector<std::string> faults{"unwritten", "sound"};
  const std::string guess = tuned(faults, {Mode::Off}).passes[0].source.text;
  EXPECT_NE(tuned(faults).passes[0].source.text, guess);
  const Program off = tuned(faults, {Mode::Off});
  EXPECT_EQ(off.passes[0].source.text, guess);
  EXPECT_TRUE(off.tunings.empty());
  EXPECT_EQ(benches, 1);
}

TEST(Verdict, TheFastestWinsUnlessItsLeadIsNoise) {
  EXPECT_EQ(winner_of({{"a", Timed, 100, 1}, {"b", Timed, 80, 1}, {"c", Timed, 90, 1}, {"d", Wrong, 10, 1}}), 1);
  EXPECT_EQ(winner_of({{"a", Timed, 100, 6}, {"b", Timed, 90, 6}}), 0);
  EXPECT_EQ(winner_of({{"a", Timed, 100, 0}, {"b", Timed, 99.5, 0}}), 0);
  EXPECT_EQ(winner_of({{"a", Failed}, {"b", Wrong, 100, 0}, {"c", Wrong, 50, 0}}), 1);
}

}  // namespace
}  // namespace wg
