// Merges the micro-ops of one instruction into its events, for any instruction set.
// The value of a commit is laid out as streamminer/events/operands.py says.
#pragma once

#include <array>
#include <bitset>

#include "arch/generic/isa.hh"
#include "arch/generic/pcstate.hh"
#include "cpu/static_inst.hh"
#include "run.h"

namespace watched {

enum Kind : uint8_t {
    PLAIN, MULTIPLY, DIVIDE, FLOAT, FLOAT_MULTIPLY, FLOAT_MULTIPLY_ADD, FLOAT_DIVIDE, FLOAT_ROOT, SERIALIZING,
    NOT_TAKEN, JUMP, INDIRECT_JUMP, CALL, INDIRECT_CALL, RETURN
};

// By name, since each version of gem5 adds classes.
inline const std::array<Kind, Num_OpClasses> kinds_of_classes = [] {
    std::array<Kind, Num_OpClasses> kinds;
    for (size_t number = 0; number < kinds.size(); number++) {
        auto has = [&](const char *part) { return strstr(enums::OpClassStrings[number], part) != nullptr; };
        if (!has("Float") || has("Mem")) kinds[number] = has("Div") ? DIVIDE : has("Mult") ? MULTIPLY : PLAIN;
        else if (has("Mult")) kinds[number] = has("Acc") ? FLOAT_MULTIPLY_ADD : FLOAT_MULTIPLY;
        else kinds[number] = has("Div") ? FLOAT_DIVIDE : has("Sqrt") ? FLOAT_ROOT : FLOAT;
    }
    return kinds;
}();

inline Kind kind_of(const StaticInst &op, bool is_last) {
    if (is_last && op.isControl()) {  // earlier ones branch within the microcode
        if (op.isCall()) return op.isIndirectCtrl() ? INDIRECT_CALL : CALL;
        if (op.isReturn()) return RETURN;
        return op.isCondCtrl() ? NOT_TAKEN : op.isIndirectCtrl() ? INDIRECT_JUMP : JUMP;
    }
    bool waits = op.isSerializing() || op.isNonSpeculative() || op.isReadBarrier() || op.isWriteBarrier();
    return waits ? SERIALIZING : kinds_of_classes[op.opClass()];
}

// From 1, in order of first use. Zero and control registers are 0, and all condition codes are one register.
inline uint8_t number_of_register(const RegId &named, const BaseISA &isa) {
    static uint8_t numbers[MiscRegClass][1024];
    static unsigned count;
    RegId flat = named.isFlat() ? named : named.flatten(isa);
    if (!flat.isRenameable()) return 0;
    uint8_t &number = numbers[flat.classValue()][flat.is(CCRegClass) ? 0 : flat.index() % 1024];
    return number ? number : number = 1 + count++ % 255;
}

inline Type commit{"commit"}, load{"load"}, store{"store"}, call{"call"}, return_{"return"};
inline Type forward{"branch_forward"}, backward{"branch_backward"}, not_taken{"branch_not_taken"};

inline bool ends_instruction(const StaticInst &op) { return !op.isMicroop() || op.isLastMicroop(); }

class Instruction {
    static constexpr unsigned MOST_HELD_ACCESSES = 64;  // a string instruction may make millions
    struct Known {
        const StaticInst *op;
        Addr pc;
        uint64_t operands;
    };
    std::array<Known, 1024> recent{};
    Addr pc = 0;
    uint64_t reads = 0, writes = 0, address_reads = 0, size_order = 0, micro_ops = 0;
    unsigned read_count = 0;
    Kind kind = PLAIN;
    std::bitset<256> written;
    std::vector<std::pair<Type *, Addr>> accesses;
    std::unique_ptr<PCStateBase> next;

    void read(uint64_t number, bool for_address) {
        if (!number || written[number]) return;  // a value that an earlier micro-op made is the instruction's own
        unsigned slot = 0;
        while (slot < read_count && (reads >> 8 * slot & 255) != number) slot++;
        if (slot == 4) return;
        reads |= number << 8 * slot, address_reads |= for_address << slot;
        read_count = std::max(read_count, slot + 1);
    }

    void emit_accesses(uint16_t core) {
        for (auto [type, address] : accesses) run.emit(*type, {core, pc}, address);
        accesses.clear();
    }

    void start(uint16_t core, Addr address) {
        emit_accesses(core);  // of an instruction that faulted part of the way
        pc = address, reads = writes = address_reads = size_order = micro_ops = read_count = 0, kind = PLAIN;
        written.reset();
    }

    void add_operands(const StaticInst &op, const BaseISA &isa, bool is_store) {
        for (int index = 0, count = op.numSrcRegs(); index < count; index++) {
            bool is_data = is_store && index && index == count - 1;  // gem5 lists it after the address
            read(number_of_register(op.srcRegIdx(index), isa), op.isMemRef() && !is_data);
        }
        for (int index = 0; index < op.numDestRegs(); index++) {  // temporaries come first, so the last two count
            uint8_t number = number_of_register(op.destRegIdx(index), isa);
            if (number && number != (writes & 255)) writes = (writes << 8 | number) & 0xffff;
            written[number] = true;
        }
        kind = std::max(kind, kind_of(op, ends_instruction(op)));
    }

  public:
    // Where the program goes after `op`, which has been executed with `state`.
    const PCStateBase &following(const StaticInst &op, const PCStateBase &state) {
        set(next, state);
        op.advancePC(*next);
        return *next;
    }

    // Take in one executed micro-op. The last gives the commit, then the accesses, then the branch.
    // A copy of a RISC-V state forgets the instruction's size, so a CPU that copies gives `fall_through`; else it is 0.
    void retire(const StaticInst &op, const PCStateBase &state, const BaseISA &isa, Origin origin, Addr address,
                unsigned bytes, Addr fall_through) {
        if (!micro_ops || origin.pc != pc || op.isFirstMicroop()) start(origin.core, origin.pc);
        bool is_last = ends_instruction(op), is_store = op.isStore() && !op.isLoad();
        Known &known = recent[pc / 2 % recent.size()];
        if (known.op != &op || known.pc != pc || op.isMicroop()) {
            add_operands(op, isa, is_store);
            known = {&op, pc, reads | writes << 32 | uint64_t(kind) << 48 | address_reads << 56};
        }
        micro_ops++;
        if (op.isMemRef()) {
            if (accesses.size() == MOST_HELD_ACCESSES) emit_accesses(origin.core);
            accesses.emplace_back(is_store ? &store : &load, address);
            size_order = std::clamp<uint64_t>(bytes ? floorLog2(bytes) : 0, size_order, 7);
        }
        if (!is_last) return;
        uint64_t more_ops = std::min<uint64_t>(std::exchange(micro_ops, 0) - 1, 15);
        run.emit(commit, origin, known.operands | size_order << 53 | more_ops << 60);
        emit_accesses(origin.core);
        if (!op.isControl()) return;
        Addr target = following(op, state).instAddr();
        if (op.isCondCtrl() && (fall_through ? target == fall_through : !state.branching()))
            return run.emit(not_taken, {origin.core, pc});
        Type &type = op.isCall() ? call : op.isReturn() ? return_ : target > pc ? forward : backward;
        run.emit(type, {origin.core, pc}, target);
    }
};
}  // namespace watched
