/* Blurs an image with a five-point stencil: long loop bodies, byte loads and plenty of parallelism. */
#include "workload.h"

enum { SIDE = 40 };

static int8_t images[2][SIDE][SIDE];

NAMED uint32_t blur(int8_t from[SIDE][SIDE], int8_t to[SIDE][SIDE]) {
    uint32_t sum = 0;
    for (int y = 1; y < SIDE - 1; y++)
        for (int x = 1; x < SIDE - 1; x++)
            sum += to[y][x] = (4 * from[y][x] + from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]) >> 3;
    return sum;
}

uint32_t stencil(uint32_t units) {
    uint32_t sum = 0;
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) images[0][y][x] = next_random();
    for (uint32_t pass = 0; pass < units; pass++) sum = fold(sum, blur(images[pass & 1], images[~pass & 1]));
    return sum;
}
