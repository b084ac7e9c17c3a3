// Writes what a process's recorder tells of device memory.
#pragma once

#include "capture/sources/program/labels.h"
#include "capture/sources/program/origins.h"
#include "capture/store/allocation_log.h"

namespace wg::capture {

class ProcessMemory {
 public:
  // All of these are the process's own, with the capture's ids by its recorder's.
  ProcessMemory(Recording& recording, Labels& labels, LaunchOrigins& origins,
                std::unordered_map<spool::Id, Id>& devices, IdTable<Id>& buffers)
      : recording_(recording), labels_(labels), origins_(origins), devices_(devices), buffers_(buffers) {}

  void take(const spool::MemoryEvents& batch);
  void take(const spool::MemoryRefusal& refusal);

 private:
  Allocation allocation_of(const spool::MemoryEvent& event);
  void take(const spool::MemoryEvent& event, const std::string& text);

  Recording& recording_;
  Labels& labels_;
  LaunchOrigins& origins_;
  std::unordered_map<spool::Id, Id>& devices_;
  IdTable<Id>& buffers_;
  AllocationLog log_{recording_.writer};
};

}  // namespace wg::capture
