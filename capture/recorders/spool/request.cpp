#include "capture/recorders/spool/request.h"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "capture/recorders/spool/encoding.h"

namespace wg::spool {

bool Request::chooses_names(const std::vector<std::string>& names) const {
  return only.empty() || std::ranges::any_of(only, [&](const std::string& glob) {
           return std::ranges::any_of(names, [&](const std::string& name) {
             return name == glob || fnmatch(glob.c_str(), name.c_str(), 0) == 0;
           });
         });
}

// A letter for each half of a byte, so that any shell hands it on.
std::string to_environment(const Request& request) {
  std::string bytes;
  encode(bytes, request);
  std::string text = kRequestVariable;
  text += '=';
  for (const unsigned char byte : bytes)
    text += {static_cast<char>('a' + byte / 16), static_cast<char>('a' + byte % 16)};
  return text;
}

std::optional<Request> request_from_environment() {
  const char* text = std::getenv(kRequestVariable);
  if (text == nullptr) return std::nullopt;
  std::string bytes;
  for (; text[0] != 0 && text[1] != 0; text += 2) bytes += static_cast<char>((text[0] - 'a') * 16 + (text[1] - 'a'));
  try {
    Request request;
    std::string_view rest = bytes;
    decode(rest, request);
    if (request.process != 0 && request.process != getpid()) return std::nullopt;
    return request;
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
}

}  // namespace wg::spool
