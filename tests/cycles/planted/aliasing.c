#include "plant.h"
static volatile uint32_t cells[64];
void plant(uint32_t round) {
    uint32_t sum = 0, k = sink | 1;
    for (uint32_t i = 0; i < 4000; i++) {
        cells[(i * k * k * k * k * k * k & 3) + (k >> 31)] = i;
        sum += cells[0]; /* PLANTED */
    }
    sink = sum;
}
