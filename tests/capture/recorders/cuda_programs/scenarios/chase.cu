// A kernel with line information, whose warps spend their time waiting for the load on line 6.
__constant__ unsigned last_step = 1;

extern "C" __global__ void chase(const unsigned* next, unsigned* out, int steps) {
  unsigned at = threadIdx.x;
  for (int step = 0; step < steps; ++step) at = next[at] % 64;
  out[threadIdx.x] = at + last_step;
}
