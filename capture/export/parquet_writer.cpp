#include "capture/export/parquet_writer.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/base/scan.h"
#include "engine/base/utf8.h"

namespace wg {
std::string_view export_resource(std::string_view file_name);
}

namespace wg::capture {
namespace {

constexpr std::string_view kPyarrowAdvice =
    "Parquet is written through Python's pyarrow: `pip install pyarrow`, or set WARPGLASS_PYTHON to a Python that has "
    "it";

std::string_view parquet_type_name(Statement::Type type) {
  if (type == Statement::Type::Integer) return "integer";
  if (type == Statement::Type::Real) return "real";
  return type == Statement::Type::Text ? "text" : "bytes";
}

template <typename Number>
std::string_view buffer_of(const std::vector<Number>& numbers) {
  return as_text(std::as_bytes(std::span(numbers)));
}

// Python ends a traceback with the error itself.
std::string last_line_in(int file) {
  constexpr off_t kMostBytes = 1024;
  std::string text(kMostBytes, '\0');
  const off_t start = std::max<off_t>(lseek(file, 0, SEEK_END) - kMostBytes, 0);
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), start), 0));
  const std::string_view trimmed = scan::trimmed(text);
  return std::string(trimmed.substr(trimmed.rfind('\n') + 1));
}

}  // namespace

ParquetWriter::ParquetWriter(const std::string& folder, const Progress& progress)
    : progress_(progress), errors_(memfd_create("errors", MFD_CLOEXEC)) {
  const char* named = std::getenv("WARPGLASS_PYTHON");
  python_ = named != nullptr && *named != '\0' ? named : "python3";
  // Unlike a pipe, a socket whose reader has gone can be written without a signal.
  std::array<int, 2> ends{};
  if (!errors_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_failure("cannot start {}: {}", python_, std::strerror(errno));
  socket_.reset(ends[0]);
  const Descriptor input(ends[1]);
  try {
    child_.emplace(ProcessOptions{.command = {python_, "-c", std::string(export_resource("write_parquet.py")), folder},
                                  .input = input.get(),
                                  .output = errors_.get(),
                                  .errors = errors_.get(),
                                  .signals = ProcessOptions::Signals::DefaultWithoutCtrlC});
  } catch (const Error& error) {
    throw system_failure("{}. {}", error.what(), kPyarrowAdvice);
  }
}

void ParquetWriter::begin_file(const std::string& path, const std::vector<PublicView::Column>& columns) {
  send_rows();
  columns_.clear();
  std::vector<std::string> described;
  for (const auto& [name, type] : columns) {
    described.push_back(fmt::format(R"(["{}", "{}"])", name, parquet_type_name(type)));
    const bool is_text = type == Statement::Type::Text;
    columns_.push_back({.has_offsets = is_text || type == Statement::Type::Bytes, .is_text = is_text});
  }
  send(fmt::format("{{\"path\": \"{}\", \"columns\": [{}]}}\n", path, fmt::join(described, ", ")));
}

ParquetWriter::Column& ParquetWriter::next_value(size_t column, bool is_given) {
  Column& values = columns_[column];
  if (rows_ % 8 == 0) values.validity += '\0';
  if (is_given) values.validity.back() = static_cast<char>(values.validity.back() | 1 << rows_ % 8);
  return values;
}

void ParquetWriter::add_null(size_t column) {
  Column& values = next_value(column, false);
  values.has_offsets ? values.offsets.push_back(static_cast<int32_t>(values.bytes.size()))
                     : values.numbers.push_back(0);
}

void ParquetWriter::add_integer(size_t column, int64_t value) { next_value(column, true).numbers.push_back(value); }

void ParquetWriter::add_real(size_t column, double value) { add_integer(column, std::bit_cast<int64_t>(value)); }

void ParquetWriter::add_bytes(size_t column, std::string_view value) {
  constexpr size_t kLongestValue = size_t{512} << 20;
  if (value.size() > kLongestValue) throw bad_input("the capture holds a value of over 512 MiB");
  Column& values = next_value(column, true);
  unsigned bits = 0;
  for (const char byte : value) bits |= static_cast<unsigned char>(byte);
  if (values.is_text && bits >= 0x80) {
    values.bytes += valid_utf8(value);
  } else {
    values.bytes += value;
  }
  values.offsets.push_back(static_cast<int32_t>(values.bytes.size()));
  text_bytes_ += value.size();
}

void ParquetWriter::end_row() {
  constexpr size_t kRowsPerGroup = size_t{1} << 17;
  constexpr size_t kMostTextBytes = size_t{32} << 20;
  if (++rows_ == kRowsPerGroup || text_bytes_ > kMostTextBytes) send_rows();
}

void ParquetWriter::send_rows() {
  if (rows_ == 0) return;
  std::vector<std::string_view> buffers;
  std::vector<std::string> sizes;
  for (const Column& values : columns_) {
    buffers.insert(buffers.end(),
                   {values.validity, values.has_offsets ? buffer_of(values.offsets) : buffer_of(values.numbers)});
    sizes.push_back(fmt::format("[{}, {}{}]", values.validity.size(), buffers.back().size(),
                                values.has_offsets ? fmt::format(", {}", values.bytes.size()) : ""));
    buffers.push_back(values.bytes);
  }
  send(fmt::format("{{\"rows\": {}, \"sizes\": [{}]}}\n", rows_, fmt::join(sizes, ", ")));
  for (const std::string_view buffer : buffers) send(buffer);
  for (Column& values : columns_) {
    values.validity.clear();
    values.numbers.clear();
    values.offsets.resize(1);
    values.bytes.clear();
  }
  rows_ = text_bytes_ = 0;
}

void ParquetWriter::send(std::string_view bytes) {
  constexpr int kWaitMs = 100;
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno != EAGAIN && errno != EINTR) {
      await_child(false);
    } else if (pollfd room{socket_.get(), POLLOUT, 0}; poll(&room, 1, kWaitMs) <= 0) {
      progress_("Exporting", 0, 0);
    }
  }
}

void ParquetWriter::finish() {
  send_rows();
  await_child(true);
}

void ParquetWriter::await_child(bool has_all) {
  constexpr int kNoPyarrow = 4;
  socket_.reset();
  std::optional<Ending> ending;
  while (!(ending = child_->wait_for(std::chrono::milliseconds(100)))) progress_("Exporting", 0, 0);
  if (ending->status() == 0 && has_all) return;
  const std::string reason = last_line_in(errors_.get());
  if (ending->status() == kNoPyarrow) throw system_failure("{} says: {}. {}", python_, reason, kPyarrowAdvice);
  throw system_failure("{} could not write the Parquet files: {}", python_,
                       reason.empty() ? fmt::format("it ended with status {}", ending->status()) : reason);
}

}  // namespace wg::capture
