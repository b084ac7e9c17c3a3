#include "capture/sources/flags/flags.h"

#include <stdexcept>

namespace wg::capture {
namespace {

using enum Flag::Kind;

FlagSection value_flags(const std::string& kept_by_default, const std::string& names) {
  return {
      "Values",
      {{"--buffers", "Keep", Choice, kept_by_default, "What to keep of each pass's buffers", {"none", "stats", "all"}},
       {"--budget", "Budget", Text, "2GiB", "The most bytes of buffers to keep; statistics are always kept"},
       {"--only", "Only", Globs, "every name", "Keep buffers only for the " + names + " that match this glob"}}};
}

FlagSection measuring_flags() {
  return {"Measure",
          {{"--device", "Device", Choice, "the best one present", "cpu, vulkan[:N] or cuda[:N]"},
           {"--runs", "Timed runs", Number, "20",
            "How many runs to time; a slow model gets fewer unless this is given, and 0 takes only values"},
           {"--check",
            "Check every group against the reference",
            Switch,
            {},
            "Compare every group with the reference, and exit with 1 on any fault"},
           {"--counters",
            "Read hardware counters (CUDA)",
            Switch,
            {},
            "On CUDA, read the hardware counters of the passes that --only chooses"},
           {"--no-fuse", "One group to a node (no fusion)", Switch, {}, "Give each node a group of its own"},
           {"--no-fuse=", "Do not fuse", Globs, "no node",
            "Give only the nodes that match this glob a group of their own"}}};
}

FlagSection tuning_flags() {
  return {"Tuning",
          {{"--tune",
            "Tune kernels",
            Choice,
            "on a GPU",
            "Choose kernels by timing their variants; `again` ignores the cache",
            {"on", "off", "again"}},
           {"--tune-seconds", "Seconds", Number, "3 to 10", "The time for tuning a model, with compiling"}}};
}

FlagSection precision_flags() {
  return {
      "Precision",
      {{"--precision",
        "Activations",
        Choice,
        "fp32",
        "How activations are stored; sums are kept in fp32. tf32 is fp32 with matmuls on tensor cores",
        {"fp32", "fp16", "bf16", "tf32"}},
       {"--keep-fp32", "Keep in fp32", Globs, "no node", "Store the groups of the nodes that match this glob in fp32"},
       {"--weights",
        "Weights",
        Choice,
        "as in the model",
        "Pack the weights of matmuls, convolutions and embeddings",
        {"fp16", "bf16", "fp8", "fp4", "int8", "int4"}},
       {"--block", "Block", Number, "32", "How many packed weights share a scale"}}};
}

FlagSection extent_flags() {
  return {"Extent",
          {{"--from", "From", Globs, "the inputs", "Start at this node, or with this tensor"},
           {"--to", "To", Globs, "the outputs", "End after this node, or with this tensor"},
           {"--tokens", "Tokens", Number, "one step",
            "Feed a decoder its cache and its likeliest token, for this many tokens"}}};
}

FlagSection file_flags() {
  return {"Files",
          {{"--inputs", "Inputs folder", Folder, "none", "A folder of input_N.pb or NAME.npy files"},
           {"--seed", "Seed", Number, "0", "The seed for inputs that are not given"},
           {"--outputs", "Outputs folder", Folder, "none",
            "A folder, or an .npz file, to write the model's outputs to under their names"},
           {"--self-contained",
            "Keep large weights inside the capture",
            Switch,
            {},
            "Keep large weights inside the capture, and not in a folder that captures share"}}};
}

FlagSection recorded_value_flags() {
  FlagSection section = value_flags("none", "kernels or labels");
  section.flags.push_back(
      {"--passes", "Passes", Text, "all", "A:B, keep buffers only from pass A to pass B, counted from 1"});
  section.flags.push_back({"--stop-on",
                           "Stop on",
                           Choice,
                           "none",
                           "End the program at its first fault, keeping that pass's inputs and code",
                           {"none", "fault"}});
  section.flags.push_back({"--no-source",
                           "Leave out the text of my source files",
                           Switch,
                           {},
                           "Do not keep the text of the source files that stacks name"});
  return section;
}

FlagSection part_flags() {
  return {
      "Part of a long job",
      {{"--iterations", "Iterations", Text, "all", "A:B, record only from iteration A to iteration B, counted from 1"},
       {"--delay", "Delay", Text, "none", "Start to record after this many seconds"},
       {"--duration", "Duration", Text, "to the end", "Record for this many seconds"},
       {"--range", "Range", Text, "anywhere",
        "Record only inside the NVTX or record_function ranges, or the Vulkan labels, of this name or glob"},
       {"--last", "Last seconds", Text, "all", "Keep only this many seconds of the end"},
       {"--on-signal", "On request", Text, "none",
        "Record nothing but this many iterations each time that `warpglass record` gets SIGUSR1"},
       {"--profiler-api",
        "Follow cudaProfilerStart and cudaProfilerStop",
        Switch,
        {},
        "Record only between the program's calls of cudaProfilerStart and cudaProfilerStop"}}};
}

FlagSection cuda_flags() {
  return {"CUDA",
          {{"--code",
            "Keep the kernels' cubin and PTX",
            Switch,
            {},
            "Keep each launched CUDA kernel's cubin, and its PTX where the program holds any"},
           {"--counters",
            "Read hardware counters",
            Switch,
            {},
            "Read the hardware counters of the CUDA kernels that --only and --passes choose"},
           {"--sample",
            "Sample stalls",
            Switch,
            {},
            "Sample where CUDA kernels wait, by instruction and source line; this keeps their code too"},
           {"--memory",
            "Follow memory",
            Switch,
            {},
            "Keep each allocation of device memory, the driver's and PyTorch's, with its scope and stack"}}};
}

}  // namespace

const FlagSection& host_flags() {
  static const FlagSection section{"Machine",
                                   {{"--host", "SSH host", Text, "this machine",
                                     "Work on that machine, named as ssh takes it, which has Warpglass or its bundle"},
                                    {"--host-program", "Warpglass there", Text, "on the PATH, or ~/warpglass",
                                     "The unpacked bundle there, or its program"}}};
  return section;
}

const std::vector<FlagSection>& run_flags() {
  static const std::vector sections{measuring_flags(), tuning_flags(),
                                    precision_flags(), value_flags("all", "nodes, modules, kernels or tensors"),
                                    extent_flags(),    file_flags()};
  return sections;
}

const std::vector<FlagSection>& record_flags() {
  static const std::vector sections{recorded_value_flags(), part_flags(), cuda_flags()};
  return sections;
}

const Flag& find_flag(const std::vector<FlagSection>& sections, std::string_view name) {
  for (const FlagSection& section : sections) {
    for (const Flag& flag : section.flags) {
      if (flag.name == name) return flag;
    }
  }
  throw std::logic_error("there is no flag " + std::string(name));
}

}  // namespace wg::capture
