/* Hoare's quicksort on random keys: branches that no predictor can learn. */
#include "workload.h"

enum { KEYS = 340 };

static int32_t keys[KEYS];

NAMED void quicksort(int32_t *first, int32_t *last) {
    while (first < last) {
        int32_t pivot = first[(last - first) / 2], *low = first, *high = last;
        while (low <= high) {
            while (*low < pivot) low++;
            while (*high > pivot) high--;
            if (low > high) break;
            int32_t kept = *low;
            *low++ = *high;
            *high-- = kept;
        }
        quicksort(first, high);
        first = low;
    }
}

uint32_t sort(uint32_t units) {
    uint32_t sum = 0;
    while (units--) {
        for (int at = 0; at < KEYS; at++) keys[at] = next_random();
        quicksort(keys + 1, keys + KEYS - 1); /* keys[0] keeps `high` inside the array */
        for (int at = 0; at < KEYS; at += 8) sum = fold(sum, keys[at]);
    }
    return sum;
}
