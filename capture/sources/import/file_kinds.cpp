#include "capture/sources/import/file_kinds.h"

#include <algorithm>
#include <filesystem>

#include "capture/sources/import/nsight_systems.h"
#include "capture/sources/import/xplane.h"
#include "engine/base/file.h"
#include "engine/base/gzip.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSqliteStart = "SQLite format 3\0"sv;

// A format is known by any one of its three signs. In the advice, {0} is the file.
struct OtherFormat {
  std::string_view name;
  std::string_view start;
  std::string_view ending;
  std::string_view mark;  // Near the start.
  std::string_view advice;
};

constexpr std::string_view kExportAdvice = "`nsys export --type sqlite -o trace.sqlite {0}` converts it";
constexpr std::string_view kExportAgain = "`nsys export --type sqlite` on the .nsys-rep gives a file that imports";
constexpr std::string_view kTraceconvAdvice = "Perfetto's `traceconv json {0} trace.json` converts it";
constexpr std::string_view kRocprofAdvice = "`rocprofv3 --output-format json` gives a file that imports";

constexpr auto kOtherFormats = std::to_array<OtherFormat>({
    {"a report of Nsight Systems", "NVIDIA Tegra Profiler Report", ".nsys-rep", "", kExportAdvice},
    {"a report of Nsight Systems", "", ".qdrep", "", kExportAdvice},
    {"an unfinished report of Nsight Systems", "", ".qdstrm", "",
     "`QdstrmImporter -i {0}` makes an .nsys-rep of it, and `nsys export --type sqlite` converts that"},
    {"a report of Nsight Compute", "NVR\0"sv, ".ncu-rep", "",
     "it has no timeline. `ncu --import {0}` prints it, and `warpglass record --counters` reads the same counters"},
    {"an HDF5 file", "\x89HDF", "", "", kExportAgain},
    {"an Arrow file", "ARROW1", ".arrows", "", kExportAgain},
    {"a Parquet file", "PAR1", "", "", kExportAgain},
    {"the JSON export of Nsight Systems", "", "", "\"EXPORT_PRODUCT_NAME\"", kExportAgain},
    {"a table of rocprofv3", R"("Kind",)", "", "", kRocprofAdvice},
    {"a table of rocprofv3", R"("Domain",)", "", "", kRocprofAdvice},
    {"a Perfetto trace", "", ".pftrace", "", kTraceconvAdvice},
    {"a Perfetto trace", "", ".perfetto-trace", "", kTraceconvAdvice},
    {"a Perfetto trace", "", ".proto", "", kTraceconvAdvice},
    {"a capture of RenderDoc", "RDOC", ".rdc", "",
     "`renderdoccmd convert -f {0} -c chrome.json -o trace.json` converts it"},
    {"a tree of Triton's Proton", "", ".hatchet", "",
     "it has only sums. `proton --data trace` writes a trace that imports"},
    {"an execution trace of PyTorch", "", "", "-chakra.",
     "it has no times. torch.profiler's `export_chrome_trace` writes a trace that imports"},
    {"a log of TensorBoard", "", "", "brain.Event:", "the .xplane.pb under plugins/profile beside it imports"},
    {"an ONNX model", "", ".onnx", "", "`warpglass run {0} -o model.wgcap` profiles it"},
    {"compressed with zstd", "\x28\xb5\x2f\xfd", "", "", "`zstd -d {0}` unpacks it"},
    {"compressed with bzip2", "BZh", "", "", "`bzip2 -dk {0}` unpacks it"},
    {"compressed with xz",
     "\xfd"
     "7zXZ",
     "", "", "`xz -dk {0}` unpacks it"},
    {"a ZIP archive", "PK\x03\x04", "", "", "`unzip {0}` unpacks it"},
    {"a tar archive", "", "", "\0ustar"sv, "`tar -xf {0}` unpacks it"},
});

Error refusal_with_advice(const std::string& path, std::string_view name, std::string_view advice) {
  const std::string word = shell_quoted(path.starts_with('-') ? "./" + path : path);
  return bad_input("{} is {}, which cannot be imported as it is: {}", path, name,
                   fmt::format(fmt::runtime(advice), word));
}

void refuse_other_format(const std::string& path, std::string_view start) {
  const std::string name = lower_case(path);
  const auto refuse_if = [&](const auto& has_sign) {
    if (const auto* format = std::ranges::find_if(kOtherFormats, has_sign); format != kOtherFormats.end())
      throw refusal_with_advice(path, format->name, format->advice);
  };
  refuse_if([&](const OtherFormat& format) { return !format.start.empty() && start.starts_with(format.start); });
  refuse_if([&](const OtherFormat& format) {
    return (!format.ending.empty() && name.ends_with(format.ending)) ||
           (!format.mark.empty() && scan::contains(start, format.mark));
  });
  // Perfetto's traces have no signature, but start with the tag of a packet.
  if (start.starts_with('\n') && std::ranges::any_of(start, [](unsigned char byte) { return byte < '\t'; }))
    throw refusal_with_advice(path, "probably a Perfetto trace", kTraceconvAdvice);
}

// Unpacked, if the file is gzipped. Nothing of a pipe, which can be read only once.
std::string first_bytes_of(const std::string& path, bool& is_gzipped) {
  constexpr size_t kBytes = 4096;
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return {};
  GzipReader file(path);
  std::string start(kBytes, '\0');
  start.resize(file.read(start));
  is_gzipped = as_text(map_file(path).span).starts_with("\x1f\x8b");
  return start;
}

}  // namespace

std::optional<std::string> read_any_trace(const std::string& path, const TraceVisitor& visit,
                                          const Progress& progress) {
  bool is_gzipped = false;
  const std::string start = first_bytes_of(path, is_gzipped);
  const bool is_database = start.starts_with(kSqliteStart);
  if (is_gzipped && (is_database || is_xplane(start)))
    throw refusal_with_advice(path, "compressed with gzip", "`gzip -dk {0}` unpacks it");
  if (is_xplane(start) || (start.starts_with('\n') && path.ends_with(".xplane.pb")))
    return read_xplane(path, visit, progress);
  if (is_database) {
    read_nsight_systems(path, visit, progress);
    return std::nullopt;
  }
  // What reads as a trace is one, whatever its name.
  try {
    return read_trace(path, visit, progress);
  } catch (const NotATrace&) {
    refuse_other_format(path, start);
    throw;
  }
}

Error refusal_of_database(const std::string& path, const std::vector<std::string>& tables) {
  const auto has = [&](std::string_view start) {
    return std::ranges::any_of(tables, [&](const std::string& table) { return table.starts_with(start); });
  };
  if (has("rocpd_kernel_dispatch")) {
    return refusal_with_advice(path, "a database of rocprofv3",
                               "`rocpd convert -i {0} --output-format pftrace` and then Perfetto's `traceconv json` "
                               "convert it, and `rocprofv3 --output-format json` gives a file that imports");
  }
  if (has("rocpd_op"))
    return refusal_with_advice(path, "a database of the RPD tracer", "`rpd2tracing.py {0} trace.json` converts it");
  if (has("stringtable") && has("cupti_activity_kind")) {
    return refusal_with_advice(path, "a database of nvprof",
                               "`nsys nvprof PROGRAM` takes nvprof's flags, and its SQLite export imports");
  }
  return bad_input("{} is an SQLite database, but no export of Nsight Systems: it has no table StringIds", path);
}

}  // namespace wg::capture
