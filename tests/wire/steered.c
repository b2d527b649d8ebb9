/* The twin of steered.py: two loops that take turns, one of 1 cycle an instruction and one of 4. Prints its advice. */
#include "streamminer.h"

int main(int count, char **arguments) {
    static const char *const types[] = {"commit", "l1d_miss", NULL};
    streamminer_options options = streamminer_defaults();
    options.types = types;
    streamminer *miner = streamminer_open(&options);
    streamminer_note(miner, "two loops");
    int64_t cycle = 0;
    for (uint64_t done = 0, end = (uint64_t)atol(arguments[count - 1]); done < end;) {
        streamminer_advice advice = streamminer_advise(miner);
        printf("%d %d %d %.3f %d %d\n", advice.detail, advice.phase, advice.next_phase, advice.probability,
               (int)advice.wait_instructions, (int)advice.instructions);
        for (uint64_t stop = done + advice.instructions; done < stop && done < end; done++) {
            int slow = done / 100000 % 3 == 2;
            uint64_t pc = (slow ? 0x21000 : 0x1000) + done % 8 * 4;
            if (!advice.detail) streamminer_skip(miner, pc);
            else if (slow && done % 8 == 0) streamminer_emit_numbered(miner, cycle, 1, pc, 0, 0, done + 1), cycle += 24;
            if (advice.detail) streamminer_emit_numbered(miner, ++cycle, 0, pc, 0, 0, done + 1);
        }
    }
    return streamminer_close(miner) ? 1 : 0;
}
