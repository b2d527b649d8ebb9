/* What every workload shares. A workload does `units` of work, each some 25,000 instructions, and returns a checksum. */
#pragma once
#include <stdint.h>

/* Keeps a function's own symbol, so that events can be traced to it. */
#define NAMED static __attribute__((noinline))

typedef uint32_t Workload(uint32_t units);
Workload alias, chase, compress, crc, graph, hash, interpret, matmul, mixed, primes, queens, sort, stencil, stream;

uint32_t run_rounds(uint32_t seed, uint32_t rounds, uint32_t scale);

extern uint32_t random_state;

/* Marsaglia's xorshift generator. All input comes from it. */
static inline uint32_t next_random(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 17;
    return random_state ^= random_state << 5;
}

static inline uint32_t fold(uint32_t checksum, uint32_t value) { return (checksum << 5) + checksum + value; }
