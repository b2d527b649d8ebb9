/* Start and end on this computer, to check the simulators' results. */
#include <stdio.h>
#include <stdlib.h>

#include "workload.h"

int main(int count, char **words) {
    if (count != 4) return fprintf(stderr, "usage: %s SEED ROUNDS SCALE\n", words[0]), 2;
    printf("checksum %08x\n", run_rounds(atoll(words[1]), atoll(words[2]), atoll(words[3])));
}
