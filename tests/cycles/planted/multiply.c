#include "plant.h"
void plant(uint32_t round) {
    uint32_t x = next() | 1, k = sink | 3;
    for (uint32_t i = 0; i < 300; i++) if (next() & 16) sink = i;
    for (uint32_t i = 0; i < 1500; i++)
        x = (((x * x + i) * k ^ i) * k + i) * k; /* PLANTED */
    sink = x;
}
