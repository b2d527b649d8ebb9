/* A bytecode interpreter running random programs: an indirect jump for every operation. */
#include "workload.h"

enum { LENGTH = 160, PASSES = 9 };
enum { ADD, SUBTRACT, MULTIPLY, ROTATE, READ, WRITE, SKIP_IF_ODD, SHIFT, OPERATIONS };

static uint8_t program[LENGTH];
static uint32_t variables[16];

NAMED uint32_t run_bytecode(uint32_t value) {
    for (int at = 0; at < LENGTH; at++) {
        uint32_t operand = program[at] >> 4;
        switch (program[at] % OPERATIONS) {
        case ADD: value += variables[operand] + 1; break;
        case SUBTRACT: value -= operand; break;
        case MULTIPLY: value *= 2 * operand + 1; break;
        case ROTATE: value = value << 7 | value >> 25; break;
        case READ: value ^= variables[operand]; break;
        case WRITE: variables[operand] += value; break;
        case SKIP_IF_ODD: at += value & 1; break;
        case SHIFT: value ^= (int32_t)value >> (operand + 1); break;
        }
    }
    return value;
}

uint32_t interpret(uint32_t units) {
    uint32_t value = 0;
    for (int at = 0; at < LENGTH; at++) program[at] = next_random();
    for (uint32_t pass = 0; pass < units * PASSES; pass++) value = run_bytecode(value + pass);
    return value;
}
