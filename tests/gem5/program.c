/* Misses, mispredictions and divisions, with no C library. With MARKS, only `walk` lies in gem5's region of work. */
#ifndef ROUNDS
#define ROUNDS 1
#endif
static unsigned table[1 << 15];
static unsigned long state = 1;

static unsigned next(void) { return (state = state * 6364136223846793005ul + 1442695040888963407ul) >> 40; }

static void mark(int ends) {
#ifdef MARKS
    if (ends) __asm__ volatile("li a0, 0; li a1, 0; .word 0x5b << 25 | 0x7b" ::: "a0", "a1", "memory");
    else __asm__ volatile("li a0, 0; li a1, 0; .word 0x5a << 25 | 0x7b" ::: "a0", "a1", "memory");
#endif
}

__attribute__((noinline)) static void fill(void) {
    for (int i = 0; i < 1 << 15; i += 16) table[i] = next();
}

__attribute__((noinline)) static unsigned walk(void) {
    unsigned sum = 0;
    for (int i = 0; i < 1500; i++) sum += table[next() % 2048 * 16];
    return sum;
}

__attribute__((noinline)) static unsigned guess(unsigned sum) {
    for (int i = 0; i < 1000; i++)
        if (next() & 1) sum += 1000000 / (next() | 1);
    return sum;
}

void _start(void) {
    for (int round = 0; round < ROUNDS; round++) {
        fill();
        mark(0);
        unsigned sum = walk();
        mark(1);
        table[1] = guess(sum);
    }
    __asm__ volatile("li a0, 0; li a7, 93; ecall" ::: "memory");
}
