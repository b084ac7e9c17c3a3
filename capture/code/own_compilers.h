// How the compilers that come as libraries are called: `warpglass compile-step NAME ARGUMENT...`, with these files in
// the working folder. The log goes to standard output.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace wg::capture::own {

constexpr std::string_view kCommand = "compile-step";

// A FLAG is -IFOLDER or -DNAME=VALUE.

// "shaderc" FILE ENTRY FLAG... makes kSpirv. HLSL's b, t, u and s registers would share bindings unshifted.
constexpr int kTextureShift = 100;
constexpr int kUavShift = 200;
constexpr int kSamplerShift = 300;
constexpr const char* kSpirv = "kernel.spv";

// "validate" reads kSpirv.

// "nvrtc" ARCHITECTURE FLAG... reads kCuda, and makes kPtx and kCubin.
constexpr const char* kCuda = "kernel.cu";
constexpr const char* kPtx = "kernel.ptx";
constexpr const char* kCubin = "kernel.cubin";

// "radv" FAMILY ENTRY reads kSpirv, and the bytes of each specialisation constant that has a file.
// It writes kDriver before it compiles, and then the others.
inline std::string constant_file(uint32_t id) { return "constant" + std::to_string(id); }
constexpr const char* kDriver = "driver";
constexpr const char* kStatistics = "statistics";  // A line for each: VALUE NAME
constexpr const char* kRadvStages[] = {"nir", "aco", "amd"};

// HLSL that is written for Vulkan keeps its own numbers, which glslang would shift like a register's.
inline bool states_bindings(std::string_view hlsl) { return hlsl.find("vk::binding") != std::string_view::npos; }

}  // namespace wg::capture::own
