/* Recurring phases on an open-addressed table that fits the L2 cache but not the L1: clear, insert, look up. */
#include "workload.h"

enum { SLOT_BITS = 14, SLOTS = 1 << SLOT_BITS, KEYS = 5000, UNITS_PER_TABLE = 10 };

static uint32_t table[SLOTS];

static inline uint32_t *find_slot(uint32_t key) {
    uint32_t slot = key * 2654435761u >> (32 - SLOT_BITS);
    while (table[slot] && table[slot] != key) slot = (slot + 1) % SLOTS;
    return &table[slot];
}

NAMED void clear_table(void) {
    for (int slot = 0; slot < SLOTS; slot++) table[slot] = 0;
}

NAMED void insert_keys(void) {
    for (int count = 0; count < KEYS; count++) {
        uint32_t key = next_random() % 65536 + 1;
        *find_slot(key) = key;
    }
}

NAMED uint32_t look_up_keys(void) {
    uint32_t sum = 0;
    for (int count = 0; count < KEYS; count++) sum += *find_slot(next_random() % 65536 + 1);
    return sum;
}

uint32_t hash(uint32_t units) {
    uint32_t sum = 0;
    for (uint32_t done = 0; done < units; done += UNITS_PER_TABLE) {
        clear_table();
        insert_keys();
        sum = fold(sum, look_up_keys());
    }
    return sum;
}
