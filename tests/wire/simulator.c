/* The twin of simulator.py: publishes a file of rows through the header. It builds as C and as C++. */
#include "streamminer.h"

typedef struct { int64_t cycle; uint64_t type, pc, value, core, sequence_number; } row;

int main(int count, char **arguments) {
    static const char *const types[] = {"commit", "load", NULL};
    streamminer_options options = streamminer_defaults();
    row event;
    char name[32];
    int known = 2;
    if (count != 6) return 2;
    const struct timespec pause = {0, atol(arguments[2]) * 1000};
    options.types = types, options.name = "rows", options.machine = "test bench", options.operands = 1;
    options.never_wait = atoi(arguments[3]), options.latency_seconds = atof(arguments[4]);
    streamminer *miner = streamminer_open(&options);
    if (!miner) return 1;
    streamminer_function(miner, 0x1000, 0x100, "inner");
    streamminer_program(miner, "rows.elf", 0x400);
    streamminer_setting(miner, "core.width", 4);
    FILE *file = fopen(arguments[1], "rb");
    for (long number = 1; fread(&event, sizeof event, 1, file); number++) {
        while (event.type < 70000 && known <= (int)event.type) {
            snprintf(name, sizeof name, "type %d", known++);
            streamminer_type(miner, name);
        }
        if (event.sequence_number)
            streamminer_emit_numbered(miner, event.cycle, (int)event.type, event.pc, event.value, (uint16_t)event.core,
                                      event.sequence_number);
        else streamminer_emit_core(miner, event.cycle, (int)event.type, event.pc, event.value, (uint16_t)event.core);
        if (pause.tv_nsec && number % 4096 == 0) nanosleep(&pause, NULL);
    }
    fclose(file);
    if (atoi(arguments[5])) getchar();
    return streamminer_close(miner) ? 1 : 0;
}
