/* A store whose address comes late, then a load whose address comes early and is now and then the same. */
#include "workload.h"

enum { SLOTS = 8 };

static uint32_t slots[SLOTS];

NAMED uint32_t store_then_load(uint32_t steps, uint32_t state, uint32_t divisor) {
    uint32_t sum = 0;
    while (steps--) {
        state = state * 1664525 + 1013904223;
        slots[state / divisor % SLOTS] = steps;
        sum = fold(sum, slots[state >> 29]);
    }
    return sum;
}

uint32_t alias(uint32_t units) {
    uint32_t sum = 0;
    while (units--) {
        uint32_t divisor = next_random() % 512 * 2 + 1001;
        sum = fold(sum, store_then_load(1500, next_random(), divisor));
    }
    return sum;
}
