#include "plant.h"
static struct node { struct node *next; } __attribute__((aligned(64))) ring[1024];
NAMED void chase(uint32_t steps) {
    static struct node *at;
    if (!at) for (uint32_t i = 0; i < 1024; i++) at = ring[i].next = &ring[(i * 5 + 1) % 1024];
    while (steps--) at = at->next;
}
void plant(uint32_t round) {
    chase(150);
    for (uint32_t i = 0; i < 2000; i++)
        if (next() & 16) sink = i; /* PLANTED */
}
