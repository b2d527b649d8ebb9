// Turns what the core does into events. A commit's branch and the stall after it are known only at the next commit.
#pragma once
#include <streamminer.h>

#include <vector>

enum Type {
    COMMIT, LOAD, STORE, CALL, RETURN, FORWARD, BACKWARD, NOT_TAKEN, MISPREDICT, SQUASH, L1I_MISS, L1D_MISS, STALL, TYPES
};
static const char *const TYPE_NAMES[TYPES + 1] = {
    "commit", "load", "store", "call", "return", "branch_forward", "branch_backward", "branch_not_taken",
    "mispredict", "squash", "l1i_miss", "l1d_miss", "stall", nullptr,
};
enum Opcode { LOAD_OPCODE = 0x03, STORE_OPCODE = 0x23, BRANCH_OPCODE = 0x63, JALR_OPCODE = 0x67, JAL_OPCODE = 0x6f };
constexpr int64_t STALL_CYCLES = 8;

class Observer {
  public:
    streamminer *miner = nullptr;
    uint64_t totals[TYPES] = {};

    // An event since the last commit. Call it before `commit` for the same cycle.
    void note(int64_t cycle, Type type, uint32_t pc, uint32_t value) { noted.push_back({cycle, type, pc, value}); }

    void commit(int64_t cycle, uint32_t pc, uint32_t bits, uint32_t address) {
        went_to(pc);
        if (cycle - last_cycle > STALL_CYCLES) emit({last_cycle + 1, STALL, pc, uint64_t(cycle - last_cycle - 1)});
        for (const Event &event : noted) emit(event);
        noted.clear();
        emit({cycle, COMMIT, pc, 0});
        if ((bits & 127) == LOAD_OPCODE) emit({cycle, LOAD, pc, address});
        if ((bits & 127) == STORE_OPCODE) emit({cycle, STORE, pc, address});
        last_cycle = cycle, last_pc = pc, last_bits = bits;
    }

    // Where control went after the last commit. As in the RISC-V specification, x1 and x5 are link registers.
    void went_to(uint32_t target) {
        uint32_t opcode = last_bits & 127;
        bool links = (last_bits >> 7 & 31 & ~4) == 1, from_link = (last_bits >> 15 & 31 & ~4) == 1;
        last_bits = 0;
        if (opcode != BRANCH_OPCODE && opcode != JALR_OPCODE && opcode != JAL_OPCODE) return;
        Type type = target > last_pc ? FORWARD : BACKWARD;
        if (opcode == BRANCH_OPCODE) type = target == last_pc + 4 ? NOT_TAKEN : type;
        else if (links) type = CALL;
        else if (opcode == JALR_OPCODE && from_link) type = RETURN;
        emit({last_cycle, type, last_pc, type == NOT_TAKEN ? 0 : target});
    }

  private:
    struct Event {
        int64_t cycle;
        Type type;
        uint32_t pc;
        uint64_t value;
    };
    std::vector<Event> noted;
    int64_t last_cycle = 0;
    uint32_t last_pc = 0, last_bits = 0;

    void emit(const Event &event) {
        totals[event.type]++;
        streamminer_emit(miner, event.cycle, event.type, event.pc, event.value);
    }
};
