// Each reader of other people's files, with all that the commands then do with what it has read.
#pragma once

#include <string>
#include <vector>

namespace wg::fuzz {

struct Subject {
  std::string_view name;
  void (*read)(std::string_view input);
  std::vector<std::string> (*seeds)();  // Sound inputs.
};

const std::vector<Subject>& subjects();
const Subject& subject_named(std::string_view name);

// The message for the user, or nothing where the input is taken. Any other exception passes, since it is a fault.
std::string refusal_of(const Subject& subject, std::string_view input);

// Random bytes would never get past SQLite, so a capture's input is a list of edits, one to a line, after the name of
// the capture to start from:
//   TABLE COLUMN ROW VALUE   sets a cell, and with row 0 the whole column
//   TABLE - ROW              deletes
//   byte OFFSET VALUE        in the file
//   index OFFSET VALUE       in the index, with its checksum made to fit
void read_capture(std::string_view edits);
std::vector<std::string> capture_seeds();

// A path in a folder that lasts as long as the process, and the file there.
std::string scratch_path(const std::string& name);
std::string scratch_file(const std::string& name, std::string_view content);

}  // namespace wg::fuzz
