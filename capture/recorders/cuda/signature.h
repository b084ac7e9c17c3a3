// What a kernel's name tells: a readable form, a short one, and the types of its parameters.
#pragma once

#include <string>
#include <vector>

namespace wg::cuda_recorder {

struct Signature {
  struct Parameter {
    std::string dtype;  // of it, or of what it points at; empty for a struct
    bool is_pointer = false;
  };
  std::string symbol;
  std::string name;                   // demangled
  std::string short_name;             // "vectorized_elementwise_kernel<GeluCUDAKernelImpl>"
  std::vector<Parameter> parameters;  // none for a name that is not mangled
  std::string dtype;                  // the likeliest for a pointer of no stated type
};

Signature read_signature(const std::string& symbol);
// Of a name that is demangled already. Any other stays whole.
std::string short_name_of(const std::string& name);

}  // namespace wg::cuda_recorder
