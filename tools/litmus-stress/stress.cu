// Runs litmus tests by the million under memory stress, and prints how often each outcome was seen.
// `stress.py generate` writes tests.inc, which has one struct for each test.
#include <cstdio>
#include <cstdlib>
#include <random>

constexpr unsigned BLOCK = 384, TESTING_CTAS = 240, STRESSING_CTAS = 24;
constexpr unsigned SLOTS = 1 << 16, MAX_SPACING = 32, LOCATIONS = 3;
constexpr unsigned OUTCOMES = 1 << 12, SCRATCH_WORDS = 1 << 20;

// What one launch varies. Each instance of a test has its own slot of each location.
struct Round {
  unsigned *memory, *arrivals, *outcomes, *scratch, *counts;
  unsigned multipliers[LOCATIONS], spacing, stress, delay;
  bool warm_caches, line_up;

  __device__ unsigned *location(unsigned which, unsigned instance) const {
    return memory + (which * SLOTS + instance * multipliers[which] % SLOTS) * spacing;
  }
};

#include "tests.inc"

__device__ void stress(const Round &round, unsigned steps) {
  volatile unsigned *scratch = round.scratch;
  unsigned at = (blockIdx.x * BLOCK + threadIdx.x) * round.multipliers[0];
  for (unsigned step = 0; step < steps; step++) {
    at = at * 1664525 + 1013904223;
    scratch[at % SCRATCH_WORDS] = scratch[(at >> 8) % SCRATCH_WORDS];
  }
}

template <class Test> __global__ void run(Round round) {
  if (blockIdx.x >= TESTING_CTAS) return stress(round, round.stress);
  unsigned warp = blockIdx.x * (BLOCK / 32) + threadIdx.x / 32;
  unsigned unit = Test::one_cta ? warp : blockIdx.x, width = Test::one_cta ? 32 : BLOCK;
  unsigned role = unit % Test::threads, instance = unit / Test::threads * width + threadIdx.x % width;
  unsigned *x = round.location(0, instance), *y = round.location(1, instance);
  unsigned *z = round.location(2, instance);
  // A line left in L1 is what lets a weak load return an old value.
  if (round.warm_caches && __ldca(x) + __ldca(y) + __ldca(z) > 6) __trap();
  if (round.line_up) {
    volatile unsigned *arrived = round.arrivals + instance;
    atomicAdd(round.arrivals + instance, 1);
    for (int tries = 0; tries < 200 && *arrived < Test::threads; tries++) {}
  }
  stress(round, round.delay >> (2 * role) & 3);
  atomicOr(round.outcomes + instance, Test::play(role, x, y, z));
}

// Counts the outcomes, and puts back the zeros for the next launch.
template <class Test> __global__ void tally(Round round) {
  unsigned instance = blockIdx.x * BLOCK + threadIdx.x;
  unsigned finals = Test::finals(round.location(0, instance), round.location(1, instance));
  atomicAdd(round.counts + (round.outcomes[instance] | finals), 1);
  round.outcomes[instance] = round.arrivals[instance] = 0;
  for (unsigned which = 0; which < LOCATIONS; which++) *round.location(which, instance) = 0;
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(status));
  exit(1);
}

unsigned *zeros(size_t words) {
  unsigned *buffer;
  check(cudaMalloc(&buffer, 4 * words));
  check(cudaMemset(buffer, 0, 4 * words));
  return buffer;
}

template <class Test> void measure(Round round, int launches) {
  std::mt19937 random(1);
  check(cudaMemset(round.counts, 0, 4 * OUTCOMES));
  for (int launch = 0; launch < launches; launch++) {
    for (unsigned &multiplier : round.multipliers) multiplier = random() % 2 ? random() | 1 : 1;
    round.spacing = MAX_SPACING >> random() % 6;
    round.stress = random() % 64;
    round.delay = random() % 2 ? random() : 0;
    round.warm_caches = random() % 2;
    round.line_up = random() % 4;
    run<Test><<<TESTING_CTAS + STRESSING_CTAS, BLOCK>>>(round);
    tally<Test><<<TESTING_CTAS / Test::threads, BLOCK>>>(round);
  }
  static unsigned counts[OUTCOMES];
  check(cudaMemcpy(counts, round.counts, sizeof counts, cudaMemcpyDeviceToHost));
  for (unsigned outcome = 0; outcome < OUTCOMES; outcome++)
    if (counts[outcome]) printf("%s\t%u\t%u\n", Test::name, outcome, counts[outcome]);
  fflush(stdout);
}

int main(int argc, char **argv) {
  int launches = argc > 1 ? atoi(argv[1]) : 2000;
  Round round{zeros(LOCATIONS * SLOTS * MAX_SPACING), zeros(SLOTS), zeros(SLOTS),
              zeros(SCRATCH_WORDS), zeros(OUTCOMES)};
#define MEASURE(Test) measure<Test>(round, launches);
  EACH_TEST(MEASURE)
}
