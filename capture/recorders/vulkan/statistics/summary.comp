// Each workgroup sums up one block of a binding, straight into memory that the host reads. In the few blocks that hold
// NaN, Inf or values near fp16's limit, it also finds where they lie. plan.h has the same layouts for the host.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require

#include "elements.glsl"
#include "totals.glsl"

const uint LANES = 256;
const uint LISTED_RUNS = 16;
const uint NEIGHBOURS = 64;
const uint TOTALS_WORDS = 16, KIND_WORDS = 4, RUN_WORDS = 5;

layout(local_size_x = LANES) in;
// The totals of every block, and then the specials of every block.
layout(binding = 1) writeonly buffer Results { uint results[]; };

shared Totals lane_totals[LANES];
shared uint lane_runs[LANES];
shared uint kind_bytes[KINDS], kind_begins[KINDS], kind_ends[KINDS], kind_hashes[KINDS];
shared uint run_begins[LISTED_RUNS], run_ends[LISTED_RUNS], run_labels[LISTED_RUNS];

// The kind of the special element that holds this byte, with its type above 3 bits; or ORDINARY.
uint label_at(uint offset) {
  uint type = HAS_MEMBERS ? UNSIGNED : TYPE;
  for (uint index = 0; HAS_MEMBERS && index < member_count; ++index) {
    uvec4 member = members[index];
    if (offset >= member.x && offset < member.y && (offset - member.x) % member.z < member.w >> 3) type = member.w & 7;
  }
  if (type >= SIGNED) return ORDINARY;
  uint width = bits_of(type) / 8;
  uint start = offset / width * width;
  uint kind = start + width <= size ? kind_of(type, element_at(start, bits_of(type))) : ORDINARY;
  return kind == ORDINARY ? ORDINARY : kind | type << 3;
}

void add_to_kind(uint label, uint begin, uint end) {
  uint kind = label & 7;
  atomicAdd(kind_bytes[kind], end - begin);
  atomicMin(kind_begins[kind], begin);
  atomicMax(kind_ends[kind], end);
  atomicAdd(kind_hashes[kind], hash_of(end, begin).x);
}

// Goes through one lane's stretch of the block, and returns how many runs have begun by its end. The first time
// through it counts each kind. The second time it is told how many runs began in earlier stretches, and lists them.
uint walk(uvec2 block, uvec2 stretch, bool lists, uint runs) {
  uint label = stretch.x > block.x ? label_at(stretch.x - unit_bytes) : ORDINARY;
  uint since = stretch.x;
  for (uint offset = stretch.x; offset < stretch.y; offset += unit_bytes) {
    uint next = label_at(offset);
    if (next == label) continue;
    if (label != ORDINARY && !lists && offset > since) add_to_kind(label, since, offset);
    if (label != ORDINARY && lists && runs <= LISTED_RUNS) run_ends[runs - 1] = offset;
    if (next != ORDINARY && lists && runs < LISTED_RUNS) {
      run_begins[runs] = offset;
      run_labels[runs] = next;
    }
    runs += uint(next != ORDINARY);
    label = next;
    since = offset;
  }
  if (label != ORDINARY && !lists) add_to_kind(label, since, stretch.y);
  return runs;
}

// Of the words that hold any of these bytes.
uint hash_between(uint begin, uint end) {
  uint hash = 0;
  for (uint index = begin / 4; index * 4 < end; ++index) hash += hash_of(word_at(index), index).x;
  return hash;
}

void put_specials(uint lane, uint runs) {
  uint at = gl_NumWorkGroups.x * TOTALS_WORDS + gl_WorkGroupID.x * (KINDS * KIND_WORDS + LISTED_RUNS * RUN_WORDS);
  if (lane < KINDS) {
    uvec4 kind = uvec4(kind_bytes[lane], kind_begins[lane], kind_ends[lane], kind_hashes[lane]);
    for (uint word = 0; word < KIND_WORDS; ++word) results[at + lane * KIND_WORDS + word] = kind[word];
  }
  if (lane >= min(runs, LISTED_RUNS)) return;
  at += KINDS * KIND_WORDS + lane * RUN_WORDS;
  uint begin = run_begins[lane];
  uint end = run_ends[lane];
  uint reach = NEIGHBOURS * unit_bytes;
  results[at] = begin;
  results[at + 1] = end;
  results[at + 2] = run_labels[lane];
  results[at + 3] = hash_between(begin - min(begin, reach), begin);
  results[at + 4] = hash_between(end, end + reach);
}

// Returns the count of the block's runs.
uint find_specials(uint lane, uvec2 block) {
  if (lane < KINDS) {
    kind_bytes[lane] = kind_ends[lane] = kind_hashes[lane] = 0;
    kind_begins[lane] = ~0u;
  }
  if (lane < LISTED_RUNS) run_ends[lane] = block.y;
  barrier();
  uvec2 stretch = min(block.x + uvec2(lane, lane + 1) * (block_bytes / LANES), block.y);
  bool has_stretch = stretch.x < stretch.y;
  lane_runs[lane] = has_stretch ? walk(block, stretch, false, 0) : 0;
  barrier();
  uint runs = 0;
  uint earlier_runs = 0;
  for (uint other = 0; other < LANES; ++other) {
    if (other == lane) earlier_runs = runs;
    runs += lane_runs[other];
  }
  if (has_stretch && earlier_runs <= LISTED_RUNS) walk(block, stretch, true, earlier_runs);
  barrier();
  put_specials(lane, runs);
  return runs;
}

void main() {
  uint lane = gl_LocalInvocationIndex;
  uvec2 block = min(uvec2(gl_WorkGroupID.x, gl_WorkGroupID.x + 1) * block_bytes, size);
  Totals totals = take_totals(block.x / 16 + lane, block.y / 16, LANES);
  if (lane == 0 && block.y % 16 != 0) add_carefully(totals, block.y / 16);

  lane_totals[lane] = totals;
  barrier();
  for (uint reach = LANES / 2; reach > 0; reach /= 2) {
    if (lane < reach) {
      add_totals(totals, lane_totals[lane + reach]);
      lane_totals[lane] = totals;
    }
    barrier();
  }
  totals = lane_totals[0];
  uint runs = 0;
  if ((TYPE < SIGNED || HAS_MEMBERS) && totals.suspects != 0) runs = find_specials(lane, block);

  // Side by side, they cross the bus in one write.
  uint fields[TOTALS_WORDS] = {totals.lowest.x, totals.lowest.y, totals.highest.x, totals.highest.y,
                               totals.hash.x, totals.hash.y, uint(totals.exponent), floatBitsToUint(totals.sum),
                               floatBitsToUint(totals.squares), totals.zeros, totals.tiny, totals.huge, runs, 0, 0, 0};
  uint field = 0;
  [[unroll]] for (uint word = 0; word < TOTALS_WORDS; ++word) field = word == lane ? fields[word] : field;
  if (lane < TOTALS_WORDS) results[gl_WorkGroupID.x * TOTALS_WORDS + lane] = field;
}
