#include "app/cli/remote/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli::remote {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr size_t kLongestBody = size_t{16} << 20;

void wait_for(int descriptor, short event, const std::function<void()>& on_wait) {
  constexpr int kWaitMs = 100;
  for (pollfd wanted{descriptor, event, 0}; poll(&wanted, 1, kWaitMs) <= 0;) on_wait();
}

}  // namespace

std::vector<std::string> Message::fields() const {
  std::vector<std::string> parts(1);
  for (const char letter : body) letter == '\0' ? void(parts.emplace_back()) : parts.back().push_back(letter);
  return parts;
}

void Channel::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(output_, bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) throw Closed();
    count < 0 ? wait_for(output_, POLLOUT, on_wait_) : bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void Channel::read(char* out, size_t size) {
  for (size_t done = 0; done < size;) {
    wait_for(input_, POLLIN, on_wait_);
    const ssize_t count = ::read(input_, out + done, size - done);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) throw Closed();
    done += static_cast<size_t>(std::max<ssize_t>(count, 0));
  }
}

std::string Channel::read_line() {
  std::string line;
  for (char letter = 0; line.size() < kPieceBytes; line += letter) {
    read(&letter, 1);
    if (letter == '\n') break;
  }
  return line;
}

void Channel::send(Kind kind, std::string_view body) {
  write(fmt::format("{}{:08x}{}", static_cast<char>(kind), body.size(), body));
}

void Channel::send_fields(Kind kind, const std::vector<std::string>& fields) {
  send(kind, join(fields, std::string(1, '\0')));
}

Message Channel::receive() {
  std::array<char, 10> head{};
  read(head.data(), head.size() - 1);
  const size_t size = std::strtoul(&head[1], nullptr, 16);
  if (size > kLongestBody) throw system_failure("the connection carries something other than Warpglass's messages");
  Message message{static_cast<Kind>(head[0]), std::string(size, 0)};
  read(message.body.data(), size);
  if (message.kind == Kind::Failure) throw system_failure("on the host: {}", message.body);
  return message;
}

Message Channel::receive(Kind kind) {
  Message message = receive();
  // A stop can cross the news that there is nothing left to stop.
  while (message.kind == Kind::Stop) message = receive();
  if (message.kind != kind) throw system_failure("the connection carries something other than Warpglass's messages");
  return message;
}

void Channel::send_file(const std::string& path, const std::function<void(int64_t)>& sent) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string piece(kPieceBytes, 0);
  for (int64_t done = 0;;) {
    const ssize_t count = ::read(file.get(), piece.data(), piece.size());
    if (count < 0) throw system_failure("cannot read {}: {}", path, std::strerror(errno));
    send(Kind::Data, {piece.data(), static_cast<size_t>(count)});
    if (count == 0) return;
    if (sent) sent(done += count);
  }
}

void Channel::receive_file(int descriptor, const std::string& path, const std::function<void(int64_t)>& received) {
  for (int64_t done = 0;;) {
    const std::string piece = receive(Kind::Data).body;
    if (piece.empty()) return;
    if (!write_all(descriptor, piece)) throw system_failure("cannot write {}: {}", path, std::strerror(errno));
    if (received) received(done += std::ssize(piece));
  }
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("cannot make a pipe: {}", std::strerror(errno));
  out.reset(ends[0]);
  in.reset(ends[1]);
}

}  // namespace wg::cli::remote
