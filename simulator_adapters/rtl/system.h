// What the core finds on its buses: the program's memory, start-up code and system calls.
#pragma once
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

constexpr uint32_t ROM = 0xffff0000;

// The code in ROM talks to the harness through the last words of the address space, which the core does not cache.
constexpr uint32_t PORTS = -32u;
enum Port { TRAP_PC, CAUSE, TRAP_VALUE, A7, A2, A1, A0, STACK };
constexpr uint32_t address_of(Port port) { return (PORTS + 4 * port) & 0xfff; }

constexpr uint32_t load(int to, Port port) { return address_of(port) << 20 | 2 << 12 | to << 7 | 0x03; }
constexpr uint32_t store(int from, Port port) {
    return address_of(port) >> 5 << 25 | from << 20 | 2 << 12 | (address_of(port) & 31) << 7 | 0x23;
}
constexpr uint32_t add(int to, int from, uint32_t amount) { return amount << 20 | from << 15 | to << 7 | 0x13; }
constexpr uint32_t read_csr(int to, uint32_t csr) { return csr << 20 | 2 << 12 | to << 7 | 0x73; }
constexpr uint32_t write_csr(uint32_t csr, int from) { return csr << 20 | from << 15 | 1 << 12 | 0x73; }
constexpr uint32_t MTVEC = 0x305, MEPC = 0x341, MCAUSE = 0x342, MTVAL = 0x343, MRET = 0x30200073, AUIPC_A0 = 0x517;
constexpr int sp = 2, a0 = 10, a1 = 11, a2 = 12, a7 = 17;

constexpr uint32_t ROM_CODE[] = {
    // Reset: set the trap vector, take the arguments, and leave as from a trap.
    AUIPC_A0, add(a0, a0, 7 * 4), write_csr(MTVEC, a0), load(sp, STACK), load(a1, A1), load(a2, A2),
    0x02c0006f,  // jump over the next ten instructions
    // A trap: hand over the registers. Storing its PC makes the harness act.
    store(a0, A0), store(a1, A1), store(a2, A2), store(a7, A7), read_csr(a0, MCAUSE), store(a0, CAUSE),
    read_csr(a0, MTVAL), store(a0, TRAP_VALUE), read_csr(a0, MEPC), store(a0, TRAP_PC),
    // Go on where the harness says.
    load(a0, TRAP_PC), write_csr(MEPC, a0), load(a0, A0), MRET,
};

struct System {
    std::vector<uint32_t> memory;
    uint32_t base = 0, ports[STACK + 1] = {};
    bool ended = false;
    std::string failure;

    bool holds(uint32_t address, uint64_t bytes) const {
        return address >= base && address - base + bytes <= 4 * memory.size();
    }

    // The core fetches ahead, so an address outside memory is no fault yet: it gives an illegal instruction.
    uint32_t fetch(uint32_t address) const {
        if (holds(address, 4)) return memory[(address - base) / 4];
        return address - ROM < sizeof ROM_CODE ? ROM_CODE[(address - ROM) / 4] : 0;
    }

    uint32_t &word(uint32_t address) {
        if (holds(address, 4)) return memory[(address - base) / 4];
        if (address < PORTS) fail("the address %#x is outside memory", address);
        return ports[address / 4 % (STACK + 1)];
    }

    // Serves a system call as the built-in interpreter does. Any other trap ends the run.
    void trap() {
        enum { ECALL_FROM_USER = 8, ECALL_FROM_MACHINE = 11, WRITE = 64, EXIT = 93, NOT_IMPLEMENTED = -38 };
        uint32_t pc = ports[TRAP_PC], first = ports[A0], address = ports[A1], length = ports[A2];
        ports[TRAP_PC] += 4;
        ports[A0] = ports[A7] == WRITE ? length : uint32_t(NOT_IMPLEMENTED);
        if (ports[CAUSE] != ECALL_FROM_USER && ports[CAUSE] != ECALL_FROM_MACHINE) {
            fail("pc %#x: the core trapped, with mcause %u and mtval %#x", pc, ports[CAUSE], ports[TRAP_VALUE]);
        } else if (ports[A7] == EXIT) {
            ended = true;
            if (first) fail("the program exited with status %d", first);
        } else if (ports[A7] == WRITE && length) {
            if (!holds(address, length)) return fail("pc %#x: the address %#x is outside memory", pc, address);
            fwrite(reinterpret_cast<char *>(memory.data()) + (address - base), 1, length, stdout);
            fflush(stdout);
        }
    }

    __attribute__((format(printf, 2, 3))) void fail(const char *format, ...) {
        char text[200];
        va_list values;
        va_start(values, format);
        vsnprintf(text, sizeof text, format, values);
        va_end(values);
        if (failure.empty()) failure = text;
        ended = true;
    }
};
