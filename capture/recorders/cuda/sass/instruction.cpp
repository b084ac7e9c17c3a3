#include "capture/recorders/cuda/sass/instruction.h"

#include <array>
#include <cstring>
#include <initializer_list>

namespace wg::cuda_recorder::sass {
namespace {

// The low nine bits, under nvdisasm's names.
// clang-format off
enum Opcode : uint16_t {
  MOV = 0x002, P2R, R2P, CS2R, VOTE, SEL, FSEL, FMNMX, FSET, FSETP, ISETP, VIMNMX3 = 0x00f, IADD3, LEA, LOP3, IABS,
  PRMT = 0x016, IMNMX, SHF = 0x019, SGXT, BMSK, PLOP3, FMUL = 0x020, FADD, FSWZADD, FFMA, IMAD, IMAD_WIDE, IDP, IMAD_HI,
  DMUL, DADD, DSETP, DFMA, PREEXIT = 0x02d, ACQBULK, ELECT, HADD2, HFMA2, HMUL2, HSET2, HSETP2, HFMA2_MMA, VIADD, IMMA,
  I2I, I2IP, MOVM, LDSM, HMMA, BMMA, F2FP, DMMA, HMNMX2, F2IP = 0x043, STSM, I2FP, VIADDMNMX, VIMNMX = 0x048,
  UVIMNMX = 0x04a, UFSEL = 0x051, UFSETP = 0x053, UFADD, UFFMA, UFMUL, UI2F = 0x05a, UI2FP = 0x05e, QMMA = 0x07a,
  UMOV = 0x082, UP2UR, UR2UP, UIMNMX, VOTEU, USEL, UISETP = 0x08c, UIADD3 = 0x090, ULEA, ULOP3,
  UPRMT = 0x096, UIADD3_64, USHF = 0x099, USGXT, UBMSK, UPLOP3, UIMAD = 0x0a4, UIMAD_WIDE, ULDC = 0x0b9,
  ULDC_INDEXED = 0x0bb, UFLO = 0x0bd, UBREV, UPOPC, R2UR = 0x0ca, FLO = 0x100, BREV, FCHK, F2F = 0x104, F2I, I2F, FRND,
  MUFU, POPC, F2F_64 = 0x110, F2I_64, I2F_64, FRND_64, NOP = 0x118, S2R, DEPBAR, ENDCOLLECTIVE, B2R, BAR,
  BSYNC = 0x141, BREAK, CALL_ABS, CALL_REL, BSSY, YIELD, BRA, WARPSYNC, BRX, JMP, JMX = 0x14c, EXIT, LEPC, RET = 0x150,
  BMOV_FROM = 0x155, BMOV_TO, BRXU = 0x158, JMXU, BPT = 0x15c, NANOSLEEP, LD = 0x180, LDG, LDC, LDL, LDS, ST, STG, STL,
  STS, SHFL, ATOM, ATOM_CAS, ATOMS, ATOMS_CAS, RED, CCTL, MEMBAR = 0x192, MATCH = 0x1a1, ATOM_FLOAT, ATOMG_FLOAT,
  RED_FLOAT = 0x1a6, SYNCS, ATOMG, ATOMG_CAS, QSPC, ERRBAR, LDCU, LDGSTS = 0x1ae, LDGDEPBAR, ARRIVES, SYNCS_CCTL,
  SYNCS_EXCH, UTMALDG = 0x1b4, UTMASTG, UTMAREDG, UTMACMDFLUSH, UTMAPF, UTMACCTL, UBLKCP, STAS = 0x1bd, R2UR_OLD = 0x1c2,
  S2UR, REDUX, WARPGROUP, FENCE, UCGABAR, USETMAXREG, USETSHMSZ, HGMMA = 0x1f0, IGMMA, BGMMA, QGMMA,
};
// clang-format on

// From sm_100 on, this number is an addition of 32 or 64 bits.
constexpr Opcode IADD = HFMA2_MMA;  // NOLINT(readability-identifier-naming)
constexpr int kFirstBlackwell = 100;

constexpr std::array<Effect, 512> kEffects = [] {
  std::array<Effect, 512> effects{};
  const auto set = [&](Effect effect, std::initializer_list<Opcode> opcodes) {
    for (const Opcode opcode : opcodes) effects[opcode] = effect;
  };
  // Texture reads lie below these. What else lies among them and is not named below may write memory.
  for (size_t opcode = LD; opcode < R2UR_OLD; ++opcode) effects[opcode] = Effect::OtherStore;
  set(Effect::None, {R2P, FSETP, ISETP, PLOP3, DSETP, HSETP2, UR2UP, UISETP, UFSETP, UPLOP3, FCHK, ELECT});
  set(Effect::None, {PREEXIT, ACQBULK, NOP, DEPBAR, ENDCOLLECTIVE, BAR, BSYNC, BREAK, BSSY, YIELD, WARPSYNC, BMOV_TO});
  set(Effect::None, {BPT, NANOSLEEP, CCTL, MEMBAR, ERRBAR, LDGDEPBAR, ARRIVES, SYNCS_CCTL, SYNCS_EXCH, STAS});
  set(Effect::None, {UTMACMDFLUSH, UTMAPF, UTMACCTL, WARPGROUP, FENCE, UCGABAR, USETMAXREG, USETSHMSZ});
  set(Effect::Move, {MOV, UMOV});
  set(Effect::Select, {SEL, USEL, FSEL, UFSEL, IMNMX, UIMNMX, VIMNMX, UVIMNMX, HMNMX2});
  set(Effect::Shuffle, {SHFL, R2UR, R2UR_OLD, REDUX, MOVM});
  set(Effect::Add, {IADD3, UIADD3, UIADD3_64});
  set(Effect::AddTwo, {VIADD});
  set(Effect::MultiplyAdd, {IMAD, IMAD_WIDE, UIMAD, UIMAD_WIDE});
  set(Effect::ShiftAdd, {LEA, ULEA});
  set(Effect::Bitwise, {LOP3, ULOP3, PRMT, UPRMT, SHF, USHF});
  set(Effect::Integer, {P2R, UP2UR, VOTE, VOTEU, IABS, SGXT, USGXT, BMSK, UBMSK, IDP, IMAD_HI, I2I, I2IP, F2IP, FLO});
  set(Effect::Integer,
      {UFLO, BREV, UBREV, POPC, UPOPC, F2I, F2I_64, VIADDMNMX, S2R, S2UR, B2R, BMOV_FROM, MATCH, QSPC});
  set(Effect::Integer, {VIMNMX3});
  set(Effect::Clear, {CS2R, LEPC, SYNCS});
  set(Effect::Float, {FMNMX, FSET, FMUL, FADD, FSWZADD, FFMA, MUFU, DMUL, DADD, DFMA, HADD2, HFMA2, HMUL2, HSET2});
  set(Effect::Float, {HFMA2_MMA, F2FP, I2FP, F2F, I2F, FRND, F2F_64, I2F_64, FRND_64});
  set(Effect::Float, {UFADD, UFFMA, UFMUL, UI2F, UI2FP});
  set(Effect::Matrix, {HMMA, IMMA, BMMA, DMMA, QMMA, HGMMA, IGMMA, BGMMA, QGMMA});
  set(Effect::LoadConstant, {LDC, ULDC, ULDC_INDEXED, LDCU});
  set(Effect::LoadGlobal, {LD, LDG});
  set(Effect::LoadShared, {LDS, LDSM, ATOMS, ATOMS_CAS});
  set(Effect::LoadLocal, {LDL});
  set(Effect::StoreGlobal, {ST, STG});
  set(Effect::StoreShared, {STS, STSM});
  set(Effect::StoreLocal, {STL});
  set(Effect::Atomic, {ATOM, ATOM_CAS, ATOM_FLOAT, ATOMG, ATOMG_CAS, ATOMG_FLOAT});
  set(Effect::Reduction, {RED, RED_FLOAT});
  set(Effect::CopyToShared, {LDGSTS});
  set(Effect::BulkCopy, {UBLKCP});
  set(Effect::TensorLoad, {UTMALDG});
  set(Effect::TensorStore, {UTMASTG});
  set(Effect::TensorReduction, {UTMAREDG});
  set(Effect::Branch, {BRA});
  set(Effect::IndirectBranch, {BRX, BRXU});
  set(Effect::Call, {CALL_REL});
  set(Effect::ExternalCall, {CALL_ABS});
  set(Effect::Return, {RET});
  set(Effect::Exit, {EXIT});
  set(Effect::OtherJump, {JMP, JMX, JMXU});
  return effects;
}();

// The forms say what bits 32 to 63 hold, and whether that is operand b or c. Bits 64 to 71 are the other one's
// register.
enum Form : uint8_t { RegisterB = 1, ImmediateC, ConstantC, ImmediateB, ConstantB, UniformB, UniformC };

bool holds_c(uint32_t form) { return form == ImmediateC || form == ConstantC || form == UniformC; }

}  // namespace

Operand Operand::next(int words) const {
  if (kind == Kind::Register && number + words < kRegisterCount) return {kind, number + words};
  if (kind == Kind::Constant) return {kind, number + int64_t{4} * words, bank};
  return words == 0 ? *this : Operand{};
}

Instruction::Instruction(std::string_view bytes, int architecture) : architecture_(architecture) {
  std::memcpy(&low_, bytes.data(), sizeof low_);
  std::memcpy(&high_, bytes.data() + sizeof low_, sizeof high_);
  effect_ = kEffects[opcode()];
  if (opcode() == IADD && architecture >= kFirstBlackwell) {
    effect_ = Effect::AddTwo;
  } else if ((opcode() == HFMA2 || opcode() == HFMA2_MMA) && form() == ImmediateC && a().kind == Operand::Kind::Zero) {
    // 0 * 0 + constant is how the compiler sets a register while the integer unit is busy.
    effect_ = Effect::MultiplyAdd;
  } else if (effect_ == Effect::Call && form() != ImmediateB) {
    effect_ = Effect::OtherJump;
  }
}

bool Instruction::is_uniform() const {
  return (opcode() >= UMOV && opcode() <= UPOPC) || (opcode() >= UVIMNMX && opcode() <= UI2FP);
}

uint32_t Instruction::bits(int first, int count) const {
  const uint64_t word = first < 64 ? low_ >> first : high_ >> (first - 64);
  return static_cast<uint32_t>(word & ((uint64_t{1} << count) - 1));
}

int64_t Instruction::signed_bits(int first, int count) const {
  return int64_t{bits(first, count)} - (int64_t{bits(first + count - 1, 1)} << count);
}

Operand Instruction::plain_at(int first) const {
  constexpr uint32_t kZero = 255;
  return bits(first, 8) == kZero ? Operand{} : Operand{Operand::Kind::Register, bits(first, 8)};
}

Operand Instruction::uniform_at(int first) const {
  const int width = architecture_ >= kFirstBlackwell ? 8 : 6;
  const int64_t number = kFirstUniformRegister + bits(first, width);
  const bool is_zero = bits(first, width) == (1U << width) - 1 || number >= kRegisterCount;
  return is_zero ? Operand{} : Operand{Operand::Kind::Register, number};
}

Operand Instruction::middle_field() const {
  switch (form()) {
    case ImmediateB:
    case ImmediateC: return {Operand::Kind::Immediate, signed_bits(32, 32)};
    case ConstantB:
    case ConstantC: return architecture_ >= kFirstBlackwell ? register_at(32) : constant();
    case UniformB:
    case UniformC: return uniform_at(32);
    default: return register_at(32);
  }
}

Operand Instruction::result() const {
  const bool is_to_uniform =
      opcode() == R2UR || opcode() == R2UR_OLD || opcode() == S2UR || opcode() == REDUX || opcode() == LDCU;
  return is_to_uniform ? uniform_at(16) : register_at(16);
}

Operand Instruction::a() const { return opcode() == LDCU ? uniform_at(24) : register_at(24); }

Operand Instruction::b() const {
  const bool has_two_operands = effect_ == Effect::Move || effect_ == Effect::Select || effect_ == Effect::AddTwo;
  return holds_c(form()) && !has_two_operands ? register_at(64) : middle_field();
}

Operand Instruction::c() const { return holds_c(form()) ? middle_field() : register_at(64); }

int Instruction::words() const {
  const bool is_blackwell = architecture_ >= kFirstBlackwell;
  switch (opcode()) {
    case IMAD_WIDE:
    case UIMAD_WIDE:
    case UIADD3_64:
    case SYNCS:
    case LEPC: return 2;
    case MOV:
    case UMOV: return is_blackwell && (form() == ImmediateC || bits(80, 1) != 0) ? 2 : 1;
    case SEL: return is_blackwell && holds_c(form()) ? 2 : 1;
    case USEL: return is_blackwell && (holds_c(form()) || form() == UniformB) ? 2 : 1;
    case UIMNMX:
    case IMNMX: return is_blackwell && bits(74, 1) != 0 ? 2 : 1;
    case IADD: return is_blackwell && bits(73, 1) != 0 ? 2 : 1;
    case CS2R: return bits(80, 1) != 0 ? 2 : 1;
    case F2I_64: return bits(75, 2) == 3 ? 2 : 1;
    case LDSM:
    case STSM: return 1 << bits(72, 2);
    case HGMMA:
    case IGMMA:
    case BGMMA:
    case QGMMA: return static_cast<int>(bits(53, 5) + 1) * (float_result() == F16 ? 2 : 4);
    default: break;
  }
  switch (effect_) {
    case Effect::Float: return float_result() == F64 && opcode() != MUFU ? 2 : 1;
    case Effect::Matrix: return float_result() == F16 ? 2 : (opcode() == DMMA && bits(76, 2) != 0 ? 8 : 4);
    case Effect::Atomic:
    case Effect::Reduction: return atomic_type() == F64 || bits(73, 3) == 2 || bits(73, 3) == 5 ? 2 : 1;
    case Effect::LoadShared:
      if (opcode() != LDS) return bits(73, 3) == 2 ? 2 : 1;
      [[fallthrough]];
    case Effect::LoadConstant:
    case Effect::LoadGlobal:
    case Effect::LoadLocal:
    case Effect::StoreGlobal:
    case Effect::StoreShared:
    case Effect::StoreLocal: return (access_bytes() + 3) / 4;
    default: return 1;
  }
}

Type Instruction::float_result() const {
  constexpr uint32_t kToFp8 = 4;
  constexpr std::array<Type, 8> kConverted{OtherFloat, F16, F32, F64, BF16, OtherFloat, OtherFloat, OtherFloat};
  switch (opcode()) {
    case DMUL:
    case DADD:
    case DFMA:
    case DMMA: return F64;
    case HADD2:
      if (bits(78, 1) != 0) return F32;
      [[fallthrough]];
    case HFMA2:
    case HFMA2_MMA:
    case HMUL2: return bits(85, 1) != 0 ? BF16 : F16;
    case HSET2: return Int;
    case F2FP:
      if (bits(85, 5) == kToFp8) return bits(76, 1) != 0 ? F8E4M3 : F8E5M2;
      if (bits(73, 2) != 0 || bits(78, 1) != 0 || bits(85, 5) != 0) return OtherFloat;
      return bits(76, 1) != 0 ? BF16 : F16;
    case I2FP:
    case F2F:
    case I2F:
    case FRND:
    case F2F_64:
    case I2F_64:
    case FRND_64: return kConverted[bits(75, 3)];
    case MUFU: return bits(74, 4) == 6 || bits(74, 4) == 7 ? F64 : (bits(72, 2) != 0 ? OtherFloat : F32);
    case HMMA: return bits(76, 1) != 0 ? F32 : F16;
    case HGMMA:
    case QGMMA: return bits(75, 1) != 0 ? F32 : F16;
    case IMMA:
    case BMMA:
    case IGMMA:
    case BGMMA: return Int;
    default: return F32;
  }
}

bool Instruction::shifts_right() const { return (opcode() == SHF || opcode() == USHF) && bits(76, 1) != 0; }

bool Instruction::adds_and_clamps() const { return opcode() == VIADDMNMX; }

Predicate Instruction::predicate_at(int first, bool is_of_uniform_unit) const {
  const auto number = static_cast<int>(bits(first, 3));
  const bool is_true = number == Predicate::kTrue;
  return {is_of_uniform_unit && !is_true ? Predicate::kFirstUniform + number : number, bits(first + 3, 1) != 0};
}

Predicate Instruction::guard() const {
  const Predicate guard = predicate_at(12, is_uniform() || opcode() == LDCU);
  // Among these, some take a uniform predicate and some do not.
  const bool is_of_either_unit = opcode() >= SYNCS_CCTL || opcode() == SYNCS;
  return is_of_either_unit && guard.number != Predicate::kTrue ? Predicate{Predicate::kUnknown} : guard;
}

Logic Instruction::logic() const {
  switch (opcode()) {
    case MOV:
    case UMOV:
    case R2UR:
    case R2UR_OLD: return Logic::Copy;
    case IMAD: {
      const bool is_negated_or_carried = bits(74, 2) != 0 || (form() != ImmediateC && bits(63, 1) != 0);
      return is_negated_or_carried ? Logic::Other : Logic::Copy;
    }
    case SEL:
    case USEL: return Logic::Choose;
    case LOP3:
    case ULOP3: return Logic::Table;
    case PRMT:
    case UPRMT: return bits(72, 3) == 0 ? Logic::Permute : Logic::Other;
    case ISETP:
    case UISETP: return bits(80, 1) == 0 ? Logic::Compare : Logic::Other;
    case PLOP3:
    case UPLOP3: return Logic::PredicateTable;
    default: return Logic::Other;
  }
}

Predicate Instruction::condition() const {
  const Predicate condition = predicate_at(87, is_uniform());
  if (effect_ != Effect::Branch) return condition;
  if (form() == ImmediateC && condition == Predicate{}) return predicate_at(24, true);
  // Some branches ask whether the warp has diverged.
  return bits(32, 2) == 0 && form() == ImmediateB ? condition : Predicate{Predicate::kUnknown};
}

Comparison Instruction::comparison() const {
  return {.if_less = bits(76, 1) != 0,
          .if_equal = bits(77, 1) != 0,
          .if_greater = bits(78, 1) != 0,
          .is_signed = bits(73, 1) != 0,
          .lower_half = bits(72, 1) != 0 ? std::optional(predicate_at(68, is_uniform())) : std::nullopt,
          .combination = bits(74, 2)};
}

uint32_t Instruction::table() const {
  return logic() == Logic::PredicateTable ? bits(72, 5) << 3 | bits(64, 3) : bits(72, 8);
}

std::array<Predicate, 3> Instruction::predicate_operands() const {
  return {condition(), predicate_at(77, is_uniform()), predicate_at(68, is_uniform() || bits(67, 1) != 0)};
}

std::vector<int> Instruction::written_predicates() const {
  const int first = predicate_at(81, is_uniform()).number;
  const int second = predicate_at(84, is_uniform()).number;
  switch (opcode()) {
    case R2P:
    case UR2UP: return {0, 1, 2, 3, 4, 5, 6, 8, 9, 10, 11, 12, 13, 14};
    case USETMAXREG: return {predicate_at(81, true).number};
    // clang-format off
    case ISETP: case UISETP: case FSETP: case DSETP: case HSETP2: case PLOP3: case UPLOP3: case IADD3: case UIADD3:
    case UIADD3_64: case UFSETP: case UIMNMX: return {first, second};
    case LOP3: case ULOP3: case LEA: case ULEA: case IMAD: case UIMAD: case IMAD_WIDE: case UIMAD_WIDE: case IMAD_HI:
    case VOTE: case VOTEU: case FLO: case UFLO: case FCHK: case SHFL: case R2UR: case R2UR_OLD: case B2R: case MATCH:
    case QSPC: case ELECT: case SYNCS: case LDG: case ATOMS_CAS: return {first};
    // clang-format on
    case IADD:
    case IMNMX:
    case VIMNMX: return architecture_ >= kFirstBlackwell ? std::vector{first, second} : std::vector<int>();
    default: return effect_ == Effect::Atomic ? std::vector{first} : std::vector<int>();
  }
}

int Instruction::access_bytes() const {
  constexpr std::array<int, 8> kBytesOfSize{1, 1, 2, 2, 4, 8, 16, 16};
  return kBytesOfSize[bits(73, 3)];
}

Operand Instruction::constant() const {
  return {Operand::Kind::Constant, opcode() == LDCU ? bits(37, 17) : bits(38, 16), static_cast<int>(bits(54, 5))};
}

bool Instruction::is_indexed() const { return opcode() != ULDC && a().kind != Operand::Kind::Zero; }

Operand Instruction::uniform_address() const {
  if (bits(91, 1) == 0) return {};
  return uniform_at(effect_ == Effect::LoadGlobal ? 32 : 64);
}

bool Instruction::has_wide_address() const {
  const bool is_plain_access = effect_ == Effect::LoadGlobal || effect_ == Effect::StoreGlobal;
  return !is_plain_access || bits(91, 1) == 0 || bits(90, 1) != 0;
}

bool Instruction::is_generic() const {
  return opcode() == LD || opcode() == ST || opcode() == ATOM || opcode() == ATOM_CAS || opcode() == ATOM_FLOAT;
}

bool Instruction::is_strong() const {
  constexpr uint32_t kConstant = 4;
  return architecture_ < 80 ? bits(79, 2) >= 2 : bits(77, 4) > kConstant;
}

Operand Instruction::stored() const { return plain_at(opcode() == ST && form() == RegisterB ? 64 : 32); }

Type Instruction::atomic_type() const {
  if (opcode() == ATOM_FLOAT || opcode() == ATOMG_FLOAT || opcode() == RED_FLOAT) {
    const uint32_t format = bits(73, 4);
    return format < 3 ? F16 : (format < 6 ? BF16 : (format < 15 ? F32 : F64));
  }
  // Before sm_90, floats share the integers' instructions.
  constexpr std::array<Type, 8> kTypes{Int, Int, Int, F32, F16, Int, F64, OtherFloat};
  return kTypes[bits(73, 3)];
}

int64_t Instruction::branch_distance() const {
  const int64_t words = signed_bits(34, 30);
  return 4 * (architecture_ >= 90 ? words * 256 + bits(16, 8) : words);
}

}  // namespace wg::cuda_recorder::sass
