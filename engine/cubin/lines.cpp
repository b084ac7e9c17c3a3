// Every kernel's sequence of lines starts at address 0, and only a relocation tells whose it is. libdw merges them, so
// the line programs (DWARF 2 to 4, section 6.2) are run here.
#include "engine/cubin/lines.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/cubin/elf_file.h"

namespace wg {
namespace {

// What is left of a section. Past its end, it gives zeros.
struct Bytes {
  std::string_view rest;

  Bytes take(uint64_t size) {
    const Bytes part{rest.substr(0, size)};
    rest.remove_prefix(part.rest.size());
    return part;
  }

  template <typename Number>
  Number fixed() {
    Number number{};
    const std::string_view part = take(sizeof number).rest;
    if (part.size() == sizeof number) std::memcpy(&number, part.data(), sizeof number);
    return number;
  }

  uint64_t leb128(bool has_sign = false) {
    uint64_t number = 0;
    for (int shift = 0; shift < 63; shift += 7) {
      const auto byte = fixed<uint8_t>();
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return has_sign && byte >= 0x40 ? number | ~uint64_t{0} << (shift + 7) : number;
    }
    return number;
  }

  std::string_view text() {
    const std::string_view found = take(rest.find('\0')).rest;
    take(1);
    return found;
  }
};

struct LineRow {
  uint64_t offset = 0;
  uint64_t file = 1;
  uint64_t line = 1;
  // NVIDIA's additions: the row of the call that was inlined, from 1 in its sequence, and a place in ".debug_str".
  uint64_t call = 0;
  uint64_t function = 0;
};

struct LineTable {
  std::vector<std::string> files{""};
  std::vector<uint64_t> file_sizes{0};
  std::vector<LineRow> rows;
};

struct LineHeader {
  uint8_t instruction_bytes = 0;
  int8_t line_base = 0;
  uint8_t line_range = 0;
  std::string_view operand_counts;  // Of the standard opcodes, from 1.
  std::vector<std::string> files{""};
  std::vector<uint64_t> file_sizes{0};
};

LineHeader take_header(Bytes& unit) {
  const auto version = unit.fixed<uint16_t>();
  Bytes bytes = unit.take(unit.fixed<uint32_t>());
  LineHeader header{bytes.fixed<uint8_t>()};
  if (version > 4) return header;
  bytes.take(version == 4 ? 2 : 1);
  header.line_base = bytes.fixed<int8_t>();
  header.line_range = bytes.fixed<uint8_t>();
  header.operand_counts = bytes.take(bytes.fixed<uint8_t>() - 1).rest;
  std::vector<std::string_view> folders{""};
  for (std::string_view folder; !(folder = bytes.text()).empty();) folders.push_back(folder.substr(0, 4096));
  for (std::string_view name; !(name = bytes.text()).empty();) {
    const uint64_t folder = bytes.leb128();
    const bool is_relative = folder != 0 && folder < folders.size() && name[0] != '/';
    header.files.push_back((is_relative ? std::string(folders[folder]) + "/" : "").append(name));
    bytes.leb128();  // Its time.
    header.file_sizes.push_back(bytes.leb128());
  }
  return header;
}

// The rows of the sequence whose address lies at one of `starts`.
std::vector<LineRow> run_line_program(const LineHeader& header, Bytes program, const std::set<const char*>& starts) {
  enum Standard { kExtended, kCopy, kAdvancePc, kAdvanceLine, kSetFile, kConstantAddPc = 8, kFixedAdvancePc };
  enum Extended { kEndSequence = 1, kSetAddress, kInlinedCall = 0x90 };
  const int first_special = static_cast<int>(header.operand_counts.size()) + 1;
  std::vector<LineRow> rows;
  bool is_wanted = false;
  for (LineRow row; header.line_range != 0 && !program.rest.empty();) {
    const int opcode = program.fixed<uint8_t>();
    if (opcode >= first_special || opcode == kConstantAddPc) {
      const int step = (opcode >= first_special ? opcode : 255) - first_special;
      row.offset += step / header.line_range * header.instruction_bytes;
      if (opcode < first_special) continue;
      row.line += header.line_base + step % header.line_range;
      rows.push_back(row);
      continue;
    }
    switch (opcode) {
      case kCopy: rows.push_back(row); break;
      case kAdvancePc: row.offset += program.leb128() * header.instruction_bytes; break;
      case kAdvanceLine: row.line += program.leb128(true); break;
      case kSetFile: row.file = program.leb128(); break;
      case kFixedAdvancePc: row.offset += program.fixed<uint16_t>(); break;
      case kExtended: {
        Bytes extended = program.take(program.leb128());
        const int kind = extended.fixed<uint8_t>();
        if (kind == kEndSequence && is_wanted) return rows;
        if (kind == kEndSequence) {
          rows.clear();
          row = {};
        } else if (kind == kSetAddress) {
          is_wanted |= starts.contains(extended.rest.data());
          row.offset = extended.fixed<uint64_t>();
        } else if (kind == kInlinedCall) {
          row.call = extended.leb128();
          row.function = extended.leb128();
        }
        break;
      }
      default:
        for (int operand = 0; operand < header.operand_counts[opcode - 1]; ++operand) program.leb128();
    }
  }
  return {};
}

LineTable read_table(const ElfFile& file, const std::string& name, std::string_view symbol) {
  Bytes section{file.section(name)};
  const std::vector<ElfFile::Symbol> symbols = file.symbols();
  std::set<const char*> starts;
  for (const bool has_addends : {false, true}) {
    for (Bytes relocations{file.section((has_addends ? ".rela" : ".rel") + name)}; !relocations.rest.empty();) {
      const auto relocation = relocations.fixed<Elf64_Rel>();
      const uint64_t index = ELF64_R_SYM(relocation.r_info);
      if (index < symbols.size() && symbols[index].name == symbol && relocation.r_offset < section.rest.size())
        starts.insert(&section.rest[relocation.r_offset]);
      relocations.take(has_addends ? sizeof(int64_t) : 0);
    }
  }
  while (!starts.empty() && !section.rest.empty()) {
    Bytes unit = section.take(section.fixed<uint32_t>());
    LineHeader header = take_header(unit);
    std::vector<LineRow> rows = run_line_program(header, unit, starts);
    if (!rows.empty()) return {std::move(header.files), std::move(header.file_sizes), std::move(rows)};
  }
  return {};
}

}  // namespace

const CubinLines::Row* CubinLines::row_at(uint64_t offset) const {
  const auto next = std::ranges::upper_bound(rows, offset, {}, &Row::offset);
  return next != rows.begin() ? &*std::prev(next) : nullptr;
}

CubinLines cubin_lines(std::string_view cubin, std::string_view symbol) {
  constexpr size_t kLongestName = 1024;
  const ElfFile file(cubin);
  LineTable source = read_table(file, ".debug_line", symbol);
  const std::string_view names = file.section(".debug_str");
  CubinLines lines{std::move(source.files), std::move(source.file_sizes)};
  std::map<uint64_t, CubinLines::Row> changes;
  for (const LineRow& row : source.rows) {
    const auto index = static_cast<uint32_t>(lines.locations.size());
    CubinLines::Location location{row.file < lines.files.size() ? static_cast<uint32_t>(row.file) : 0,
                                  static_cast<int>(row.line), row.call < index ? static_cast<uint32_t>(row.call) : 0};
    if (location.inlined_at != 0 && row.function < names.size())
      location.function = Bytes{names.substr(row.function, kLongestName)}.text();
    lines.locations.push_back(std::move(location));
    changes[row.offset].location = index;
  }
  for (const LineRow& row : read_table(file, ".nv_debug_line_sass", symbol).rows)
    changes[row.offset].ptx_line = static_cast<int>(row.line);

  CubinLines::Row current;
  for (const auto& [offset, change] : changes) {
    current.offset = offset;
    if (change.location != 0) current.location = change.location;
    if (change.ptx_line != 0) current.ptx_line = change.ptx_line;
    lines.rows.push_back(current);
  }
  return lines;
}

}  // namespace wg
