#include "capture/sources/import/trace_reader.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

#include "capture/sources/import/json_scanner.h"
#include "capture/sources/import/rocprof.h"
#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

constexpr size_t kLongestName = TraceEvent::kLongestText;
constexpr size_t kLongestArgument = 4096;
constexpr size_t kMostArguments = 64;

struct TextField {
  std::string_view key;
  std::string TraceEvent::*member;
  bool is_id = false;
};

constexpr auto kTextFields = std::to_array<TextField>({{"ph", &TraceEvent::phase},
                                                       {"cat", &TraceEvent::category},
                                                       {"name", &TraceEvent::name},
                                                       {"pid", &TraceEvent::process, true},
                                                       {"tid", &TraceEvent::thread, true},
                                                       {"ts", &TraceEvent::start_us},
                                                       {"dur", &TraceEvent::duration_us},
                                                       {"id", &TraceEvent::id, true},
                                                       {"bp", &TraceEvent::binding_point},
                                                       {"bind_id", &TraceEvent::bind_id, true},
                                                       {"scope", &TraceEvent::id_scope}});

// torch.profiler gives most events some of these, and nothing in a capture comes from them.
bool is_unused_argument(std::string_view key) {
  using namespace std::string_view_literals;
  return key == "Ev Idx"sv || key == "Python id"sv || key == "Python parent id"sv || key == "Record function id"sv ||
         key == "cbid"sv;
}

bool is_container(int first) { return first == '{' || first == '['; }

bool is_all_digits(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return letter >= '0' && letter <= '9'; });
}

class TraceParser {
 public:
  TraceParser(JsonScanner& json, const TraceVisitor& visit) : json_(json), visit_(visit) {}

  void read() {
    if (json_.peek() == TextWindow::kEnd) throw JsonScanner::Damage("it is empty");
    json_.allow_open_list();
    for (int first = 0; (first = json_.peek()) != TextWindow::kEnd;) {
      if (!is_container(first)) json_.fail("an object or a list");
      first == '[' ? read_events() : read_document();
    }
  }

  bool has_list() const { return has_list_; }
  int64_t event_count() const { return event_count_; }

 private:
  // An object that is itself an event is one line of a file of such.
  void read_document() {
    TraceEvent header{.phase = std::string(TraceEvent::kHeader)};
    TraceEvent line;
    json_.for_each_member([&](std::string_view key) {
      header.is_mended |= json_.take_mended();
      if (key == "traceEvents") return read_events();
      if (key == kRocprofKey) return read_other_format();
      if (key == "deviceProperties") return json_.for_each_element([&] { read_device(); });
      if (key == "distributedInfo") return read_arguments(header);
      key == "host_name" ? read_argument(header, key) : read_field(line, key);
    });
    TraceEvent& whole = line.phase.empty() ? header : line;
    whole.is_mended = json_.take_mended() || header.is_mended;
    event_count_ += line.phase.empty() ? 0 : 1;
    visit_(whole);
  }

  void read_events() {
    has_list_ |= json_.peek() == '[';
    json_.for_each_element([&] {
      event_.clear();
      json_.for_each_member([&](std::string_view key) { read_field(event_, key); });
      event_.is_mended = json_.take_mended();
      event_count_ += event_.phase.empty() ? 0 : 1;
      visit_(event_);
    });
  }

  void read_other_format() {
    has_list_ = true;
    read_rocprof(json_, [&](TraceEvent& event) {
      event_count_ += event.phase == "X" ? 1 : 0;
      visit_(event);
    });
  }

  void read_device() {
    TraceEvent device{.phase = std::string(TraceEvent::kDevice)};
    read_arguments(device);
    device.is_mended = json_.take_mended();
    visit_(device);
  }

  void read_field(TraceEvent& event, std::string_view key) {
    if (const auto* field = std::ranges::find(kTextFields, key, &TextField::key); field != kTextFields.end()) {
      std::string& text = event.*field->member;
      assign_text(text, json_.scalar_or_nothing(), kLongestName);
      if (field->is_id && !is_all_digits(text)) text = canonical_id(text);
    } else if (key == "args") {
      read_arguments(event);
    } else if (key == "id2") {
      json_.for_each_member([&](std::string_view reach) {
        event.is_id_local = reach == "local";
        event.id = canonical_id(utf8_prefix(json_.scalar_or_nothing(), kLongestName));
      });
    } else if (key == "flow_in" || key == "flow_out") {
      bool& flag = key == "flow_in" ? event.flows_in : event.flows_out;
      const std::string_view value = json_.scalar_or_nothing();
      flag = value == "true" || value == "1";
    } else {
      json_.skip();
    }
  }

  void read_arguments(TraceEvent& event) {
    json_.for_each_member([&](std::string_view key) {
      if (is_unused_argument(key)) return json_.skip();
      if (key != "call_stack") return read_argument(event, key);
      json_.for_each_element([&] {
        if (event.call_stack.size() == kMostArguments) return json_.skip();
        assign_text(event.call_stack.emplace_back(), json_.scalar_or_nothing(), kLongestArgument);
      });
    });
  }

  void read_argument(TraceEvent& event, std::string_view key) {
    if (event.arguments.size() == kMostArguments) return json_.skip();
    auto& argument = event.arguments.emplace_back();
    assign_text(argument.first, key, kLongestArgument);
    if (!is_container(json_.peek())) return assign_text(argument.second, json_.scalar(), kLongestName);
    flattened_.clear();
    flatten();
    assign_text(argument.second, flattened_, kLongestArgument);
  }

  // Appends the next value without its quotes.
  void flatten() {
    const auto append = [&](std::string_view text) {
      if (flattened_.size() <= kLongestArgument) flattened_ += text;
    };
    const int first = json_.peek();
    if (!is_container(first)) {
      const std::string_view text = json_.scalar();
      return append(text.empty() && first == 'n' ? "null" : text);
    }
    append(first == '{' ? "{" : "[");
    json_.enter();
    for (std::string_view separator; json_.has_entry(); separator = ", ") {
      append(separator);
      if (first == '{') {
        append(json_.key());
        append(": ");
      }
      flatten();
    }
    append(first == '{' ? "}" : "]");
  }

  JsonScanner& json_;
  const TraceVisitor& visit_;
  TraceEvent event_;
  std::string flattened_;
  int64_t event_count_ = 0;
  bool has_list_ = false;
};

}  // namespace

void TraceEvent::clear() {
  for (const TextField& field : kTextFields) (this->*field.member).clear();
  is_id_local = flows_in = flows_out = is_mended = false;
  arguments.clear();
  call_stack.clear();
}

void assign_text(std::string& out, std::string_view text, size_t most_bytes) {
  if (text.size() > most_bytes) text = utf8_prefix(text, most_bytes);
  uint64_t bits = 0;
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, text.data() + at, sizeof word);
    bits |= word;
  }
  for (; at < text.size(); ++at) bits |= static_cast<unsigned char>(text[at]);
  if ((bits & 0x8080808080808080U) != 0) {
    out = valid_utf8(text);
  } else {
    out.clear();
    out.append(text);
  }
}

std::string canonical_id(std::string_view text) {
  if (is_all_digits(text)) return std::string(text);
  const char* const end = text.data() + text.size();
  if (uint64_t number = 0; text.starts_with("0x")) {
    const auto [stop, error] = std::from_chars(text.data() + 2, end, number, 16);
    return error == std::errc() && stop == end ? std::to_string(number) : std::string(text);
  }
  // Dropping the zeros keeps digits that a double would lose.
  if (const size_t point = text.find_last_not_of('0'); point > 0 && point < text.size() && text[point] == '.') {
    if (is_all_digits(text.substr(0, point))) return std::string(text.substr(0, point));
  }
  double real = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, real);
  const bool is_whole = error == std::errc() && stop == end && std::abs(real) < 0x1p53 && real == std::trunc(real);
  return is_whole ? std::to_string(static_cast<int64_t>(real)) : std::string(text);
}

int64_t whole_number(std::string_view text) {
  constexpr int64_t kLimit = int64_t{1} << 60;
  if (text.empty()) return 0;
  int64_t number = 0;
  const char* const end = text.data() + text.size();
  if (const char* stop = std::from_chars(text.data(), end, number).ptr; stop != end && *stop != ',') {
    const std::string digits = canonical_id(text.substr(0, text.find_first_of(", ]")));
    number = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), number);
  }
  return number > 0 && number < kLimit ? number : 0;
}

std::optional<std::string> read_trace(const std::string& path, const TraceVisitor& visit, const Progress& progress) {
  JsonScanner json(path, progress);
  TraceParser parser(json, visit);
  std::optional<std::string> fault;
  try {
    parser.read();
  } catch (const JsonScanner::Damage& damage) {
    fault = damage.what();
  }
  if (!json.gzip_damage().empty()) fault = "its gzip data is damaged or cut short: " + json.gzip_damage();
  if (parser.event_count() > 0) return fault;
  throw NotATrace(
      bad_input("{} is not a trace in Chrome's JSON format: {}", path,
                fault.value_or(parser.has_list() ? "it holds no events" : "it has no list \"traceEvents\"")));
}

}  // namespace wg::capture
