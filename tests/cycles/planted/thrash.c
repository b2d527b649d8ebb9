#include "plant.h"
void plant(uint32_t round) {
    for (uint32_t i = 0; i < 3; i++)
        __asm__ volatile(".rept 12000; addi t0, t1, 1; .endr" ::: "t0"); /* PLANTED */
}
