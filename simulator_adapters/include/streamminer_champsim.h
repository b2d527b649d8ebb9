/* streamminer_champsim.h: what ChampSim calls to publish its events. docs/gem5.md says where the five calls go.
 *
 * Nothing is sent during the warm-up.
 */
#ifndef STREAMMINER_CHAMPSIM_H
#define STREAMMINER_CHAMPSIM_H

#pragma GCC system_header /* ChampSim asks for warnings about every narrowing */
#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "access_type.h"
#include "instruction.h"
#include "streamminer.h"

namespace streamminer_champsim {

struct Type {
    std::string name;
    int number = -1;
};
inline Type commit{"commit"}, load{"load"}, store{"store"}, call{"call"}, return_{"return"}, mispredict{"mispredict"};
inline Type forward{"branch_forward"}, backward{"branch_backward"}, not_taken{"branch_not_taken"};
inline Type merged{"merged_miss"}, prefetch{"prefetch"}, prefetch_hit{"prefetch_hit"};

inline struct Run {
    streamminer *miner = nullptr;
    bool is_open = false, has_warmed = false;
    int64_t period = 1, cycle = 0;
    std::map<uint32_t, std::deque<uint64_t>> mispredicted; /* by core; ChampSim clears its own flag too early */
    std::map<const void *, Type> misses;                   /* by cache */
    ~Run() { streamminer_close(miner); }
} run;

/* Cycles are those of the first core to fetch. `id` is one less than the instruction's sequence number. */
template <class Unit>
void emit(const Unit &unit, Type &type, uint32_t core, uint64_t pc, uint64_t value, uint64_t id = ~uint64_t(0)) {
    if (unit.warmup) return;
    if (!std::exchange(run.is_open, true)) {
        streamminer_options options = streamminer_defaults();
        options.name = "ChampSim";
        run.miner = streamminer_open(&options);
        if (run.has_warmed) streamminer_note(run.miner, "ChampSim's warm-up is left out");
    }
    if (type.number < 0) type.number = streamminer_type(run.miner, type.name.c_str());
    run.cycle = std::max<int64_t>(run.cycle, unit.current_time.time_since_epoch().count() / run.period);
    streamminer_emit_numbered(run.miner, run.cycle, type.number, pc, value, uint16_t(core), id + 1);
}

template <class Cpu>
void predicted(const Cpu &cpu, const ooo_model_instr &instruction) {
    if (run.period == 1) run.period = cpu.clock_period.count();
    run.has_warmed |= cpu.warmup && cpu.num_retired > 0;
    if (instruction.branch_mispredicted) run.mispredicted[cpu.cpu].push_back(instruction.instr_id);
}

template <class Cpu, class Iterator>
void retired(const Cpu &cpu, Iterator first, Iterator end) {
    if (cpu.warmup || first == end) return;
    for (std::deque<uint64_t> &waiting = run.mispredicted[cpu.cpu]; first != end; ++first) {
        const ooo_model_instr &own = *first;
        uint64_t pc = own.ip.to<uint64_t>(), target = own.branch_target.to<uint64_t>();
        if (!waiting.empty() && waiting.front() == own.instr_id)
            emit(cpu, mispredict, cpu.cpu, pc, 0, own.instr_id), waiting.pop_front();
        emit(cpu, commit, cpu.cpu, pc, 0, own.instr_id);
        for (champsim::address address : own.source_memory) emit(cpu, load, cpu.cpu, pc, address.to<uint64_t>());
        for (champsim::address address : own.destination_memory) emit(cpu, store, cpu.cpu, pc, address.to<uint64_t>());
        if (!own.is_branch) continue;
        bool calls = own.branch == BRANCH_DIRECT_CALL || own.branch == BRANCH_INDIRECT_CALL;
        Type &jump = calls ? call : own.branch == BRANCH_RETURN ? return_ : target > pc ? forward : backward;
        emit(cpu, own.branch_taken ? jump : not_taken, cpu.cpu, pc, own.branch_taken ? target : 0);
    }
}

/* `cpu0_L1D` gives `l1d_miss`, `cpu0_L2C` gives `l2_miss`, and `LLC` gives `l3_miss`. */
inline std::string miss_of(std::string name) {
    name.erase(0, name.rfind('_') + 1);
    for (char &letter : name) letter = char(tolower(letter));
    return (name == "l2c" ? "l2" : name == "llc" ? "l3" : name) + "_miss";
}

template <class Cache, class Request>
void emit_for(const Cache &cache, Type &type, const Request &request) {
    uint64_t address = request.v_address.template to<uint64_t>(), pc = request.ip.template to<uint64_t>();
    emit(cache, type, request.cpu, pc, address ? address : request.address.template to<uint64_t>(),
         pc ? request.instr_id : ~uint64_t(0));
}

/* A page walk's own misses are left out: their time is that of the TLB miss. */
template <class Cache, class Request>
void missed(const Cache &cache, const Request &request, bool is_merged) {
    if (cache.warmup || request.type == access_type::TRANSLATION) return;
    if (request.type == access_type::PREFETCH) {
        if (request.prefetch_from_this && !is_merged) emit_for(cache, prefetch, request);
        return;
    }
    Type &type = run.misses[&cache];
    if (type.name.empty()) type.name = miss_of(cache.NAME);
    emit_for(cache, type, request);
    if (is_merged) emit_for(cache, merged, request);
}

template <class Cache, class Request>
void hit_prefetch(const Cache &cache, const Request &request) {
    emit_for(cache, prefetch_hit, request);
}
}  // namespace streamminer_champsim

#endif
