#include "capture/sources/import/trace_reader.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/gzip.h"

namespace wg::capture {
namespace {

constexpr int kDeepest = 64;
constexpr size_t kLongestValue = size_t{64} << 20;
constexpr size_t kLongestName = 65536;
constexpr size_t kLongestArgument = 4096;
constexpr size_t kMostArguments = 64;

// A stream of bytes as RapidJSON takes one.
class Bytes {
 public:
  using Ch = char;

  Bytes(const std::string& path, const Progress& progress) : file_(path), path_(path), progress_(progress) { fill(); }

  char Peek() const { return buffer_[at_]; }
  char Take() {
    const char letter = buffer_[at_];
    if (++at_ >= size_) fill();
    return letter;
  }
  const char* Peek4() const { return buffer_.data(); }
  size_t Tell() const { return before_ + at_; }

  bool is_at_end() const { return size_ == 0; }
  const std::string& damage() const { return file_.damage(); }
  void end_value() { value_start_ = Tell(); }

 private:
  void fill() {
    before_ += size_;
    at_ = 0;
    size_ = file_.read(buffer_);
    if (size_ == 0) {
      std::fill_n(buffer_.begin(), 4, 0);
      return;
    }
    if (before_ - std::min(before_, value_start_) > kLongestValue)
      throw bad_input("{} holds a value of over 64 MiB, from byte {}", path_, value_start_);
    progress_("Reading the trace", file_.position(), file_.size());
  }

  GzipReader file_;
  const std::string& path_;
  const Progress& progress_;
  std::vector<char> buffer_ = std::vector<char>(size_t{1} << 16);
  size_t before_ = 0;
  size_t at_ = 0;
  size_t size_ = 0;
  size_t value_start_ = 0;
};

class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  Handler(Bytes& bytes, const std::function<void(const TraceEvent&)>& visit) : bytes_(bytes), visit_(visit) {}

  bool Null() { return scalar(nests_ > 0 ? "null" : ""); }
  bool Bool(bool truth) { return scalar(truth ? "true" : "false"); }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) { return scalar({text, size}); }
  bool StartObject() { return open('{'); }
  bool StartArray() { return open('['); }
  bool EndObject(rapidjson::SizeType /*count*/) { return close('}'); }
  bool EndArray(rapidjson::SizeType /*count*/) { return close(']'); }

  bool Key(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    const std::string_view key(text, size);
    if (nests_ == 0) {
      key_ = key.substr(0, kLongestArgument);
      return true;
    }
    add_nested(key);
    append(": ");
    follows_value_ = false;
    return true;
  }

  bool has_events() const { return has_list_; }
  int64_t event_count() const { return event_count_; }
  bool is_too_deep() const { return depth_ > kDeepest; }
  // The format lets a writer leave a bare list open.
  bool may_end_here() const { return depth_ == 1 && list_depth_ == 1; }

 private:
  bool is_in_record() const { return list_depth_ > 0 && depth_ > list_depth_ && is_record_; }
  bool takes_arguments() const {
    return is_in_record() &&
           (lists_devices_ ? depth_ == list_depth_ + 1 : is_in_arguments_ && depth_ == list_depth_ + 2);
  }

  std::string* field() {
    static constexpr std::array<std::pair<std::string_view, std::string TraceEvent::*>, 8> kFields{
        {{"ph", &TraceEvent::phase},
         {"cat", &TraceEvent::category},
         {"name", &TraceEvent::name},
         {"pid", &TraceEvent::process},
         {"tid", &TraceEvent::thread},
         {"id", &TraceEvent::id},
         {"ts", &TraceEvent::start_us},
         {"dur", &TraceEvent::duration_us}}};
    for (const auto& [name, member] : kFields) {
      if (name == key_) return &(event_.*member);
    }
    return nullptr;
  }

  void append(std::string_view text) { nested_ += text.substr(0, kLongestArgument - nested_.size()); }

  void add_nested(std::string_view text) {
    if (std::exchange(follows_value_, true)) append(", ");
    append(text);
  }

  void add_argument(std::string_view text) {
    if (event_.arguments.size() < kMostArguments) event_.arguments.emplace_back(key_, text.substr(0, kLongestName));
  }

  bool scalar(std::string_view text) {
    bytes_.end_value();
    if (nests_ > 0) {
      add_nested(text);
    } else if (takes_arguments()) {
      add_argument(text);
    } else if (std::string* known = is_in_record() && depth_ == list_depth_ + 1 ? field() : nullptr) {
      *known = text.substr(0, kLongestName);
    }
    return true;
  }

  bool open(char bracket) {
    bytes_.end_value();
    if (nests_ > 0 || takes_arguments()) {
      if (nests_++ == 0) nested_.clear();
      add_nested({&bracket, 1});
      follows_value_ = false;
    } else if (list_depth_ == 0 && bracket == '[' &&
               (depth_ == 0 || (depth_ == 1 && (key_ == "traceEvents" || key_ == "deviceProperties")))) {
      list_depth_ = depth_ + 1;
      lists_devices_ = key_ == "deviceProperties";
      has_list_ |= !lists_devices_;
    } else if (list_depth_ > 0 && depth_ == list_depth_) {
      is_record_ = bracket == '{';
    } else if (depth_ == list_depth_ + 1) {
      is_in_arguments_ = bracket == '{' && key_ == "args";
    }
    return ++depth_ <= kDeepest;
  }

  bool close(char bracket) {
    --depth_;
    if (nests_ > 0) {
      append({&bracket, 1});
      follows_value_ = --nests_ > 0;
      if (nests_ == 0) add_argument(nested_);
    } else if (depth_ < list_depth_) {
      list_depth_ = 0;
    } else if (depth_ == list_depth_ && std::exchange(is_record_, false)) {
      if (lists_devices_) event_.phase = TraceEvent::kDevice;
      event_count_ += lists_devices_ || event_.phase.empty() ? 0 : 1;
      visit_(event_);
      for (std::string* text : {&event_.phase, &event_.category, &event_.name, &event_.process, &event_.thread,
                                &event_.id, &event_.start_us, &event_.duration_us})
        text->clear();
      event_.arguments.clear();
    }
    return true;
  }

  Bytes& bytes_;
  const std::function<void(const TraceEvent&)>& visit_;
  TraceEvent event_;
  int64_t event_count_ = 0;
  std::string key_;
  int depth_ = 0;
  int list_depth_ = 0;  // Inside a list of events or devices.
  bool has_list_ = false;
  bool lists_devices_ = false;
  bool is_record_ = false;
  bool is_in_arguments_ = false;
  // An argument that is a list or an object.
  int nests_ = 0;
  std::string nested_;
  bool follows_value_ = false;
};

}  // namespace

std::string_view TraceEvent::argument(std::initializer_list<std::string_view> names) const {
  for (const std::string_view wanted : names) {
    for (const auto& [key, value] : arguments) {
      if (key == wanted) return value;
    }
  }
  return {};
}

std::optional<std::string> read_trace(const std::string& path, const std::function<void(const TraceEvent&)>& visit,
                                      const Progress& progress) {
  using namespace rapidjson;
  // Times have more digits than a double, and Python writes NaN.
  constexpr unsigned kFlags = kParseNumbersAsStringsFlag | kParseNanAndInfFlag | kParseTrailingCommasFlag;
  Bytes bytes(path, progress);
  Handler handler(bytes, visit);
  AutoUTFInputStream<unsigned, Bytes> text(bytes);
  // Names are taken byte for byte, since profilers do write broken UTF-8.
  const ParseResult result = text.GetType() == kUTF8
                                 ? GenericReader<UTF8<>, UTF8<>>().Parse<kFlags>(text, handler)
                                 : GenericReader<AutoUTF<unsigned>, UTF8<>>().Parse<kFlags>(text, handler);
  std::optional<std::string> fault;
  if (!bytes.damage().empty()) {
    fault = "its gzip data is damaged or cut short: " + bytes.damage();
  } else if (handler.is_too_deep()) {
    fault = fmt::format("it nests over {} deep at byte {}", kDeepest, result.Offset());
  } else if (result.Code() == kParseErrorDocumentEmpty && bytes.is_at_end()) {
    fault = "it is empty";
  } else if (result.IsError() && bytes.is_at_end() && text.Peek() == 0) {
    if (!handler.may_end_here()) fault = "it is cut short";
  } else if (result.IsError()) {
    fault = fmt::format("it is not JSON at byte {}: {}", result.Offset(), GetParseError_En(result.Code()));
    fault->pop_back();
  }
  if (handler.event_count() > 0) return fault;
  throw bad_input("{} is not a trace in Chrome's JSON format: {}", path,
                  fault.value_or(handler.has_events() ? "it holds no events" : "it has no list \"traceEvents\""));
}

}  // namespace wg::capture
