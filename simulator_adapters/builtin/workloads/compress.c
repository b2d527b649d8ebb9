/* Three recurring phases: write a text, pack it with Ziv and Lempel's sliding window, and unpack it. */
#include "workload.h"

enum { BYTES = 6144, WORDS = 64, HEADS = 1024, SHORTEST = 3, LONGEST = 32, UNITS_PER_TEXT = 10 };

static uint8_t text[BYTES + LONGEST], unpacked[BYTES + LONGEST], words[WORDS][8];
static uint16_t heads[HEADS];
static uint32_t tokens[BYTES];

NAMED void write_text(void) {
    for (int word = 0; word < WORDS; word++)
        for (int place = 0; place < 8; place++) words[word][place] = 'a' + (next_random() & 15);
    for (uint32_t length = 0; length < BYTES; text[length++] = ' ') {
        uint32_t choice = next_random(), word = choice & choice >> 8 & (WORDS - 1);
        for (uint32_t place = 0; place < 2 + word % 7; place++) text[length++] = words[word][place];
    }
}

NAMED uint32_t match_length(const uint8_t *earlier, const uint8_t *here) {
    uint32_t length = 0;
    while (length < LONGEST && earlier[length] == here[length]) length++;
    return length;
}

/* A token is a byte, or a length above bit 16 with the distance back below it. */
NAMED uint32_t pack(void) {
    uint32_t count = 0;
    for (uint32_t at = 0; at < BYTES;) {
        uint32_t slot = (text[at] * 961 + text[at + 1] * 31 + text[at + 2]) % HEADS, earlier = heads[slot];
        uint32_t length = earlier < at ? match_length(text + earlier, text + at) : 0;
        heads[slot] = at;
        tokens[count++] = length < SHORTEST ? text[at] : length << 16 | (at - earlier);
        at += length < SHORTEST ? 1 : length;
    }
    return count;
}

NAMED uint32_t unpack(uint32_t count) {
    uint32_t sum = count, at = 0;
    for (uint32_t *token = tokens; token < tokens + count; token++) {
        if (*token < 256) sum = fold(sum, unpacked[at++] = *token);
        for (uint32_t left = *token >> 16; left--; at++) sum = fold(sum, unpacked[at] = unpacked[at - (*token & 0xffff)]);
    }
    return sum;
}

uint32_t compress(uint32_t units) {
    uint32_t sum = 0;
    for (uint32_t done = 0; done < units; done += UNITS_PER_TEXT) {
        write_text();
        sum = fold(sum, unpack(pack()));
    }
    return sum;
}
