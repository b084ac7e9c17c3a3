// What `--host` and the Warpglass at the other end of its ssh say to each other.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/descriptor.h"

namespace wg::cli::remote {

// The other end is started as `warpglass serve-job`. It greets with this line, after whatever a login script prints.
inline constexpr std::string_view kServeCommand = "serve-job";
inline constexpr std::string_view kGreeting = "warpglass serves jobs of protocol ";
inline constexpr std::string_view kProtocol = "1";
int serve();

// Inside the job's folder.
inline constexpr const char* kCaptureName = "capture.wgcap";
inline constexpr std::array<std::string_view, 2> kSideFileNames{"capture.wgcap-wal", "capture.wgcap-journal"};
inline constexpr const char* kOutputsName = "outputs";

// In the order of a job. Fields are joined by zero bytes.
enum class Kind : char {
  Folder = 'f',  // From the host: where the job's files go.
  Offer = 'o',   // To it: a file's name and hash,
  Answer = 'a',  // which it has, or "send",
  Data = 'd',    // and then its pieces, up to an empty one.
  Start = 's',   // To it: the working folder, and the arguments of a `warpglass`.
  Output = '1',  // From it, as is the next.
  Errors = '2',
  Stop = 'x',      // To it, at any time.
  File = 'r',      // From it: a result's name and size, and then Data.
  Status = 'e',    // From it: the exit status.
  Received = 'k',  // To it: the job's folder can go.
  Failure = '!',   // From it, at any time: a message.
};

struct Message {
  Kind kind = Kind::Data;
  std::string body;

  std::vector<std::string> fields() const;
};

// Calls `on_wait` ten times a second while it has to wait, and that may throw. Throws a Closed at the other end's end.
class Channel {
 public:
  struct Closed {};

  Channel(
      int input, int output, std::function<void()> on_wait = [] {})
      : input_(input), output_(output), on_wait_(std::move(on_wait)) {}

  void send(Kind kind, std::string_view body = {});
  void send_fields(Kind kind, const std::vector<std::string>& fields);
  // Calls `sent` with the number of bytes so far.
  void send_file(const std::string& path, const std::function<void(int64_t)>& sent = {});
  void write(std::string_view bytes);

  Message receive();
  // Throws unless it is of that kind.
  Message receive(Kind kind);
  void receive_file(int descriptor, const std::string& path, const std::function<void(int64_t)>& received = {});
  std::string read_line();

 private:
  void read(char* out, size_t size);

  int input_;
  int output_;
  std::function<void()> on_wait_;
};

struct Pipe {
  Pipe();

  Descriptor out;  // The end to read from.
  Descriptor in;
};

}  // namespace wg::cli::remote
