// Where the instructions of XLA's programs come from: the scopes and the Python frames that JAX noted as it traced
// them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace wg::capture {

// "encoder.dense" of "jit(step)/transpose(jvp(encoder))/dense/dot_general".
std::string module_of_op_name(std::string_view op_name);

class HloOrigins {
 public:
  struct Origin {
    std::string instruction;  // Empty where it is not known.
    std::string module;
    std::string frames;  // As "model.py(41): forward", parted by semicolons, the innermost first.
  };

  // The bytes of an HloProto, which must outlive this.
  void add(int64_t program_id, std::string_view proto) { programs_[program_id].proto = proto; }
  // By an instruction's name, or by that of its kernel. Throws WireDamage.
  Origin find(int64_t program_id, std::string_view name);

 private:
  struct Program {
    std::string_view proto;
    bool is_read = false;
    std::unordered_map<std::string, std::string_view> instructions;  // By their names as kernels spell them.
    // The module's index of stack frames, by field number: files, functions, locations and frames.
    std::map<uint64_t, std::vector<std::string_view>> tables;

    void read();
    std::string frames_of(std::string_view metadata);
  };

  std::map<int64_t, Program> programs_;
};

}  // namespace wg::capture
