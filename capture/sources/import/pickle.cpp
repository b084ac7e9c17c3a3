#include "capture/sources/import/pickle.h"

#include <charconv>
#include <cstring>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/gzip.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

// As Python's pickletools names them.
enum class PickleCode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  Float = 'F',
  BinFloat = 'G',
  Int = 'I',
  BinInt = 'J',
  BinInt1 = 'K',
  Long = 'L',
  BinInt2 = 'M',
  None = 'N',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  Unicode = 'V',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Global = 'c',
  Dict = 'd',
  Appends = 'e',
  Get = 'g',
  BinGet = 'h',
  Inst = 'i',
  LongBinGet = 'j',
  List = 'l',
  Put = 'p',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  ShortBinUnicode = 0x8c,
  BinUnicode8 = 0x8d,
  EmptySet = 0x8f,
  AddItems = 0x90,
  FrozenSet = 0x91,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95
};

class PickleBytes {
 public:
  PickleBytes(const std::string& path, const Progress& progress) : path_(path), file_(path), progress_(progress) {}

  // Valid until the next call.
  std::string_view take(uint64_t count) {
    if (count > end_ - position_) load(count);
    position_ += count;
    return {buffer_.data() + position_ - count, count};
  }
  uint8_t byte() { return position_ < end_ ? buffer_[position_++] : take(1)[0]; }
  template <typename Number>
  Number number() {
    Number value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  // Without its end.
  std::string line() {
    constexpr size_t kLongest = size_t{64} << 20;
    std::string text;
    for (uint8_t next = byte(); next != '\n'; next = byte()) {
      if (text.size() == kLongest) throw bad_input("{} holds a string of over 64 MiB", path_);
      text += static_cast<char>(next);
    }
    return text;
  }
  size_t offset() const { return dropped_ + position_; }

 private:
  void load(uint64_t count) {
    constexpr size_t kPiece = size_t{1} << 20;
    if (count > 64 * kPiece) throw bad_input("{} holds a string of over 64 MiB", path_);
    std::memmove(buffer_.data(), buffer_.data() + position_, end_ - position_);
    end_ -= position_;
    dropped_ += std::exchange(position_, 0);
    buffer_.resize(std::max<size_t>(kPiece, count));
    while (end_ < count) {
      const size_t read = file_.read(std::span(buffer_).subspan(end_));
      if (read == 0) throw bad_input("{} is cut short{}", path_, file_.damage().empty() ? "" : ": " + file_.damage());
      end_ += read;
    }
    progress_("Reading the snapshot", file_.position(), file_.size());
  }

  const std::string& path_;
  GzipReader file_;
  const Progress& progress_;
  std::string buffer_;
  size_t position_ = 0;
  size_t end_ = 0;
  size_t dropped_ = 0;
};

class PickleMachine {
 public:
  PickleMachine(const std::string& path, PickleBuilder& builder, const Progress& progress)
      : path_(path), bytes_(path, progress), builder_(builder) {}

  PickleValue run() {
    for (;;) {
      const auto code = static_cast<PickleCode>(bytes_.byte());
      if (code == PickleCode::Stop) return close_from(below(1)).front();
      step(code);
      constexpr size_t kMostOnStack = size_t{1} << 26;
      if (stack_.size() + marks_.size() > kMostOnStack) throw damaged();
    }
  }

 private:
  // A list or a dictionary that is still on the stack.
  struct Container {
    bool is_dictionary = false;
    size_t place = 0;  // On the stack.
    std::optional<size_t> memo;
    std::vector<PickleValue> items;
  };

  Error damaged() const { return bad_input("{} is a damaged pickle, at byte {}", path_, bytes_.offset()); }

  void step(PickleCode code) {
    switch (code) {
      case PickleCode::Proto: bytes_.take(1); return;
      case PickleCode::Frame: bytes_.take(8); return;
      case PickleCode::Mark: return marks_.push_back(stack_.size());
      case PickleCode::BinFloat: bytes_.take(8); [[fallthrough]];
      case PickleCode::None: return stack_.push_back({});
      case PickleCode::NewTrue: return push_integer(1);
      case PickleCode::NewFalse: return push_integer(0);
      case PickleCode::BinInt: return push_integer(bytes_.number<int32_t>());
      case PickleCode::BinInt1: return push_integer(bytes_.byte());
      case PickleCode::BinInt2: return push_integer(bytes_.number<uint16_t>());
      case PickleCode::Long1: return push_long(bytes_.take(bytes_.byte()));
      case PickleCode::ShortBinBytes:
      case PickleCode::ShortBinString:
      case PickleCode::ShortBinUnicode: return push_text(bytes_.byte());
      case PickleCode::BinBytes:
      case PickleCode::BinString:
      case PickleCode::BinUnicode: return push_text(bytes_.number<uint32_t>());
      case PickleCode::BinUnicode8: return push_text(bytes_.number<uint64_t>());
      case PickleCode::EmptySet:
      case PickleCode::EmptyList: return open(false);
      case PickleCode::EmptyDict: return open(true);
      case PickleCode::Append: return add_from(below(1), false);
      case PickleCode::AddItems:
      case PickleCode::Appends: return add_from(take_mark(), false);
      case PickleCode::SetItem: return add_from(below(2), true);
      case PickleCode::SetItems: return add_from(take_mark(), true);
      case PickleCode::EmptyTuple: return make_tuple(below(0));
      case PickleCode::Tuple1: return make_tuple(below(1));
      case PickleCode::Tuple2: return make_tuple(below(2));
      case PickleCode::Tuple3: return make_tuple(below(3));
      case PickleCode::FrozenSet:
      case PickleCode::Tuple: return make_tuple(take_mark());
      case PickleCode::Memoize: return remember(memo_.size());
      case PickleCode::BinPut: return remember(bytes_.byte());
      case PickleCode::LongBinPut: return remember(bytes_.number<uint32_t>());
      case PickleCode::BinGet: return recall(bytes_.byte());
      case PickleCode::LongBinGet: return recall(bytes_.number<uint32_t>());
      // Protocols 0 and 1 spell these out.
      case PickleCode::Float: bytes_.line(); return stack_.push_back({});
      case PickleCode::Int:
      case PickleCode::Long: return push_decimal(bytes_.line());
      case PickleCode::Unicode: return push_escaped(bytes_.line());
      case PickleCode::Put: return remember(number_in(bytes_.line(), 10));
      case PickleCode::Get: return recall(number_in(bytes_.line(), 10));
      case PickleCode::Dict:
      case PickleCode::List:
        // Python adds the items afterwards.
        if (take_mark() != stack_.size()) throw damaged();
        return open(code == PickleCode::Dict);
      case PickleCode::Global:
      case PickleCode::Inst:
      case PickleCode::Reduce:
      case PickleCode::StackGlobal:
        throw bad_input("{} is no memory snapshot of PyTorch's: it names a class or function to call. Nothing was run",
                        path_);
      default: throw damaged();
    }
  }

  void push_integer(int64_t number) { stack_.push_back({PickleValue::Integer, number}); }
  void push_text(uint64_t size) { stack_.push_back({PickleValue::Text, builder_.text(bytes_.take(size))}); }
  void push_long(std::string_view digits) {
    if (digits.size() > sizeof(int64_t)) return stack_.push_back({});
    int64_t number = !digits.empty() && static_cast<int8_t>(digits.back()) < 0 ? -1 : 0;
    std::memcpy(&number, digits.data(), digits.size());
    push_integer(number);
  }

  void push_decimal(std::string_view digits) {
    int64_t number = 0;
    const std::errc error = std::from_chars(digits.data(), digits.data() + digits.size(), number).ec;
    if (error == std::errc::invalid_argument) throw damaged();
    error == std::errc() ? push_integer(number) : stack_.push_back({});
  }
  // Latin-1, with \uXXXX and \UXXXXXXXX.
  void push_escaped(std::string_view line) {
    std::string text;
    for (size_t at = 0; at < line.size(); ++at) {
      const std::string_view start = line.substr(at, 2);
      const size_t digits = start == "\\u" ? 4 : (start == "\\U" ? 8 : 0);
      append_utf8(text, digits == 0 ? static_cast<uint8_t>(line[at]) : number_in(line.substr(at + 2, digits), 16));
      if (digits > 0) at += 1 + digits;
    }
    stack_.push_back({PickleValue::Text, builder_.text(text)});
  }
  uint32_t number_in(std::string_view digits, int base) const {
    uint32_t number = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number, base).ec != std::errc()) throw damaged();
    return number;
  }

  size_t below(size_t count) const {
    if (count > stack_.size()) throw damaged();
    return stack_.size() - count;
  }
  size_t take_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) throw damaged();
    const size_t mark = marks_.back();
    marks_.pop_back();
    return mark;
  }

  void open(bool is_dictionary) {
    constexpr size_t kMostOpen = size_t{1} << 22;
    if (spare_.empty()) {
      if (open_.size() == kMostOpen) throw damaged();
      spare_.push_back(open_.size());
      open_.emplace_back();
    }
    Container& container = open_[spare_.back()];
    container.is_dictionary = is_dictionary;
    container.place = stack_.size();
    stack_.push_back({PickleValue::Open, static_cast<int64_t>(spare_.back())});
    spare_.pop_back();
  }

  void close(PickleValue& value) {
    constexpr size_t kMostKeptItems = 4096;
    if (value.type != PickleValue::Open) return;
    spare_.push_back(value.number);
    Container& container = open_[value.number];
    value = container.is_dictionary ? builder_.dictionary(container.items) : builder_.list(container.items);
    if (const std::optional<size_t> place = std::exchange(container.memo, std::nullopt)) memo_[*place] = packed(value);
    container.items.clear();
    if (container.items.capacity() > kMostKeptItems) container.items.shrink_to_fit();
  }

  std::span<const PickleValue> close_from(size_t first) {
    const std::span<PickleValue> values = std::span(stack_).subspan(first);
    for (PickleValue& value : values) close(value);
    return values;
  }

  void add_from(size_t first, bool is_dictionary) {
    if (first == 0 || stack_[first - 1].type != PickleValue::Open) throw damaged();
    const std::span<const PickleValue> items = close_from(first);
    Container& container = open_[stack_[first - 1].number];
    if (container.is_dictionary != is_dictionary || (is_dictionary && items.size() % 2 != 0)) throw damaged();
    container.items.insert(container.items.end(), items.begin(), items.end());
    stack_.resize(first);
  }

  void make_tuple(size_t first) {
    const PickleValue tuple = builder_.list(close_from(first));
    stack_.resize(first);
    stack_.push_back(tuple);
  }

  static uint64_t packed(const PickleValue& value) { return static_cast<uint64_t>(value.number) << 8 | value.type; }

  void remember(size_t place) {
    // Some writers count from 1.
    if (place > memo_.size() + 1) throw damaged();
    if (place >= memo_.size()) memo_.resize(place + 1);
    if (static_cast<uint8_t>(memo_[place]) == PickleValue::Open) throw damaged();
    const PickleValue& value = stack_[below(1)];
    if (value.type == PickleValue::Open && std::exchange(open_[value.number].memo, place)) throw damaged();
    memo_[place] = packed(value);
  }

  // A container that is named again is whole, unless it holds itself. It may still wait on the stack for its parent.
  void recall(size_t place) {
    if (place >= memo_.size()) throw damaged();
    if (static_cast<uint8_t>(memo_[place]) == PickleValue::Open) close(stack_[open_[memo_[place] >> 8].place]);
    stack_.push_back({static_cast<uint8_t>(memo_[place]), static_cast<int64_t>(memo_[place]) >> 8});
  }

  const std::string& path_;
  PickleBytes bytes_;
  PickleBuilder& builder_;
  std::vector<PickleValue> stack_;
  std::vector<size_t> marks_;
  std::vector<Container> open_;
  std::vector<size_t> spare_;  // Places in that, whose memory is reused.
  std::deque<uint64_t> memo_;
};

}  // namespace

bool is_pickle(std::string_view start) {
  for (const std::string_view old : {"(dp", "(lp", "}q", "]q", "ccopy_re", "ccollect", "ctorch"}) {
    if (start.starts_with(old)) return true;
  }
  return start.size() >= 2 && static_cast<PickleCode>(start[0]) == PickleCode::Proto && start[1] >= 2 && start[1] <= 5;
}

PickleValue read_pickle(const std::string& path, PickleBuilder& builder, const Progress& progress) {
  return PickleMachine(path, builder, progress).run();
}

}  // namespace wg::capture
