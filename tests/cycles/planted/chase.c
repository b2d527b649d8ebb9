#include "plant.h"
static struct node { struct node *next; } __attribute__((aligned(64))) ring[16384], *at;
NAMED void decide(void) {
    for (uint32_t i = 0; i < 600; i++) if (next() & 16) sink = i;
}
void plant(uint32_t round) {
    if (!at) for (uint32_t i = 0; i < 16384; i++) at = ring[i].next = &ring[(i * 613 + 1) % 16384];
    decide();
    struct node *own = at;
    for (uint32_t i = 0; i < 600; i++)
        own = own->next; /* PLANTED */
    at = own;
}
