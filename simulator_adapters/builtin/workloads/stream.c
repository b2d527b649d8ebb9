/* A triad over arrays larger than the caches, after McCalpin's STREAM: misses that a large window can overlap. */
#include "workload.h"

enum { SLICE = 2048, SLICES = 32 };

static uint32_t arrays[3][SLICES][SLICE], slices_done;

NAMED uint32_t triad(uint32_t *to, const uint32_t *first, const uint32_t *second, uint32_t factor) {
    uint32_t sum = 0;
    for (int at = 0; at < SLICE; at++) sum += to[at] = first[at] + factor * (second[at] + at);
    return sum;
}

uint32_t stream(uint32_t units) {
    uint32_t sum = 0;
    for (; units--; slices_done++) {
        uint32_t slice = slices_done % SLICES, turn = slices_done / SLICES;
        uint32_t *to = arrays[turn % 3][slice];
        sum = fold(sum, triad(to, arrays[(turn + 1) % 3][slice], arrays[(turn + 2) % 3][slice], next_random()));
    }
    return sum;
}
