#include "capture/export/parquet.h"

#include <filesystem>
#include <list>
#include <map>
#include <mutex>

#include "capture/analysis/ranks/job.h"
#include "capture/analysis/ranks/parallel.h"
#include "capture/analysis/scopes.h"
#include "capture/export/parquet_writer.h"

namespace wg {
std::string_view export_resource(std::string_view file_name);
}

namespace wg::capture {
namespace {

namespace fs = std::filesystem;
using ValueType = Statement::Type;

// The module that each scope's time counts towards. Finding it takes a recursion that Spark's SQL lacks.
const PublicView& scope_modules_view() {
  static const PublicView view{"scope_modules", {{"scope_id", ValueType::Integer}, {"module", ValueType::Text}}};
  return view;
}

// What no rank owns, such as a launcher's work, goes with the rank that its process states, or else with the first.
std::vector<RankShare> share_out_ranks(const Reader& reader, const std::vector<JobRank>& ranks) {
  std::vector<RankShare> shares(ranks.size());
  std::map<Id, int64_t> stated;
  for (const Process& process : reader.processes()) stated[process.id] = process.rank.value_or(-1);
  const auto share_of = [&](Id process, Id device) -> RankShare& {
    const auto fit = [&](const JobRank& rank) {
      return std::tuple(rank.process == process, rank.process == process && rank.device == device,
                        process != 0 && rank.rank == stated[process]);
    };
    return shares[std::ranges::max_element(ranks, {}, fit) - ranks.begin()];
  };
  shares.front() = {.processes = {0}, .devices = {0}};
  for (size_t place = 0; place < ranks.size(); ++place) shares[place].processes.push_back(ranks[place].process);
  for (const Process& process : reader.processes()) share_of(process.id, 0).processes.push_back(process.id);
  for (const ProcessDevice& device : reader.devices()) share_of(device.process, device.id).devices.push_back(device.id);
  for (Id number = 0; const Queue& queue : reader.queues())
    share_of(queue.process, queue.device).queues.push_back(number++);
  return shares;
}

int64_t stated_rank(const Reader& reader) {
  const auto has_rank = [](const Process& process) { return process.rank.value_or(-1) >= 0; };
  const auto process = std::ranges::find_if(reader.processes(), has_rank);
  return process != reader.processes().end() ? process->rank.value_or(0) : 0;
}

struct RankedCapture {
  std::string path;
  std::vector<JobRank> ranks;
  std::vector<int64_t> parts;  // For each rank. It has several where a profiler ran in cycles.
};

// The ranks are numbered as `report` numbers them.
std::vector<RankedCapture> list_ranks(const std::string& path, std::vector<std::string>& failures,
                                      const Progress& progress) {
  std::vector<RankedCapture> captures;
  if (fs::is_directory(path) || has_several_ranks(Reader(path))) {
    Job job = analyse_job(path, progress);
    for (const JobCapture& capture : job.captures) {
      captures.push_back({capture.error.empty() ? capture.path : ""});
      if (!capture.error.empty()) failures.push_back(capture.error);
    }
    for (JobRank& rank : job.ranks) captures[rank.capture].ranks.push_back(std::move(rank));
    std::erase_if(captures, [](const RankedCapture& capture) { return capture.path.empty(); });
  } else {
    captures.push_back({path});
  }
  std::map<int64_t, int64_t> part_counts;
  for (RankedCapture& capture : captures) {
    if (capture.ranks.empty()) capture.ranks.push_back({.rank = stated_rank(Reader(capture.path))});
    for (const JobRank& rank : capture.ranks) capture.parts.push_back(part_counts[rank.rank]++);
  }
  return captures;
}

// For one thread at a time.
class ViewExporter {
 public:
  explicit ViewExporter(const std::string& folder) : writer_(folder, progress_) {}

  void add(const RankedCapture& capture, const Progress& progress) {
    progress_ = progress;
    const auto& [path, ranks, parts] = capture;
    const Reader reader(path);
    const PublicViewReader views(reader);
    const std::vector<RankShare> shares = share_out_ranks(reader, ranks);
    for (size_t index = 0; index < ranks.size(); ++index) {
      rank_ = ranks[index].rank;
      part_ = parts[index];
      open_view_ = nullptr;
      for (const PublicView& view : public_views()) {
        views.for_each_row(view, ranks.size() > 1 ? &shares[index] : nullptr,
                           [&](const Statement& row) { add_row(view, row, capture.path); });
        if (view.name == "scopes") add_scope_modules(reader, views, view);
      }
    }
  }

  // A view that has no rows gets one empty file, so that queries still find its columns.
  void add_empty_files(const std::map<std::string, int64_t>& all_row_counts, const Progress& progress) {
    progress_ = progress;
    for (const PublicView& view : public_views()) {
      if (!all_row_counts.contains(view.name)) begin_file(view);
    }
    if (!all_row_counts.contains(scope_modules_view().name)) begin_file(scope_modules_view());
  }

  void finish(const Progress& progress) {
    progress_ = progress;
    writer_.finish();
  }

  const std::map<std::string, int64_t>& row_counts() const { return row_counts_; }

 private:
  // The folder's name gives the rank.
  static bool is_written(const PublicView::Column& column) { return column.name != "rank"; }

  void begin_file(const PublicView& view) {
    std::vector<PublicView::Column> columns;
    std::ranges::copy_if(view.columns, std::back_inserter(columns), is_written);
    columns.push_back({"part"});
    writer_.begin_file(fmt::format("{}/rank={}/part-{}.parquet", view.name, rank_, part_), columns);
    written_.clear();
    for (int i = 0; i < std::ssize(view.columns); ++i) {
      if (is_written(view.columns[i])) written_.push_back(i);
    }
    open_view_ = &view;
    row_count_ = &row_counts_[view.name];
  }

  void begin_row(const PublicView& view) {
    constexpr int64_t kRowsPerReport = 16384;
    if (open_view_ != &view) begin_file(view);
    if (++*row_count_ % kRowsPerReport == 0) progress_("Exporting", 0, 0);
  }

  void end_row() {
    writer_.add_integer(written_.size(), part_);
    writer_.end_row();
  }

  void add_row(const PublicView& view, const Statement& row, const std::string& path) {
    begin_row(view);
    for (size_t column = 0; column < written_.size(); ++column) {
      const int at = written_[column];
      const ValueType due = view.columns[at].type;
      const ValueType found = row.type(at);
      if (found == ValueType::Null) {
        writer_.add_null(column);
      } else if (due == ValueType::Text || due == ValueType::Bytes) {
        writer_.add_bytes(column, as_text(row.bytes(at)));
      } else if (found != ValueType::Integer && found != due) {
        throw bad_input("{} is damaged: {}.{} holds a value of another type", path, view.name, view.columns[at].name);
      } else {
        due == ValueType::Real ? writer_.add_real(column, row.real(at)) : writer_.add_integer(column, row.integer(at));
      }
    }
    end_row();
  }

  void add_scope_modules(const Reader& reader, const PublicViewReader& views, const PublicView& scopes) {
    InheritedFacts<std::string> modules(reader, [&](const std::string& outer, const Scope& scope) {
      std::string own = module_named_by(reader, scope);
      return own.empty() ? outer : own;
    });
    views.for_each_row(scopes, nullptr, [&](const Statement& row) {
      const std::string& module = modules.of(row.integer(0));
      if (module.empty()) return;
      begin_row(scope_modules_view());
      writer_.add_integer(0, row.integer(0));
      writer_.add_bytes(1, module);
      end_row();
    });
  }

  // A backward operator counts towards the module of its forward one.
  static std::string module_named_by(const Reader& reader, const Scope& scope) {
    if (scope.kind == ScopeKind::Module) return scope.path;
    return scope.forward != 0 ? reader.scope(scope.forward).path : "";
  }

  Progress progress_ = no_progress;
  ParquetWriter writer_;
  std::map<std::string, int64_t> row_counts_;
  const PublicView* open_view_ = nullptr;
  std::vector<int> written_;  // The open file's columns, as places in its view.
  int64_t* row_count_ = nullptr;
  int64_t rank_ = 0;
  int64_t part_ = 0;
};

// Each thread takes an exporter that is idle, or else starts another. Returns the number of passes.
int64_t export_views(const std::vector<RankedCapture>& captures, const std::string& folder, const Progress& progress) {
  std::mutex mutex;
  std::list<ViewExporter> idle;
  for_each_in_parallel(captures.size(), "Exporting", progress, [&](size_t index, const Progress& inner) {
    std::list<ViewExporter> own;
    std::unique_lock lock(mutex);
    if (!idle.empty()) own.splice(own.end(), idle, idle.begin());
    lock.unlock();
    (own.empty() ? own.emplace_back(folder) : own.front()).add(captures[index], inner);
    lock.lock();
    idle.splice(idle.end(), own);
  });
  std::map<std::string, int64_t> row_counts;
  for (const ViewExporter& exporter : idle) {
    for (const auto& [view, count] : exporter.row_counts()) row_counts[view] += count;
  }
  idle.front().add_empty_files(row_counts, progress);
  for (ViewExporter& exporter : idle) exporter.finish(progress);
  return row_counts["passes"];
}

void write_queries(const fs::path& folder) {
  const std::string heading = "-- Gives each view its name. Paths are relative to the export's folder.\n";
  std::string duckdb = heading;
  std::string spark = heading;
  std::vector<PublicView> views = public_views();
  views.push_back(scope_modules_view());
  for (const PublicView& view : views) {
    duckdb += fmt::format(
        "CREATE OR REPLACE TEMPORARY VIEW {0} AS FROM read_parquet('{0}/*/*.parquet', hive_partitioning = true);\n",
        view.name);
    spark += fmt::format("CREATE OR REPLACE TEMPORARY VIEW {0} USING parquet OPTIONS (path '{0}');\n", view.name);
  }
  fs::create_directory(folder);
  write_file(folder / "duckdb_views.sql", as_bytes(duckdb));
  write_file(folder / "spark_views.sql", as_bytes(spark));
  for (const char* name : {"straggler.sql", "time_by_module.sql"})
    write_file(folder / name, as_bytes(export_resource(name)));
}

void check_export_folder(const fs::path& folder, bool force) {
  if (!fs::exists(folder)) return;
  if (!fs::is_directory(folder)) throw bad_input("{} is a file, and Parquet is written into a folder", folder.string());
  // A killed export leaves a hidden folder.
  const auto is_hidden = [](const fs::directory_entry& entry) { return entry.path().filename().string()[0] == '.'; };
  if (std::all_of(fs::directory_iterator(folder), fs::directory_iterator(), is_hidden)) return;
  if (!fs::exists(folder / "sql/duckdb_views.sql"))
    throw bad_input("{} holds other files, which are never replaced; choose another name for -o", folder.string());
  if (!force) throw bad_input("{} already holds an export; use --force to replace it", folder.string());
}

// A hidden folder inside the export's, whose entries move out once all are whole.
class PendingFolder {
 public:
  explicit PendingFolder(fs::path target) : target_(std::move(target)), is_new_(fs::create_directory(target_)) {
    std::string path = target_ / ".partial-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) throw fs::filesystem_error("", {errno, std::generic_category()});
    path_ = path;
  }
  PendingFolder(const PendingFolder&) = delete;
  PendingFolder& operator=(const PendingFolder&) = delete;
  ~PendingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
    if (is_new_ && fs::is_empty(target_, ignored)) fs::remove(target_, ignored);
  }

  const fs::path& path() const { return path_; }
  void publish() const {
    for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(path_), fs::directory_iterator())) {
      fs::remove_all(target_ / entry.filename());
      fs::rename(entry, target_ / entry.filename());
    }
  }

 private:
  fs::path target_;
  bool is_new_;
  fs::path path_;
};

}  // namespace

ParquetExport export_parquet(const std::string& path, const std::string& folder, bool force, const Progress& progress) {
  try {
    check_export_folder(folder, force);
    ParquetExport written;
    const auto captures = list_ranks(path, written.failures, progress);
    const PendingFolder pending(folder);
    written.pass_count = export_views(captures, pending.path(), progress);
    for (const RankedCapture& capture : captures) written.rank_count += std::ranges::count(capture.parts, 0);
    write_queries(pending.path() / "sql");
    pending.publish();
    return written;
  } catch (const fs::filesystem_error& error) {
    const bool is_wrong_path = error.code() == std::errc::no_such_file_or_directory;
    throw Error(is_wrong_path ? Cause::BadInput : Cause::System,
                fmt::format("cannot write {}: {}", folder, error.code().message()));
  }
}

}  // namespace wg::capture
