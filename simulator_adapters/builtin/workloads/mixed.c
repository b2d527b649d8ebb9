/* Five programs of different character in turn, each a phase that comes back every round. */
#include "workload.h"

uint32_t mixed(uint32_t units) {
    uint32_t sum = sort(units);
    sum = fold(sum, matmul(units * 3 / 2));
    sum = fold(sum, chase(units / 2));
    sum = fold(sum, queens(units));
    return fold(sum, alias(units * 4 / 5));
}
