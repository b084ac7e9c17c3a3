// Reads a binding's elements from their bits. No float operation sees a NaN, an infinity or a denormal, since drivers
// are free to change those. An element is a uvec2 of its upper and lower word, moved up so that its sign is the top bit.

// As ElementType in plan.h.
const uint F64 = 0, F32 = 1, F16 = 2, BF16 = 3, F8E4M3 = 4, F8E5M2 = 5, SIGNED = 6, UNSIGNED = 7;
// As capture::Special.
const uint NAN = 0, ODD_NAN = 1, INF = 2, NEGATIVE_INF = 3, NEAR_LIMIT = 4, KINDS = 5, ORDINARY = 7;

const uint SIGN = 0x80000000u;

layout(constant_id = 0) const uint TYPE = F32;
layout(constant_id = 1) const uint BITS = 32;
layout(constant_id = 2) const bool HAS_MEMBERS = false;

// As Arguments in summariser.cpp.
layout(push_constant) uniform Arguments {
  uint skipped_words;  // between the descriptor's start and the binding's
  uint size;
  uint block_bytes;
  uint unit_bytes;  // of its narrowest float
  uint counts_magnitudes;
  uint suspect_bits;  // A word that lacks any of them holds no special member.
  uint member_count;
  uvec4 members[6];  // offset, end, stride, and the bytes of one repeat above 3 bits of type
};

layout(binding = 0) readonly buffer Words { uint words[]; };
layout(binding = 0) readonly buffer Vectors { uvec4 vectors[]; };

// With zeros past the binding's end.
uint word_at(uint index) {
  if (index * 4 >= size) return 0;
  return words[skipped_words + index] & (~0u >> (32 - 8 * min(4, size - index * 4)));
}

uvec2 element_at(uint offset, uint bits) {
  uint word = words[skipped_words + offset / 4];
  if (bits == 64) return uvec2(words[skipped_words + offset / 4 + 1], word);
  return uvec2(word >> (offset % 4 * 8) << (32 - bits), 0);
}

// As engine/tensor/stats.cpp.
uvec2 hash_of(uint word, uint index) {
  uint mixed = (word ^ ((index + 1) * 0x9e3779b1u)) * 0x85ebca6bu;
  mixed ^= mixed >> 15;
  return uvec2(mixed, mixed * (mixed | 1));
}

uint bits_of(uint type) { return type == F64 ? 64 : type == F32 ? 32 : type <= BF16 ? 16 : 8; }

// Of the upper word.
uint fraction_bits(uint type) { return type == F64 ? 20 : type == F32 || type == BF16 ? 23 : type == F8E4M3 ? 27 : 26; }

// As capture/store/float_search.cpp.
uint kind_of(uint type, uvec2 element) {
  uint magnitude = element.x & ~SIGN;
  uint infinity = ~SIGN >> fraction_bits(type) << fraction_bits(type);
  if (type == F8E4M3) return magnitude == 0x7f000000u ? NAN : ORDINARY;
  if (type == F16 && magnitude > 0x77ff0000u && magnitude < 0x7bff0000u) return NEAR_LIMIT;
  if (magnitude < infinity) return ORDINARY;
  if (magnitude == infinity && element.y == 0) return element.x == magnitude ? INF : NEGATIVE_INF;
  uint quiet = infinity | 1u << (fraction_bits(type) - 1);
  return type == F8E5M2 || element.x >> 16 == 0x7fff || magnitude >> 16 == quiet >> 16 ? NAN : ODD_NAN;
}

// Keys are in the order of the values, as unsigned integers.
uvec2 key_of(uvec2 element) {
  if (TYPE == UNSIGNED) return element;
  if (TYPE != SIGNED && element.x >= SIGN) return ~element;
  return uvec2(element.x ^ SIGN, element.y);
}

bool is_less(uvec2 a, uvec2 b) { return a.x < b.x || (a.x == b.x && a.y < b.y); }
