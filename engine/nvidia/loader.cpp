#include "engine/nvidia/loader.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <vector>

namespace wg::nvidia {
namespace {

constexpr std::array kMajorVersions{13, 12};

// Without a driver, as when only compiling, any version will do.
int driver_major_version() {
  void* driver = open_driver();
  const auto get_version =
      driver == nullptr ? nullptr : reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDriverGetVersion"));
  int version = 0;
  return get_version != nullptr && get_version(&version) == 0 ? version / 1000 : kMajorVersions.front();
}

// The empty one stands for the loader's path.
std::vector<std::string> toolkit_folders() {
  std::vector<std::string> folders;
  const auto add_toolkit = [&](const std::string& root) {
    for (const char* folder : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"}) folders.push_back(root + folder);
  };
  if (const char* home = std::getenv("CUDA_HOME")) add_toolkit(home);
  folders.emplace_back();
  add_toolkit("/usr/local/cuda");
  return folders;
}

void* open_first(const std::vector<std::string>& files) {
  for (const std::string& folder : toolkit_folders()) {
    for (const std::string& file : files) {
      if (void* library = dlopen((folder + file).c_str(), RTLD_NOW)) return library;
    }
  }
  return nullptr;
}

}  // namespace

void* open_driver() {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver;
}

void* open_toolkit_library(const std::string& name) {
  const std::string unversioned = "lib" + name + ".so";
  const int newest_usable = driver_major_version();
  std::vector<std::string> usable;
  std::vector<std::string> others;
  for (const int version : kMajorVersions) {
    const std::string file = unversioned + "." + std::to_string(version);
    if (void* loaded = dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD)) return loaded;
    (version <= newest_usable ? usable : others).push_back(file);
  }
  others.push_back(unversioned);
  void* library = open_first(usable);
  return library != nullptr ? library : open_first(others);
}

}  // namespace wg::nvidia
