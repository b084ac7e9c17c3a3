// The emulator's speed on one core, with no checks and with all, and the time to reach the thread that writes one
// element of a 4096-cubed matmul. The kernels are GLSL, compiled without optimisation as `glslc -g` does.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "engine/emulator/checks/checks.h"
#include "engine/emulator/checks/non_finite.h"
#include "engine/emulator/writer_search.h"
#include "tests/engine/emulator/kernel.h"

namespace wg::emulator {
namespace {

constexpr uint32_t kSide = 4096;

struct Workload {
  const char* name;
  Dim3 grid;
  const char* body;
};

// Each has workgroups of 256 threads, and the matmuls square x.
const Workload kWorkloads[] = {
    {"GELU", {kSide * kSide / 256, 1, 1}, R"(void main() {
       float v = x[i];
       y[i] = 0.5 * v * (1 + tanh(0.79788 * (v + 0.044715 * v * v * v)));
     })"},
    {"naive matmul", {kSide / 16, kSide / 16, 1}, R"(void main() {
       uint row = gl_WorkGroupID.y * 16 + l / 16, column = gl_WorkGroupID.x * 16 + l % 16;
       float sum = 0;
       for (uint k = 0; k < 4096; ++k) sum += x[row * 4096 + k] * x[k * 4096 + column];
       y[row * 4096 + column] = sum;
     })"},
    {"tiled matmul", {kSide / 64, kSide / 64, 1}, R"(shared float a[64][16], b[16][64];
     void main() {
       uvec2 corner = gl_WorkGroupID.xy * 64;
       mat4 sums = mat4(0);
       for (uint first = 0; first < 4096; first += 16) {
         for (uint at = l; at < 1024; at += 256) {
           a[at / 16][at % 16] = x[(corner.y + at / 16) * 4096 + first + at % 16];
           b[at / 64][at % 64] = x[(first + at / 64) * 4096 + corner.x + at % 64];
         }
         barrier();
         uint r = l / 16 * 4, c = l % 16 * 4;
         for (uint k = 0; k < 16; ++k)
           sums += outerProduct(vec4(a[r][k], a[r + 1][k], a[r + 2][k], a[r + 3][k]), vec4(b[k][c], b[k][c + 1], b[k][c + 2], b[k][c + 3]));
         barrier();
       }
       for (uint at = 0; at < 16; ++at)
         y[(corner.y + l / 16 * 4 + at / 4) * 4096 + corner.x + l % 16 * 4 + at % 4] = sums[at % 4][at / 4];
     })"},
};

double processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Millions of thread-instructions a second, over whole workgroups.
double measure(Kernel& kernel, const std::vector<Observer*>& observers) {
  constexpr uint64_t kLeastInstructions = 50'000'000;
  const double start = processor_seconds();
  Workgroup workgroup(kernel.program, kernel.launch, observers);
  uint64_t instructions = 0;
  for (uint64_t index = 0; instructions < kLeastInstructions; ++index)
    instructions += workgroup.run(id_of(index, kernel.launch.grid)).thread_instructions;
  return static_cast<double>(instructions) / (processor_seconds() - start) / 1e6;
}

void report(const Workload& workload, uint32_t subgroup_size) {
  Kernel kernel(workload.body, uint64_t{kSide} * kSide);
  kernel.threads = 256;
  kernel.launch.grid = workload.grid;
  kernel.launch.subgroup_size = subgroup_size;
  std::vector<float> x(kernel.count);
  std::minstd_rand random(1);
  std::ranges::generate(x, [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  kernel.set_x(x);
  kernel.lower();

  const Checks checks(kernel.program);
  NonFiniteWatch watch(kernel.program);
  std::vector<Observer*> observers = checks.observers();
  observers.push_back(&watch);
  const double bare = measure(kernel, {});
  const double checked = measure(kernel, observers);

  const double start = processor_seconds();
  const Writer writer =
      find_writer(kernel.program, kernel.launch, kernel.y_address() + 4 * (3001 * kSide + 1777)).value();
  const double found = processor_seconds();
  Workgroup(kernel.program, kernel.launch).run(writer.thread.workgroup);
  fmt::print("{:<14}{:>9}{:>12.0f}{:>13.0f}{:>15.3f}{:>19.3f}\n", workload.name, subgroup_size, bare, checked,
             found - start, processor_seconds() - found);
}

}  // namespace
}  // namespace wg::emulator

int main() {
  fmt::print("kernel         subgroup  M/s, bare  M/s, checked  s, find writer  s, run its workgroup\n");
  for (const auto& workload : wg::emulator::kWorkloads) {
    for (const uint32_t subgroup_size : {8, 32}) wg::emulator::report(workload, subgroup_size);
  }
}
