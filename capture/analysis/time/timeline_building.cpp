// How a timeline comes to be: from a run's rows, or from what an index holds of it.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "capture/analysis/time/timeline.h"
#include "capture/store/index_file.h"
#include "capture/store/packing.h"

namespace wg::capture {
namespace {

std::string part_name(Id run) { return fmt::format("timeline 2 of run {}", run); }

}  // namespace

class Timeline::Builder {
 public:
  Builder(Timeline& timeline, const Reader& reader, const Progress& progress)
      : timeline_(timeline), index_(*timeline.index_), reader_(reader), progress_(progress) {}

  void build(Id run) {
    timeline_.first_passes_.resize(reader_.launches().size());
    reader_.for_each_pass(run, [&](const Pass& pass) { add(pass); });
    reader_.for_each_event(run, [&](const Event& event) {
      enter(event).events.add(
          index_, {event.start_ns, event.duration_ns, event.bytes, event.correlation, text_of(event.name, event.kind)});
    });
    reader_.for_each_label(run, [&](const Label& label) { add(label); });
    for (const bool is_host : {false, true}) {
      for (auto& [number, tracks] : lanes_) {
        if (const Queue queue = queue_of(reader_, number); queue.is_host == is_host) finish_lane(number, queue, tracks);
      }
    }
  }

 private:
  void add(const Pass& pass) {
    if (count_ == 0) timeline_.first_pass_ = pass.id;
    timeline_.last_pass_ = pass.id;
    // Ids have no gaps, so one that is far off would only make room for passes that do not exist.
    if (pass.id < 1 || pass.id - timeline_.first_pass_ > 64 * count_ + 1'000'000 || pass.id >= Unpacker::kLargest / 2)
      throw bad_input("the capture is damaged: some of its passes are missing");
    enter(pass).passes.add(index_,
                           {pass.start_ns, pass.duration_ns, pass.id, pass.correlation, pass.launch, pass.disturbed});
    if (Id& first = timeline_.first_passes_[pass.launch - 1]; first == 0) first = pass.id;
  }

  void add(const Label& label) {
    // The last row takes all that are deeper.
    const auto depth = static_cast<size_t>(std::clamp<int64_t>(label.depth, 0, kMostLabelDepths - 1));
    std::vector<Track>& depths = enter(label).labels;
    depths.resize(std::max(depths.size(), depth + 1));
    depths[depth].add(index_, {label.start_ns, label.duration_ns, 0, 0, text_of(label.name, {})});
  }

  // Widens the timeline to hold the record.
  Tracks& enter(const auto& record) {
    constexpr int64_t kRecordsPerReport = 16384;
    if (count_ % kRecordsPerReport == 0) progress_("Reading the timeline", count_, 0);
    if (count_++ == 0) timeline_.start_ns_ = timeline_.end_ns_ = record.start_ns;
    timeline_.start_ns_ = std::min(timeline_.start_ns_, record.start_ns);
    timeline_.end_ns_ = std::max(timeline_.end_ns_, record.start_ns + record.duration_ns);
    if (lanes_.size() > kMostLanes) throw bad_input("the capture has over {} queues and threads", kMostLanes);
    return lanes_[record.queue];
  }

  int64_t text_of(const std::string& name, const std::string& kind) {
    auto& texts = timeline_.texts_;
    if (last_text_ != 0 && texts[last_text_ - 1].first == name && texts[last_text_ - 1].second == kind)
      return last_text_;
    const auto [text, is_new] = texts_[kind].try_emplace(name, std::ssize(texts) + 1);
    if (is_new) texts.emplace_back(name, kind);
    return last_text_ = text->second;
  }

  void finish_lane(int64_t number, const Queue& queue, Tracks& tracks) {
    tracks.passes.finish(index_);
    tracks.events.finish(index_);
    for (Track& track : tracks.labels) track.finish(index_);
    timeline_.lanes_.push_back({number, queue, static_cast<int>(tracks.labels.size())});
    timeline_.tracks_.push_back(std::move(tracks));
  }

  Timeline& timeline_;
  IndexFile& index_;
  const Reader& reader_;
  const Progress& progress_;
  int64_t count_ = 0;
  std::map<int64_t, Tracks> lanes_;                                        // By queue.
  std::map<std::string, std::unordered_map<std::string, int64_t>> texts_;  // By kind and name.
  int64_t last_text_ = 0;
};

Timeline::Timeline(const Reader& reader, Id run, const Progress& progress)
    : index_(std::make_shared<IndexFile>(reader)) {
  if (std::optional<std::string> part = index_->part(part_name(run))) {
    Unpacker unpacker(std::move(*part));
    unpack(reader, unpacker);
    Unpacker::require(first_pass_ >= 1 && last_pass_ >= first_pass_ - 1 &&
                      last_pass_ - first_pass_ < reader.run(run).pass_count);
    return;
  }
  index_ = std::make_shared<IndexFile>();
  Builder(*this, reader, progress).build(run);
}

Timeline::Timeline(const Reader& reader, Id run, std::shared_ptr<IndexFile> index, const Progress& progress)
    : index_(std::move(index)) {
  Builder(*this, reader, progress).build(run);
  Packer packer;
  pack(packer);
  // Otherwise the passes of two runs are interleaved, which no source does.
  if (last_pass_ - first_pass_ < reader.run(run).pass_count) index_->add_part(part_name(run), packer.bytes());
}

void Timeline::pack(Packer& packer) const {
  packer(start_ns_, end_ns_, first_pass_, last_pass_, int64_t{std::ssize(texts_)}, int64_t{std::ssize(lanes_)});
  for (const Id pass : first_passes_) packer(pass);
  for (const auto& [name, kind] : texts_) packer(name, kind);
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    packer(lanes_[lane].number, int64_t{lanes_[lane].label_depths});
    tracks_[lane].passes.pack(packer);
    tracks_[lane].events.pack(packer);
    for (const Track& track : tracks_[lane].labels) track.pack(packer);
  }
}

void Timeline::unpack(const Reader& reader, Unpacker& unpacker) {
  unpacker(start_ns_, end_ns_, first_pass_, last_pass_);
  texts_.resize(unpacker.count(2));
  const int64_t lane_count = unpacker.number(0, kMostLanes);
  first_passes_.resize(reader.launches().size());
  for (Id& pass : first_passes_) unpacker(pass);
  for (auto& [name, kind] : texts_) unpacker(name, kind);
  for (int64_t lane = 0; lane < lane_count; ++lane) {
    const int64_t number = unpacker.word();
    Tracks& tracks = tracks_.emplace_back();
    tracks.labels.resize(unpacker.number(0, kMostLabelDepths));
    lanes_.push_back({number, queue_of(reader, number), static_cast<int>(tracks.labels.size())});
    tracks.passes.unpack(unpacker, std::ssize(first_passes_));
    tracks.events.unpack(unpacker, std::ssize(texts_));
    for (Track& track : tracks.labels) track.unpack(unpacker, std::ssize(texts_));
  }
  Unpacker::require(unpacker.is_at_end());
}

}  // namespace wg::capture
