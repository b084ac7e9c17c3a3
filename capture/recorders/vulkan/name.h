// The name that the program gives an object, which it may do at any time and from any thread.
#pragma once

#include <mutex>
#include <string>

namespace wg::layer {

class Name {
 public:
  void set(const char* text) {
    const std::scoped_lock lock(mutex_);
    text_ = text == nullptr ? "" : text;
  }

  std::string get() const {
    const std::scoped_lock lock(mutex_);
    return text_;
  }

 private:
  mutable std::mutex mutex_;
  std::string text_;
};

}  // namespace wg::layer
