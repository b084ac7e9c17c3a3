#include "app/cli/remote/host.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "app/cli/flag_table.h"
#include "app/cli/json_document.h"
#include "app/cli/output.h"
#include "app/cli/remote/channel.h"
#include "capture/store/amend.h"
#include "capture/store/paths.h"
#include "capture/store/reader.h"
#include "engine/base/process.h"
#include "engine/base/text.h"

namespace wg::cli::remote {
namespace {

using namespace std::chrono_literals;

std::atomic<int> stops_asked = 0;

std::string hash_of_file(const std::string& path) {
  const SharedBytes file = map_file(path);
  const XXH128_hash_t hash = XXH3_128bits(file.span.data(), file.span.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// Quoted so that any login shell reads it alike. A program's relative path starts at home.
std::string serving_command(std::string program) {
  if (program.starts_with("~/")) program = "." + program.substr(1);
  const std::string script = program.empty()
                                 ? fmt::format(R"(PATH="$PATH:$HOME/warpglass/bin" exec warpglass {})", kServeCommand)
                                 : fmt::format(R"(p={}; if [ -d "$p" ]; then p=$p/bin/warpglass; fi; exec "$p" {})",
                                               shell_quoted(program), kServeCommand);
  return "sh -c " + shell_quoted(script);
}

// Either part can reach a shell, through a ProxyCommand. A user can be DOMAIN\first last.
bool is_destination(std::string_view text) {
  const size_t at = text.rfind('@');
  const std::string_view user = text.substr(0, at == std::string_view::npos ? 0 : at);
  const std::string_view host = text.substr(at + 1);
  const auto has_any = [](std::string_view part, std::string_view letters) {
    return part.find_first_of(letters) != std::string_view::npos;
  };
  return !text.starts_with('-') && !host.starts_with('-') && !has_any(text, "\t\n'\"`$;&|<>(){}") &&
         !has_any(host, " \\") && !user.ends_with('\\') && user.find(" -") == std::string_view::npos;
}

bool is_successful(const capture::Reader& capture) {
  const std::string status = capture.info("exit_status");
  return capture.complete() && (status.empty() || status == "0");
}

// Where the capture will lie. It is taken before the work starts, and given up again if none arrives.
class Landing {
 public:
  explicit Landing(const Job& job) : file(job.capture_path, job.force) {}
  Landing(const Landing&) = delete;
  Landing& operator=(const Landing&) = delete;
  ~Landing() {
    if (!has_arrived) file.remove();
  }

  capture::ClaimedFile file;
  bool has_arrived = false;
};

class Connection {
 public:
  Connection(const std::string& host, const std::string& program, const Context& context, Landing* landing)
      : host_(host),
        context_(context),
        landing_(landing),
        channel_(from_.out.get(), to_.in.get(), [this] { heed_stops(); }) {
    // The first report sets handlers of its own, which end the program at the second signal.
    context.progress("Connecting to " + host, 0, 1);
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int /*signal*/) { ++stops_asked; });
    std::signal(SIGPIPE, SIG_IGN);
    // This throws for a signal that came in between.
    context.progress("Connecting to " + host, 0, 1);
    // It stays in this process group, to ask for a password, and must outlast Ctrl-C to bring the capture back.
    ssh_.emplace(ProcessOptions{.command = {"ssh", "-T", "-o", "ServerAliveInterval=15", "-o", "RemoteCommand=none",
                                            "--", host, serving_command(program)},
                                .input = to_.out.get(),
                                .output = from_.in.get(),
                                .signals = ProcessOptions::Signals::DefaultWithoutCtrlC});
    to_.out.reset();
    from_.in.reset();
    fcntl(to_.in.get(), F_SETFL, O_NONBLOCK);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { hang_up(is_done_ ? 10s : 0s); }

  Outcome run(const Job& job, const std::string& working_folder) {
    try {
      greet();
      for (const auto& [path, name] : job.files) send_file(path, name);
      start(job, working_folder);
      follow(job);
    } catch (const Channel::Closed&) {
      throw lost();
    } catch (const Error& error) {
      throw Error(error.cause(), error.what() + where_kept());
    }
    return outcome_;
  }

 private:
  // Returns ssh's exit status.
  int hang_up(std::chrono::seconds patience) {
    to_.in.reset();
    if (const std::optional<Ending> ending = ssh_->wait_for(patience)) return ending->status();
    // Unlike a kill, this lets it restore the terminal after a prompt.
    ssh_->send(SIGTERM);
    return ssh_->wait_for(5s).value_or(Ending{.signal = SIGKILL}).status();
  }

  std::string where_kept() const {
    if (!keeps_capture_) return {};
    return fmt::format("; what was captured stays on the host for a week, as {}/{}", folder_, kCaptureName);
  }

  Error lost() {
    constexpr int kSshFailed = 255;
    const int status = hang_up(2s);
    if (!folder_.empty()) return system_failure("the connection to {} was lost{}", host_, where_kept());
    if (status == kSshFailed) return system_failure("ssh could not connect to {}, for the reason above", host_);
    return system_failure(
        "no Warpglass that takes jobs could be started on {}. Unpack this version's bundle in your home folder there, "
        "or give its place with --host-program",
        host_);
  }

  // While the work runs, it is the host that stops, so that its capture comes back.
  void heed_stops() {
    if (stops_heeded_ == stops_asked) return;
    constexpr int kMostSent = 3;
    if (++stops_heeded_ > kMostSent || !is_running_) throw Error(Cause::Interrupted, "interrupted");
    channel_.send(Kind::Stop);
  }

  void report(const std::string& stage, int64_t done, int64_t total) {
    heed_stops();
    context_.progress(stage, done, total);
  }

  void greet() {
    std::string line;
    while (!line.starts_with(kGreeting)) line = channel_.read_line();
    if (line.substr(kGreeting.size()) != kProtocol)
      throw system_failure("the Warpglass on {} is of another version; copy this one's bundle there", host_);
    folder_ = channel_.receive(Kind::Folder).body;
  }

  void send_file(const std::string& path, const std::string& name) {
    const std::string stage = "Sending " + std::filesystem::path(path).filename().string();
    channel_.send_fields(Kind::Offer, {name, hash_of_file(path)});
    if (channel_.receive(Kind::Answer).body.empty()) return;
    const auto size = static_cast<int64_t>(std::filesystem::file_size(path));
    channel_.send_file(path, [&](int64_t done) { report(stage, done >> 20, std::max<int64_t>(size >> 20, 1)); });
  }

  void start(const Job& job, const std::string& working_folder) {
    static constexpr std::array kLocal{"MODEL",      "--input", "--inputs",       "--outputs",     "--output",
                                       "--force",    "--host",  "--host-program", "--host-folder", "--json",
                                       "--progress", "--quiet", "--json-file",    "--tensors"};
    std::vector<std::string> words{working_folder, job.command, "--progress=lines"};
    const bool keeps_json_here = !job.capture_path.empty();
    for (const auto& [name, value] : context_.given) {
      if (name == "--json-limit" && keeps_json_here) continue;
      if (std::ranges::find(kLocal, name) == kLocal.end() && !value.empty()) words.push_back(name + "=" + value);
    }
    for (const auto& [start, name] : job.paths) words.push_back(fmt::format("{}{}/{}", start, folder_, name));
    if (!job.outputs_folder.empty()) words.push_back(fmt::format("--outputs={}/{}", folder_, kOutputsName));
    if (!job.capture_path.empty()) {
      words.insert(words.end(), {"--quiet", fmt::format("--output={}/{}", folder_, kCaptureName)});
    } else if (context_.json) {
      words.emplace_back("--json");
    }
    if (!context_.program.empty()) words.emplace_back("--");
    words.insert(words.end(), context_.program.begin(), context_.program.end());
    channel_.send_fields(Kind::Start, words);
    is_running_ = true;
    keeps_capture_ = !job.capture_path.empty();
  }

  static void show(std::string_view text, void (*write)(std::string_view)) {
    if (text.empty()) return;
    clear_progress();
    write(text);
  }

  // Progress can follow a line that the program has left open.
  void show_errors(std::string_view text) {
    constexpr std::string_view kProgress = "progress\t";
    for (size_t at = 0; (at = text.find(kProgress)) != std::string_view::npos;) {
      const size_t end = std::min(text.find('\n', at), text.size() - 1) + 1;
      std::array<char, 256> stage{};
      long long done = 0;
      long long total = 0;
      const std::string line(text.substr(at + kProgress.size(), end - at - kProgress.size()));
      const bool is_progress = std::sscanf(line.c_str(), "%255[^\t]\t%18lld\t%18lld", stage.data(), &done, &total) == 3;
      show(text.substr(0, is_progress ? at : end), write_errors);
      // A line of progress would tear a recorded program's own on a terminal.
      if (is_progress && (context_.program.empty() || isatty(STDERR_FILENO) == 0))
        context_.progress(stage.data(), done, total);
      text.remove_prefix(end);
    }
    show(text, write_errors);
  }

  void follow(const Job& job) {
    for (;;) {
      heed_stops();
      const Message message = channel_.receive();
      if (message.kind == Kind::Status) return finish(std::atoi(message.body.c_str()));
      if (message.kind == Kind::Output) show(message.body, keeps_capture_ ? write_output : pass_on_json);
      if (message.kind == Kind::Errors) show_errors(message.body);
      if (message.kind != Kind::File) continue;
      is_running_ = false;
      const std::vector<std::string> fields = message.fields();
      const bool is_capture = fields[0] == kCaptureName || std::ranges::count(kSideFileNames, fields[0]) > 0;
      if (is_capture ? landing_ == nullptr || landing_->has_arrived : job.outputs_folder.empty())
        throw system_failure("{} sent a file that was not asked for", host_);
      // The host does not get to name a file here.
      if (fields[0] == kCaptureName) {
        take_capture(job, std::atoll(fields.back().c_str()));
      } else {
        take_file(is_capture ? landing_->file.path() + fields[0].substr(std::strlen(kCaptureName))
                             : fmt::format("{}/output_{}.npy", job.outputs_folder, outputs_taken_++));
      }
    }
  }

  void finish(int status) {
    channel_.send(Kind::Received);
    is_done_ = true;
    outcome_.status = status;
    if (status >= 0) return;
    if (stops_heeded_ == 0) print_note(fmt::format("the work on {} crashed ({})", host_, strsignal(-status)));
    outcome_.status = static_cast<int>(stops_heeded_ > 0 ? Cause::Interrupted : Cause::System);
  }

  void take_file(const std::string& path) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (file.get() < 0) throw system_failure("cannot write {}: {}", path, std::strerror(errno));
    channel_.receive_file(file.get(), path, [this](int64_t /*done*/) { report("Fetching the results", 0, 1); });
  }

  void take_capture(const Job& job, int64_t size) {
    capture::ClaimedFile& file = landing_->file;
    channel_.receive_file(file.descriptor(), file.path(), [&](int64_t done) {
      report("Fetching the capture", done >> 20, std::max<int64_t>(size >> 20, 1));
    });
    const bool replaces_older = is_successful(capture::Reader(file.path()));
    landing_->has_arrived = true;
    std::vector<std::pair<std::string, std::string>> info{{"host", host_}};
    if (!job.files.empty()) info.emplace_back("model", job.files.front().first);
    capture::amend_origin(file.path(), context_.command, info);
    if (replaces_older && file.path() != job.capture_path) file.move_to(job.capture_path);
    outcome_.capture_path = file.path();
  }

  std::string host_;
  const Context& context_;
  Landing* landing_;  // Null where the job makes no capture.
  Pipe to_;
  Pipe from_;
  Channel channel_;
  std::optional<ChildProcess> ssh_;
  std::string folder_;
  int stops_heeded_ = 0;
  int outputs_taken_ = 0;
  bool is_running_ = false;
  bool keeps_capture_ = false;
  bool is_done_ = false;
  Outcome outcome_;
};

}  // namespace

void HostFlags::add_to(Command& command, bool has_folder) {
  const FlagTable table(command, {capture::host_flags()});
  table.bind("--host", host_);
  table.bind("--host-program", program_);
  if (has_folder) command.option("--host-folder", folder_, "Where the program starts there; by default at home");
}

bool HostFlags::is_remote() const {
  if (host_.empty() && !(program_.empty() && folder_.empty()))
    throw bad_input("--host-program and --host-folder need --host");
  return !host_.empty();
}

Outcome HostFlags::run(const Job& job, const Context& context) const {
  if (!is_destination(host_))
    throw bad_input("--host takes a name such as user@server, not '{}'; ssh's options belong in ~/.ssh/config", host_);
  for (const auto& file : job.files) map_file(file.first);
  const auto landing = job.capture_path.empty() ? nullptr : std::make_unique<Landing>(job);
  return Connection(host_, program_, context, landing.get()).run(job, folder_);
}

}  // namespace wg::cli::remote
