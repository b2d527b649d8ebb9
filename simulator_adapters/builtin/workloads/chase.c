/* Walks a linked list far larger than the caches. Each load needs the one before, so width cannot help. */
#include "workload.h"

enum { NODES = 8192 };

typedef struct Node {
    struct Node *next;
    uint32_t key, weight;
} __attribute__((aligned(128))) Node;

static Node nodes[NODES], *cursor;

/* Puts each node behind a random earlier one, which keeps the list a single ring. */
NAMED void link_nodes(void) {
    cursor = nodes[0].next = nodes;
    for (uint32_t index = 1; index < NODES; index++) {
        uint32_t key = next_random();
        Node *earlier = &nodes[(key >> 16) * index >> 16];
        nodes[index].next = earlier->next;
        nodes[index].key = key;
        nodes[index].weight = index;
        earlier->next = &nodes[index];
    }
}

NAMED uint32_t walk_list(uint32_t steps) {
    uint32_t sum = 0;
    Node *node = cursor;
    for (; steps--; node = node->next) sum = fold(sum, (node->key ^ node->key >> 7) + node->weight);
    cursor = node;
    return sum;
}

uint32_t chase(uint32_t units) {
    if (!cursor) link_nodes();
    return walk_list(units * 2200);
}
