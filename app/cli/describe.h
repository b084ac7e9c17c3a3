// What the commands that read a capture have in common.
#pragma once

#include "app/cli/output.h"
#include "capture/store/records.h"

namespace wg::cli {

// "f16:2x64", as --as takes it.
std::string format_layout(DType dtype, const Shape& shape);
// The same, marked where the type is a guess.
std::string format_layout(const capture::Value& value);
// Six digits, or "-" where there was no finite element.
std::string format_statistic(double statistic);
std::string format_extent(const capture::Extent& extent);

Json to_json(const capture::Extent& extent);
Json to_json(const capture::Snapshot& snapshot);
Json to_json(const std::vector<capture::ByteRange>& changes);

// JSON has no infinity, and null would read as no error.
Json error_json(double error);

// The last value that a flag was given. An empty one, as from an unset variable in CI, must not switch a gate off.
std::optional<double> parse_limit(std::string_view flag, const std::vector<std::string>& given, std::string_view unit);

// Throws where saving to `output` would destroy the capture.
void require_other_file(const std::string& output, const std::string& capture_path);

}  // namespace wg::cli
