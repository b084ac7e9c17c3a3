// The statistics of some elements, and two ways to take them: a quick one for usual values, and a careful one for any.

// As BlockTotals in plan.h.
struct Totals {
  uvec2 lowest;  // keys of finite elements
  uvec2 highest;
  uvec2 hash;
  int exponent;  // The sums are of the finite elements over 2 to this power, so that they stay in a float's range.
  float sum;
  float squares;
  uint zeros;
  uint tiny;
  uint huge;
  uint suspects;  // 0 if no element is special
};

const int LEAST_EXPONENT = -2000;
const Totals NOTHING = Totals(uvec2(~0u), uvec2(0), uvec2(0), LEAST_EXPONENT, 0, 0, 0, 0, 0, 0);

float two_to(int power) { return power < -126 ? 0 : intBitsToFloat((power + 127) << 23); }

void add_key(inout Totals totals, uvec2 lowest, uvec2 highest) {
  if (is_less(lowest, totals.lowest)) totals.lowest = lowest;
  if (is_less(totals.highest, highest)) totals.highest = highest;
}

void add_sums(inout Totals totals, int exponent, float sum, float squares) {
  int larger = max(totals.exponent, exponent);
  float old_scale = two_to(totals.exponent - larger);
  float new_scale = two_to(exponent - larger);
  totals.exponent = larger;
  totals.sum = totals.sum * old_scale + sum * new_scale;
  totals.squares = totals.squares * old_scale * old_scale + squares * new_scale * new_scale;
}

void add_totals(inout Totals totals, Totals more) {
  add_key(totals, more.lowest, more.highest);
  add_sums(totals, more.exponent, more.sum, more.squares);
  totals.hash += more.hash;
  totals.zeros += more.zeros;
  totals.tiny += more.tiny;
  totals.huge += more.huge;
  totals.suspects |= more.suspects;
}

void add_word(inout Totals totals, uint word, uint index) {
  totals.hash += hash_of(word, index);
  if (HAS_MEMBERS) totals.suspects |= uint((word & suspect_bits) == suspect_bits);
}

// The careful way.

void add_finite(inout Totals totals, uvec2 element) {
  add_key(totals, key_of(element), key_of(element));
  bool is_negative = TYPE != UNSIGNED && element.x >= SIGN;
  uvec2 magnitude = element;
  int exponent = int(BITS) - 32;
  if (TYPE == SIGNED && is_negative) magnitude = uvec2(~element.x + uint(element.y == 0), -element.y);
  if (TYPE < SIGNED) {
    uint shift = fraction_bits(TYPE);
    int field = int((element.x & ~SIGN) >> shift);
    int bias = int(~SIGN >> shift) / 2;
    magnitude.x = element.x & ((1u << shift) - 1) | uint(field != 0) << shift;
    exponent = max(field, 1) - bias - int(shift);
    totals.tiny += uint(field < bias / 2 && magnitude != uvec2(0));
    totals.huge += uint(field > bias + bias / 2 && field < 2 * bias);
  }
  totals.zeros += uint(magnitude == uvec2(0));
  float scaled = float(magnitude.x) + float(magnitude.y) * two_to(-32);
  add_sums(totals, exponent, is_negative ? -scaled : scaled, scaled * scaled);
}

void add_carefully(inout Totals totals, uint vector) {
  uint end = min(vector * 16 + 16, size);
  for (uint index = vector * 4; index * 4 < end; ++index) add_word(totals, word_at(index), index);
  for (uint offset = vector * 16; offset < end; offset += BITS / 8) {
    uvec2 element = element_at(offset, BITS);
    uint kind = TYPE < SIGNED ? kind_of(TYPE, element) : ORDINARY;
    totals.suspects |= uint(kind != ORDINARY);
    if (kind >= NEAR_LIMIT) add_finite(totals, element);
  }
}

// The quick way, which keeps up with the device's memory. It finds out only at its end whether the values were usual.

const bool HAS_QUICK_WAY = BITS <= 32 && TYPE != F8E4M3 && TYPE != F8E5M2;
const uint PER_WORD = BITS < 32 ? 32 / BITS : 1;
const uint LOWER_BITS = 32 - 32 / PER_WORD;  // of a word, beneath an element that was moved up

// Of words that have an element in their top bits.
struct Extremes {
  uint lowest;
  uint highest;
  int signed_highest;
};

void add_quickly(inout Totals totals, inout Extremes extremes, uint word) {
  [[unroll]] for (uint nth = 0; nth < PER_WORD; ++nth) {
    uint bits = word << (nth * BITS);
    uint ordered = TYPE == SIGNED ? bits ^ SIGN : bits;
    extremes.lowest = min(extremes.lowest, ordered);
    extremes.highest = max(extremes.highest, ordered);
    if (TYPE < SIGNED) extremes.signed_highest = max(extremes.signed_highest, int(bits));
    totals.zeros += uint((bits & (~0u << LOWER_BITS) & (TYPE < SIGNED ? ~SIGN : ~0u)) == 0);
    float value = TYPE == UNSIGNED ? float(bits >> LOWER_BITS)
                  : TYPE == SIGNED ? float(int(bits) >> LOWER_BITS)
                  : TYPE == F16    ? unpackHalf2x16(word)[1 - nth % 2]
                                   : uintBitsToFloat(bits & (~0u << LOWER_BITS));
    totals.sum += value;
    totals.squares += value * value;
  }
}

// Says whether the totals can be trusted.
bool finish_quickly(inout Totals totals, Extremes extremes) {
  uvec3 bits = uvec3(extremes.lowest, extremes.highest, extremes.signed_highest) & (~0u << LOWER_BITS);
  totals.exponent = totals.squares == 0 ? LEAST_EXPONENT : 0;
  if (TYPE >= SIGNED) {
    add_key(totals, uvec2(bits.x, 0), uvec2(bits.y, 0));
    return true;
  }
  // Negative floats lie above positive ones as unsigned integers, and in the order of their magnitudes.
  add_key(totals, key_of(uvec2(bits.y >= SIGN ? bits.y : bits.x, 0)), key_of(uvec2(bits.z < SIGN ? bits.z : bits.x, 0)));
  uint largest = max(bits.y & ~SIGN, bits.z & ~SIGN);
  // From fp16's least normal value to half of its largest; otherwise from 2^-40 to 2^40.
  uvec2 usual = TYPE == F16 ? uvec2(0x04000000u, 0x77ff0000u) : uvec2(0x2b800000u, 0x53800000u);
  return largest == 0 || (largest >= usual.x && largest <= usual.y);
}

// Of the vectors from `first` to before `end`, `step` apart.
bool take_quickly(out Totals totals, uint first, uint end, uint step) {
  const uint AT_ONCE = 4;  // so that the loads overlap
  totals = NOTHING;
  Extremes extremes = Extremes(~0u, 0, int(SIGN));
  for (uint start = first; start < end; start += AT_ONCE * step) {
    uvec4 loaded[AT_ONCE];
    [[unroll]] for (uint nth = 0; nth < AT_ONCE; ++nth)
      loaded[nth] = vectors[skipped_words / 4 + min(start + nth * step, end - 1)];
    [[unroll]] for (uint nth = 0; nth < AT_ONCE; ++nth) {
      uint vector = start + nth * step;
      if (vector >= end) continue;
      [[unroll]] for (uint part = 0; part < 4; ++part) {
        add_word(totals, loaded[nth][part], vector * 4 + part);
        add_quickly(totals, extremes, loaded[nth][part]);
      }
    }
  }
  return finish_quickly(totals, extremes);
}

Totals take_totals(uint first, uint end, uint step) {
  Totals totals;
  bool is_quick = HAS_QUICK_WAY && first < end && skipped_words % 4 == 0 && counts_magnitudes == 0;
  if (is_quick && take_quickly(totals, first, end, step)) return totals;
  totals = NOTHING;
  for (uint vector = first; vector < end; vector += step) add_carefully(totals, vector);
  return totals;
}
