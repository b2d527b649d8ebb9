/* Each program has one planted bottleneck, on the line marked PLANTED, among these distractors. */
#include <stdint.h>
#define NAMED static __attribute__((noinline))

static uint32_t state = 12345, small[256];
volatile uint32_t sink;

static inline uint32_t next(void) { return state ^= state << 13, state ^= state >> 17, state ^= state << 5; }

/* Many instructions, and as many calls, that cost little. */
NAMED uint32_t busy(uint32_t rounds) {
    uint32_t sum = 0;
    for (uint32_t i = 0; i < rounds; i++) sum += small[i & 255] ^ i;
    return sum;
}
NAMED uint32_t recurse(uint32_t depth) { return depth ? (sink = recurse(depth - 1)) + 1 : 0; }

/* Misses that cost nothing, since no load waits for them. */
static uint32_t log_lines[1 << 17];
NAMED void write_log(uint32_t round) {
    for (uint32_t i = 0; i < 40; i++) log_lines[(round * 40 + i) * 16 & ((1 << 17) - 1)] = busy(24);
}

void plant(uint32_t round);

int main(void) {
    for (uint32_t round = 0; round < 30; round++) sink = busy(1000) + recurse(6), write_log(round), plant(round);
    __asm__ volatile("li a0, 0; li a7, 93; ecall");
    return 0;
}
