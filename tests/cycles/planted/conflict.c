#include "plant.h"
static volatile uint32_t grid[24][1024];
void plant(uint32_t round) {
    uint32_t sum = 0;
    for (uint32_t column = 0; column < 128; column++)
        for (uint32_t row = 0; row < 24; row++)
            sum += grid[row][column + (sum & 1)]; /* PLANTED */
    sink = sum;
}
