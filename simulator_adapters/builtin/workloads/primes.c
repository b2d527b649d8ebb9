/* Tests numbers by trial division and takes their greatest common divisors: bound by the divider. */
#include "workload.h"

NAMED int is_prime(uint32_t odd) {
    for (uint32_t divisor = 3; divisor * divisor <= odd; divisor += 2)
        if (odd % divisor == 0) return 0;
    return 1;
}

NAMED int32_t common_divisor(int32_t first, int32_t second) {
    while (second) {
        int32_t rest = first % second;
        first = second;
        second = rest;
    }
    return first;
}

uint32_t primes(uint32_t units) {
    uint32_t sum = 0;
    for (uint32_t count = 0; count < units * 60; count++) sum = fold(sum, is_prime(next_random() >> 12 | 1));
    for (uint32_t count = 0; count < units * 60; count++) {
        int32_t first = (int32_t)next_random() / 3;
        sum = fold(sum, common_divisor(first, next_random() >> 8));
    }
    return sum;
}
