/* Start and end on the simulators: they set the stack pointer, and pass seed, rounds and scale in a0, a1 and a2. */
#include "workload.h"

enum { WRITE = 64, EXIT = 93 };

static inline void system_call(uint32_t number, uint32_t first, const void *second, uint32_t third) {
    register uint32_t a0 __asm__("a0") = first, a2 __asm__("a2") = third, a7 __asm__("a7") = number;
    register const void *a1 __asm__("a1") = second;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
}

NAMED void finish(uint32_t checksum) {
    static char line[] = "checksum 00000000\n";
    for (int place = 16; place > 8; place--, checksum >>= 4) line[place] = "0123456789abcdef"[checksum & 15];
    system_call(WRITE, 1, line, sizeof line - 1);
    system_call(EXIT, 0, 0, 0);
}

void start(uint32_t seed, uint32_t rounds, uint32_t scale) { finish(run_rounds(seed, rounds, scale)); }

__asm__(".section .text._start\n"
        ".globl _start\n"
        ".type _start, @function\n"
        "_start:\n"
        ".option push\n"
        ".option norelax\n"
        "la gp, __global_pointer$\n"
        ".option pop\n"
        "j start\n"
        ".size _start, . - _start\n");
