/* CRC-32 by table: one tight loop that hits in the cache, bound by its chain of dependent loads. */
#include "workload.h"

enum { BYTES = 2560 };

static uint32_t table[256];
static uint8_t message[BYTES];

NAMED void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8; bit++) remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
        table[byte] = remainder;
    }
    for (int at = 0; at < BYTES; at++) message[at] = next_random();
}

NAMED uint32_t digest(uint32_t remainder) {
    for (int at = 0; at < BYTES; at++) remainder = remainder >> 8 ^ table[(remainder ^ message[at]) & 255];
    return remainder;
}

uint32_t crc(uint32_t units) {
    if (!table[1]) fill_tables();
    uint32_t remainder = next_random();
    while (units--) remainder = digest(remainder);
    return remainder;
}
