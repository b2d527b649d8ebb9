/* Multiplies small matrices: independent multiplications and regular loops, which a wide core likes. */
#include "workload.h"

enum { SIDE = 16 };

static uint32_t left[SIDE][SIDE], right[SIDE][SIDE], product[SIDE][SIDE];

NAMED uint32_t multiply(void) {
    uint32_t trace = 0;
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) {
            uint32_t sum = product[row][column];
#pragma GCC unroll 4
            for (int inner = 0; inner < SIDE; inner++) sum += left[row][inner] * right[inner][column];
            product[row][column] = sum;
        }
        trace += product[row][row];
    }
    return trace;
}

uint32_t matmul(uint32_t units) {
    uint32_t sum = 0;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++) {
            left[row][column] = next_random();
            right[row][column] = random_state >> 16;
        }
    while (units--) sum = fold(sum, multiply());
    return sum;
}
