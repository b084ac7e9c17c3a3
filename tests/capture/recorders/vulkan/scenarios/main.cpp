// Runs the scenario named on the command line. Exits with 77, and the reason, where the device cannot run it.
#include <cstdio>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {

bool is_large = false;

void print(const Buffer& buffer) {
  const std::string_view bytes(reinterpret_cast<const char*>(buffer.floats.data()), buffer.floats.size_bytes());
  std::printf("%016zx\n", std::hash<std::string_view>()(bytes));
  std::fflush(stdout);
}

}  // namespace wg::kit

int main(int argc, char** argv) {
  using namespace wg::kit;
  Scenarios scenarios;
  for (const auto some : {command_scenarios, submission_scenarios, binding_scenarios, lifetime_scenarios,
                          value_scenarios, state_scenarios, process_scenarios, growth_scenarios})
    scenarios.merge(some());
  is_large = argc == 3 && argv[2] == std::string_view("large");
  if (argc != (is_large ? 3 : 2) || !scenarios.contains(argv[1])) {
    std::fprintf(stderr, "name one of these scenarios:\n");
    for (const auto& scenario : scenarios) std::fprintf(stderr, "  %s\n", scenario.first.c_str());
    return 2;
  }
  try {
    scenarios.at(argv[1])();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return dynamic_cast<const Unsupported*>(&error) != nullptr ? 77 : 1;
  }
}
