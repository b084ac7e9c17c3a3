// The members of a buffer that a shader declares as a struct, each as a value of its own.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct BufferMember {
  std::string name;  // "particles.direction"
  DType dtype = DType::F32;
  int64_t offset = 0;
  Shape shape;  // The arrays around it, and then its own columns and components.
  Shape byte_strides;
};

// As far as they lie wholly within `size` bytes. Empty unless the kernel's SPIR-V gives the slot several.
std::vector<BufferMember> list_members(const Reader& reader, Id pass, int64_t slot, int64_t size);

// It is gathered from `whole` as it is read, so the reader must outlive it. It has statistics of its own.
Value member_value(const Reader& reader, const Value& whole, const BufferMember& member,
                   const Progress& progress = no_progress);

}  // namespace wg::capture
