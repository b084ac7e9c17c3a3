#include "capture/recorders/cuda/sampler.h"

#include <cupti_pcsampling.h>

#include <array>
#include <stdexcept>
#include <utility>

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using nvidia::check;

constexpr const char* kStartingToSample = "starting to sample";
constexpr const char* kFetching = "fetching samples";
// Each multiprocessor samples one warp in every 2^13 cycles.
constexpr uint32_t kPeriodExponent = 13;
constexpr size_t kInstructionsPerBuffer = 4096;

// CUPTI's name for it, without the prefix. Empty for its sums, and for the counts that repeat a part of another.
std::string reason_in(std::string_view metric) {
  constexpr std::string_view kPrefix = "smsp__pcsamp_warps_issue_stalled_";
  const bool is_reason = metric.starts_with(kPrefix) && !metric.ends_with("_not_issued");
  return is_reason ? std::string(metric.substr(kPrefix.size())) : "";
}

std::map<uint32_t, std::string> read_reasons(CUcontext context) {
  size_t count = 0;
  CUpti_PCSamplingGetNumStallReasonsParams counted{CUpti_PCSamplingGetNumStallReasonsParamsSize, nullptr, context,
                                                   &count};
  check(NV(cuptiPCSamplingGetNumStallReasons)(&counted), kStartingToSample);
  std::vector<uint32_t> indices(count);
  std::vector<std::array<char, CUPTI_STALL_REASON_STRING_SIZE>> texts(count);
  std::vector<char*> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = texts[i].data();
  CUpti_PCSamplingGetStallReasonsParams listed{
      CUpti_PCSamplingGetStallReasonsParamsSize, nullptr, context, count, indices.data(), names.data()};
  check(NV(cuptiPCSamplingGetStallReasons)(&listed), kStartingToSample);
  std::map<uint32_t, std::string> reasons;
  for (size_t i = 0; i < count; ++i) reasons[indices[i]] = reason_in(names[i]);
  if (reasons.empty()) throw std::runtime_error("CUPTI knows no stall reasons of this device");
  return reasons;
}

// The memory that CUPTI fills with samples.
struct SampleBuffer {
  explicit SampleBuffer(size_t reason_count)
      : counts(kInstructionsPerBuffer * reason_count), instructions(kInstructionsPerBuffer) {
    for (size_t i = 0; i < instructions.size(); ++i) {
      instructions[i].size = sizeof(CUpti_PCSamplingPCData);
      instructions[i].stallReason = &counts[i * reason_count];
    }
    data.size = sizeof data;
    data.collectNumPcs = instructions.size();
    data.pPcData = instructions.data();
  }

  std::vector<CUpti_PCSamplingStallReason> counts;
  std::vector<CUpti_PCSamplingPCData> instructions;
  CUpti_PCSamplingData data{};
};

}  // namespace

struct Sampler::Batch {
  std::map<std::pair<uint64_t, std::string>, std::vector<spool::Stalls::Count>> counts;  // by checksum and function
  int64_t dropped = 0;
  int64_t overflows = 0;
};

// Each call throws std::runtime_error.
class Sampler::Context {
 public:
  explicit Context(CUcontext context) : context_(context) {
    nvidia::load_profiling_libraries();
    CUpti_PCSamplingEnableParams enabled{CUpti_PCSamplingEnableParamsSize, nullptr, context};
    check(NV(cuptiPCSamplingEnable)(&enabled), kStartingToSample);
    reasons_ = read_reasons(context);
    queued_ = new SampleBuffer(reasons_.size());
    fetched_ = std::make_unique<SampleBuffer>(reasons_.size());
    configure();
  }

  void start() {
    CUpti_PCSamplingStartParams started{CUpti_PCSamplingStartParamsSize, nullptr, context_};
    if (!std::exchange(is_started_, true)) check(NV(cuptiPCSamplingStart)(&started), kStartingToSample);
  }

  void stop(Batch& batch) {
    CUpti_PCSamplingStopParams stopped{CUpti_PCSamplingStopParamsSize, nullptr, context_};
    if (std::exchange(is_started_, false)) check(NV(cuptiPCSamplingStop)(&stopped), kFetching);
    fetch(batch);
  }

  void fetch(Batch& batch) {
    CUpti_PCSamplingData& data = fetched_->data;
    do {
      data.totalNumPcs = 0;
      data.droppedSamples = 0;
      CUpti_PCSamplingGetDataParams asked{CUpti_PCSamplingGetDataParamsSize, nullptr, context_, &data};
      const CUptiResult result = NV(cuptiPCSamplingGetData)(&asked);
      if (result == CUPTI_ERROR_OUT_OF_MEMORY) {
        ++batch.overflows;
        return;
      }
      check(result, kFetching);
      read(data, batch);
    } while (data.totalNumPcs > 0);
  }

  // CUPTI leaves the last samples in the buffer that it was configured with.
  void end(Batch& batch) {
    stop(batch);
    CUpti_PCSamplingDisableParams disabled{CUpti_PCSamplingDisableParamsSize, nullptr, context_};
    check(NV(cuptiPCSamplingDisable)(&disabled), kFetching);
    const std::unique_ptr<SampleBuffer> last(queued_);
    read(last->data, batch);
  }

 private:
  void configure() {
    std::array<CUpti_PCSamplingConfigurationInfo, 4> settings{
        {{CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD},
         {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE},
         {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL},
         {CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER}}};
    settings[0].attributeData.samplingPeriodData.samplingPeriod = kPeriodExponent;
    // Kernels still overlap, and those of graphs are sampled too.
    settings[1].attributeData.collectionModeData.collectionMode = CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS;
    settings[2].attributeData.enableStartStopControlData.enableStartStopControl = 1;
    settings[3].attributeData.samplingDataBufferData.samplingDataBuffer = &queued_->data;
    CUpti_PCSamplingConfigurationInfoParams given{CUpti_PCSamplingConfigurationInfoParamsSize, nullptr, context_,
                                                  settings.size(), settings.data()};
    check(NV(cuptiPCSamplingSetConfigurationAttribute)(&given), kStartingToSample);
    for (const CUpti_PCSamplingConfigurationInfo& setting : settings) check(setting.attributeStatus, kStartingToSample);
  }

  void read(const CUpti_PCSamplingData& data, Batch& batch) {
    batch.dropped += static_cast<int64_t>(data.droppedSamples);
    for (const CUpti_PCSamplingPCData& at : std::span(data.pPcData, data.totalNumPcs)) {
      if (at.functionName == nullptr) continue;
      std::vector<spool::Stalls::Count>& counts = batch.counts[{at.cubinCrc, at.functionName}];
      for (const CUpti_PCSamplingStallReason& stall : std::span(at.stallReason, at.stallReasonCount)) {
        const std::string& reason = reasons_[stall.pcSamplingStallReasonIndex];
        if (!reason.empty() && stall.samples > 0)
          counts.push_back({static_cast<int64_t>(at.pcOffset), reason, stall.samples});
      }
    }
  }

  CUcontext context_;
  std::map<uint32_t, std::string> reasons_;  // by index
  // CUPTI's threads write it until sampling is disabled, so after a failure it is never freed.
  SampleBuffer* queued_ = nullptr;
  std::unique_ptr<SampleBuffer> fetched_;
  bool is_started_ = false;
};

Sampler::Sampler(spool::Writer& spool, Catalog& catalog) : spool_(spool), catalog_(catalog) {}

Sampler::~Sampler() = default;

void Sampler::add_cubin(const std::shared_ptr<Code>& cubin) {
  CUpti_GetCubinCrcParams summed{CUpti_GetCubinCrcParamsSize, cubin->content.size(), cubin->content.data()};
  if (NV(cuptiGetCubinCrc)(&summed) != CUPTI_SUCCESS) return;
  const std::scoped_lock lock(cubins_mutex_);
  cubins_.try_emplace(summed.cubinCrc, cubin);
}

template <typename Work>
void Sampler::attempt(std::unique_ptr<Context>& context, const Work& work) {
  if (!context) return;
  Batch batch;
  try {
    work(*context, batch);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"samples", 1, std::string("sampling ended early: ") + error.what()});
    context.reset();
  }
  write(batch);
}

void Sampler::write(const Batch& batch) {
  for (const auto& [function, counts] : batch.counts) {
    std::unique_lock lock(cubins_mutex_);
    const auto known = cubins_.find(function.first);
    // The driver's own kernels are of no module of the program's.
    if (known == cubins_.end()) continue;
    lock.unlock();
    spool_.add(spool::Stalls{catalog_.code(known->second), function.second, counts});
  }
  if (batch.dropped > 0)
    spool_.add(spool::Loss{"samples", batch.dropped, "the device dropped these stall samples, as they came too fast"});
  if (batch.overflows > 0)
    spool_.add(spool::Loss{"samples", batch.overflows, "times, the device's buffer of stall samples overflowed"});
}

void Sampler::start(CUcontext context) {
  const std::scoped_lock lock(sampling_);
  const auto [entry, is_new] = contexts_.try_emplace(context);
  try {
    if (is_new) entry->second = std::make_unique<Context>(context);
    if (entry->second) entry->second->start();
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"samples", 1, std::string("no stall samples were taken: ") + error.what()});
    entry->second.reset();
  }
}

void Sampler::pause() {
  const std::scoped_lock lock(sampling_);
  for (auto& entry : contexts_) attempt(entry.second, [](Context& context, Batch& batch) { context.stop(batch); });
}

void Sampler::fetch() {
  const std::scoped_lock lock(sampling_);
  for (auto& entry : contexts_) attempt(entry.second, [](Context& context, Batch& batch) { context.fetch(batch); });
}

void Sampler::end_context(CUcontext context) {
  const std::scoped_lock lock(sampling_);
  if (auto entry = contexts_.extract(context))
    attempt(entry.mapped(), [](Context& ending, Batch& batch) { ending.end(batch); });
}

void Sampler::finish() {
  const std::scoped_lock lock(sampling_);
  for (auto& entry : contexts_) {
    attempt(entry.second, [](Context& ending, Batch& batch) { ending.end(batch); });
    entry.second.reset();
  }
}

}  // namespace wg::cuda_recorder
