// The host's end of `--host`: takes a job's files, runs it in a child, and sends back what it wrote.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "app/cli/remote/channel.h"
#include "capture/store/amend.h"
#include "capture/store/paths.h"
#include "engine/base/process.h"

namespace wg::cli::remote {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Uploads are kept by their hashes, and so are the captures that could not be sent back, each for a week.
fs::path tidied_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  fs::path folder =
      fs::absolute(cache != nullptr && *cache != 0 ? cache : fs::path(home != nullptr ? home : ".") / ".cache");
  folder /= "warpglass/remote";
  fs::create_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const auto written = entry.last_write_time(ignored);
    if (!ignored && fs::file_time_type::clock::now() - written > 7 * 24h) fs::remove_all(entry, ignored);
  }
  return folder;
}

class ServedJob {
 public:
  explicit ServedJob(Channel& channel) : channel_(channel), uploads_(tidied_folder()) {
    std::string name = uploads_ / "job-XXXXXX";
    if (mkdtemp(name.data()) == nullptr)
      throw system_failure("cannot make a folder in {}: {}", uploads_.string(), std::strerror(errno));
    folder_ = name;
  }
  ServedJob(const ServedJob&) = delete;
  ServedJob& operator=(const ServedJob&) = delete;

  // With the connection gone, the work is stopped as by the user, and its capture stays.
  ~ServedJob() {
    for (int tenths = 0; child_; ++tenths) {
      if (tenths % 100 == 0) stop();
      relay_nothing();
      reap();
      usleep(100'000);
    }
    std::error_code ignored;
    if (is_received_ || !fs::exists(folder_ / kCaptureName, ignored)) fs::remove_all(folder_, ignored);
  }

  void serve() {
    channel_.send(Kind::Folder, folder_.string());
    Message message = channel_.receive();
    for (; message.kind == Kind::Offer; message = channel_.receive()) take_file(message.fields());
    if (message.kind != Kind::Start) return;
    run(message.fields());
    send_results();
    channel_.send(Kind::Status, std::to_string(status_));
    channel_.receive(Kind::Received);
    is_received_ = true;
  }

 private:
  void take_file(const std::vector<std::string>& fields) {
    const fs::path kept = uploads_ / fields.at(1);
    const bool is_kept = fs::exists(kept);
    channel_.send(Kind::Answer, is_kept ? "" : "send");
    if (!is_kept) {
      const fs::path partial = folder_ / "upload";
      const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
      channel_.receive_file(file.get(), partial);
      fs::rename(partial, kept);
    }
    fs::last_write_time(kept, fs::file_time_type::clock::now());
    const fs::path path = folder_ / fields[0];
    fs::create_directories(path.parent_path());
    if (!fs::exists(path)) fs::create_hard_link(kept, path);
  }

  void run(std::vector<std::string> words) {
    std::string_view folder = words[0];
    // The session starts at home.
    if (folder == "~" || folder.starts_with("~/")) folder.remove_prefix(std::min<size_t>(2, folder.size()));
    if (!folder.empty() && chdir(std::string(folder).c_str()) != 0) {
      channel_.send(Kind::Errors,
                    fmt::format("warpglass: cannot enter {} on the host: {}\n", words[0], std::strerror(errno)));
      status_ = static_cast<int>(Cause::BadInput);
      return;
    }
    words[0] = fs::read_symlink("/proc/self/exe");
    const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
    child_.emplace(ProcessOptions{.command = std::move(words),
                                  .input = nothing.get(),
                                  .output = pipes_[0].in.get(),
                                  .errors = pipes_[1].in.get(),
                                  .has_own_group = true});
    for (const Pipe& pipe : pipes_) fcntl(pipe.out.get(), F_SETFL, O_NONBLOCK);
    while (child_) {
      std::array<pollfd, 3> sources{
          {{STDIN_FILENO, POLLIN, 0}, {pipes_[0].out.get(), POLLIN, 0}, {pipes_[1].out.get(), POLLIN, 0}}};
      poll(sources.data(), sources.size(), 50);
      if (sources[0].revents != 0 && channel_.receive().kind == Kind::Stop) stop();
      reap();
      for (const Kind kind : {Kind::Output, Kind::Errors}) {
        if (const std::string text = waiting_text(pipes_[kind == Kind::Output ? 0 : 1]); !text.empty())
          channel_.send(kind, text);
      }
    }
  }

  // All that the pipe can hold.
  static std::string waiting_text(const Pipe& pipe) {
    std::string text(size_t{1} << 20, 0);
    text.resize(static_cast<size_t>(std::max<ssize_t>(read(pipe.out.get(), text.data(), text.size()), 0)));
    return text;
  }

  void relay_nothing() const {
    for (const Pipe& pipe : pipes_) waiting_text(pipe);
  }

  // `record` kills its program at the second, and still finishes the capture.
  void stop() { child_->send(++stops_ > 2 ? SIGKILL : SIGINT); }

  void reap() {
    const std::optional<Ending> ending = child_->wait_for(0ms);
    if (!ending) return;
    // A script that is stopped leaves the programs that it started running.
    if (stops_ > 0) child_->send_to_group(stops_ > 1 ? SIGKILL : SIGTERM);
    child_.reset();
    status_ = ending->signal != 0 ? -ending->signal : ending->code;
  }

  void send_result(const std::string& name) {
    channel_.send_fields(Kind::File, {name, std::to_string(fs::file_size(folder_ / name))});
    channel_.send_file(folder_ / name);
  }

  void send_results() {
    for (int output = 0;; ++output) {
      const std::string name = fmt::format("{}/output_{}.npy", kOutputsName, output);
      if (!fs::exists(folder_ / name)) break;
      send_result(name);
    }
    if (!capture::is_capture_file(folder_ / kCaptureName)) return;
    try {
      capture::fold_side_files(folder_ / kCaptureName);
    } catch (const Error&) {
      // The other end will find what is wrong, unless it is this disk.
    }
    // A full disk or a reader keeps them apart.
    for (const std::string_view name : kSideFileNames) {
      if (fs::exists(folder_ / name)) send_result(std::string(name));
    }
    send_result(kCaptureName);
  }

  Channel& channel_;
  fs::path uploads_;
  fs::path folder_;
  std::array<Pipe, 2> pipes_;  // The child's output and errors.
  std::optional<ChildProcess> child_;
  int stops_ = 0;
  int status_ = 0;  // Less than 0 for a signal.
  bool is_received_ = false;
};

}  // namespace

int serve() {
  for (const int signal : {SIGPIPE, SIGHUP}) std::signal(signal, SIG_IGN);
  Channel channel(STDIN_FILENO, STDOUT_FILENO);
  try {
    channel.write(fmt::format("\n{}{}\n", kGreeting, kProtocol));
    try {
      ServedJob(channel).serve();
      return 0;
    } catch (const std::exception& error) {
      channel.send(Kind::Failure, error.what());
    }
    // What is still being sent must be taken, or the message would never be read.
    for (;;) channel.receive();
  } catch (const Channel::Closed&) {
    return static_cast<int>(Cause::System);
  }
}

}  // namespace wg::cli::remote
