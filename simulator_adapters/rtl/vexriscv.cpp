// Runs one program on VexRiscv_Full and publishes its events. runner.py starts it as
//
//     vexriscv NAME ENDPOINT KEYS TOTALS_FILE
//
// where an ENDPOINT of "none" publishes nothing. Standard input brings the numbers that `load_job` reads, a line for
// each function, and the memory's bytes. The run ends when standard input does, so it never outlives its starter.
#include <atomic>
#include <fstream>
#include <iostream>
#include <thread>

#include "VVexRiscv.h"
#include "VVexRiscv_VexRiscv.h"
#include "observer.h"
#include "system.h"

constexpr uint32_t JUMP_TO_SELF = 0x6f;
constexpr int RESET_CYCLES = 4;

static std::atomic<bool> abandoned;

// Gives the most instructions to run.
static uint64_t load_job(System &system, streamminer *miner) {
    uint64_t most_instructions = 0, memory_bytes = 0, functions = 0, address, size;
    uint32_t *ports = system.ports;
    std::cin >> system.base >> memory_bytes >> ports[TRAP_PC] >> ports[STACK] >> ports[A0] >> ports[A1] >> ports[A2];
    std::cin >> most_instructions >> functions;
    for (std::string name; functions-- && std::cin >> address >> size && getline(std::cin.ignore(), name);)
        streamminer_function(miner, address, size, name.c_str());
    system.memory.resize(memory_bytes / 4);
    std::cin.ignore(2, '.').read(reinterpret_cast<char *>(system.memory.data()), memory_bytes);
    if (!std::cin) system.fail("the program did not arrive whole");
    return most_instructions;
}

static void await_starter() {
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) {}
    abandoned = true;
    sleep(1);  // long enough to tell an attached miner; the publisher would wait for an absent one
    _exit(1);
}

// Both Wishbone buses answer each word in the cycle after its request.
static void serve_buses(VVexRiscv &top, System &system, Observer &observer) {
    top.iBusWishbone_ACK = top.iBusWishbone_CYC && top.iBusWishbone_STB && !top.iBusWishbone_ACK;
    if (top.iBusWishbone_ACK) top.iBusWishbone_DAT_MISO = system.fetch(top.iBusWishbone_ADR << 2);
    top.dBusWishbone_ACK = top.dBusWishbone_CYC && top.dBusWishbone_STB && !top.dBusWishbone_ACK;
    if (!top.dBusWishbone_ACK) return;
    uint32_t address = top.dBusWishbone_ADR << 2, &word = system.word(address);
    top.dBusWishbone_DAT_MISO = word;
    if (!top.dBusWishbone_WE) return;
    uint32_t mask = (top.dBusWishbone_SEL * 0x00204081u & 0x01010101u) * 255;  // a byte for each bit
    word = (word & ~mask) | (top.dBusWishbone_DAT_MOSI & mask);
    if (address != PORTS + 4 * TRAP_PC) return;
    observer.went_to(word);
    system.trap();
}

static int64_t run(System &system, Observer &observer, uint64_t most_instructions) {
    VerilatedContext context;
    VVexRiscv top(&context);
    const auto &core = *top.VexRiscv;
    top.externalResetVector = ROM;
    bool was_fetching = false;
    uint32_t squashing_pc = ROM;
    int64_t cycle = -RESET_CYCLES;
    for (; !system.ended; cycle++) {
        top.reset = cycle < 0;
        top.clk = 0, top.eval();
        top.clk = 1, top.eval();
        if (cycle <= 0) continue;

        if (squashing_pc < ROM) observer.note(cycle, SQUASH, squashing_pc, 0);
        bool redirects = core.BranchPlugin_jumpInterface_valid && core.memory_arbitration_isFiring;
        squashing_pc = redirects ? core.execute_to_memory_PC : ROM;
        if (redirects && (core.execute_to_memory_INSTRUCTION & 127) == BRANCH_OPCODE)
            observer.note(cycle, MISPREDICT, squashing_pc, 0);
        uint32_t fetched = top.iBusWishbone_ADR << 2;
        if (top.iBusWishbone_CYC && !was_fetching && fetched < ROM) observer.note(cycle, L1I_MISS, fetched, fetched);
        was_fetching = top.iBusWishbone_CYC;
        uint32_t pc = core.lastStagePc, address = core.memory_to_writeBack_REGFILE_WRITE_DATA;
        if (core.dataCache_1_io_mem_cmd_valid && core.dataCache_1_io_mem_cmd_ready &&
            !core.dataCache_1_io_mem_cmd_payload_wr && !core.dataCache_1_io_mem_cmd_payload_uncached)
            observer.note(cycle, L1D_MISS, pc, address);
        if (core.lastStageIsFiring && pc < ROM) {
            system.ended = observer.totals[COMMIT] == most_instructions || core.lastStageInstruction == JUMP_TO_SELF;
            if (system.ended) observer.went_to(pc);
            else observer.commit(cycle, pc, core.lastStageInstruction, address);
        }

        serve_buses(top, system, observer);
        if (abandoned.load(std::memory_order_relaxed)) system.fail("interrupted");
    }
    return cycle;
}

int main(int count, char **words) {
    if (count != 5) return fputs("start this through `streamminer simulate --machine vexriscv`\n", stderr), 2;
    signal(SIGINT, SIG_IGN);  // the starter gets it too, and ends the run in good order
    Observer observer;
    if (std::string(words[2]) != "none") {
        streamminer_options options = {};
        options.types = TYPE_NAMES, options.name = words[1], options.machine = "vexriscv";
        options.endpoint = words[2], options.keys = words[3];
        if (!(observer.miner = streamminer_open(&options))) return 1;
    }
    System system;
    uint64_t most_instructions = load_job(system, observer.miner);
    std::thread(await_starter).detach();
    int64_t cycles = run(system, observer, most_instructions);

    std::ofstream totals(words[4]);
    totals << "{\"cycles\": " << cycles;
    for (int type = 0; type < TYPES; type++) totals << ", \"" << TYPE_NAMES[type] << "\": " << observer.totals[type];
    totals << "}" << std::endl;
    if (!system.failure.empty()) streamminer_fail(observer.miner, (words[1] + (": " + system.failure)).c_str());
    return (observer.miner && streamminer_close(observer.miner)) || !system.failure.empty();
}
