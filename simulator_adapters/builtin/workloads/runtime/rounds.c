#include "workload.h"

enum { UNITS_PER_ROUND = 10 };

uint32_t random_state;

uint32_t run_rounds(uint32_t seed, uint32_t rounds, uint32_t scale) {
    uint32_t checksum = 0;
    random_state = (seed + 1) * 2654435761u;
    if (!random_state) random_state = 1; /* xorshift never leaves zero */
    while (rounds--) checksum = fold(checksum, WORKLOAD(UNITS_PER_ROUND * scale));
    return checksum;
}
