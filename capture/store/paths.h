// Where a new capture goes, so that no other file is lost to it and no two writers share it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/base/descriptor.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Where a capture that replaces another lies until it is complete.
std::string partial_path(std::string_view path);
// That path, if a later run has left its capture there or is still writing it.
std::optional<std::string> later_partial(const std::string& path);

// Refuses a path that exists, unless `force` and it is a capture or empty. Lets a source fail before any long work.
void check_output_path(const std::string& path, bool force);

// Whether anyone reads or changes it, as `record` does to index it after its writer has gone.
bool is_open_anywhere(const std::string& path);
bool has_writer(const std::string& path);
// Refuses a capture that is still being written.
void require_no_writer(const std::string& path);

// For an interruption, so that the user learns where the incomplete capture lies.
std::string interruption_words(const std::string& path);
// The same progress, which is interrupted with those words.
Progress naming_capture(Progress progress, std::string path);

// By its header.
bool is_capture_file(const std::string& path);
// By its ending: .json, .trace or .gz.
bool is_trace_name(std::string_view path);

// Whether the path still names the open file.
bool is_file_at(int descriptor, const std::string& path);

// An empty file for a capture, locked against other writers for as long as this lives.
class ClaimedFile {
 public:
  // Over an existing file, `force` claims the partial path.
  ClaimedFile(const std::string& path, bool force);

  const std::string& path() const { return path_; }
  int descriptor() const { return file_.get(); }
  // False once someone has removed or renamed it.
  bool is_in_place() const { return is_file_at(file_.get(), path_); }
  // Gives the name to a new file, which `fill` gets empty and by another name. If that throws, nothing changes.
  void replace_with(const std::function<void(const std::string& path)>& fill);
  // Replaces what is there, once this file is on the disk.
  void move_to(const std::string& path);
  void remove() const;

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace wg::capture
