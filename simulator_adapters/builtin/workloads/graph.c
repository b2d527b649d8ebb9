/* Recurring phases: wire a random graph, search it breadth first, then spread ranks along its edges. */
#include "workload.h"

enum { VERTICES = 2048, DEGREE = 4, UNITS_PER_GRAPH = 10 };

static uint32_t edges[VERTICES][DEGREE], ranks[VERTICES];
static int16_t depths[VERTICES];
static uint16_t queue[VERTICES];

NAMED void wire_graph(void) {
    for (int vertex = 0; vertex < VERTICES; vertex++) {
        depths[vertex] = -1;
        for (int edge = 0; edge < DEGREE; edge++) edges[vertex][edge] = next_random() % VERTICES;
    }
}

NAMED uint32_t search_graph(void) {
    uint32_t head = 0, tail = 1;
    depths[0] = queue[0] = 0;
    while (head < tail) {
        uint32_t vertex = queue[head++];
        for (int edge = 0; edge < DEGREE; edge++) {
            uint32_t neighbour = edges[vertex][edge];
            if (depths[neighbour] >= 0) continue;
            depths[neighbour] = depths[vertex] + 1;
            queue[tail++] = neighbour;
        }
    }
    return tail;
}

NAMED uint32_t spread_ranks(void) {
    uint32_t sum = 0;
    for (int vertex = 0; vertex < VERTICES; vertex++) {
        uint32_t rank = depths[vertex] * 64;
        for (int edge = 0; edge < DEGREE; edge++) rank += ranks[edges[vertex][edge]] / 8;
        sum = fold(sum, ranks[vertex] = rank);
    }
    return sum;
}

uint32_t graph(uint32_t units) {
    uint32_t sum = 0;
    for (uint32_t done = 0; done < units; done += UNITS_PER_GRAPH) {
        wire_graph();
        sum = fold(sum, search_graph());
        sum = fold(sum, spread_ranks());
    }
    return sum;
}
