/* Times EVENTS events through the header, or with a second argument, written to that file by fprintf. */
#include "streamminer.h"

int main(int count, char **arguments) {
    static const char *const types[] = {"commit", "load", NULL};
    streamminer_options options = {0};
    options.types = types;
    FILE *file = count > 2 ? fopen(arguments[2], "w") : NULL;
    streamminer *miner = file ? NULL : streamminer_open(&options);
    for (long i = 0, events = atol(arguments[1]); i < events; i++) {
        unsigned long pc = 0x80000000ul + (i & 255) * 4, address = i & 1 ? i * 4 : 0;
        if (file) fprintf(file, "%ld %s %lx %lx\n", i / 2, types[i & 1], pc, address);
        else streamminer_emit(miner, i / 2, i & 1, pc, address);
    }
    return file ? fclose(file) : streamminer_close(miner);
}
