/* Counts placements of queens on a board with random holes, by recursion: calls and returns. */
#include "workload.h"

enum { SIDE = 7, FULL = (1 << SIDE) - 1, BOARDS_PER_UNIT = 2 };

static uint32_t holes[SIDE];

NAMED uint32_t place_queens(int row, uint32_t columns, uint32_t rising, uint32_t falling) {
    if (row == SIDE) return 1;
    uint32_t ways = 0;
    for (uint32_t open = FULL & ~(columns | rising | falling | holes[row]); open; open &= open - 1) {
        uint32_t square = open & -open;
        ways += place_queens(row + 1, columns | square, (rising | square) << 1, (falling | square) >> 1);
    }
    return ways;
}

uint32_t queens(uint32_t units) {
    uint32_t sum = 0;
    for (uint32_t board = 0; board < units * BOARDS_PER_UNIT; board++) {
        for (int row = 0; row < SIDE; row++) holes[row] = 1 << next_random() % (2 * SIDE);
        sum = fold(sum, place_queens(0, 0, 0, 0));
    }
    return sum;
}
