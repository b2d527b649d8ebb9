// Listens to each model of CPU. Nothing here needs tracing, so gem5.fast serves too.
#pragma once

#include <list>

#include "cpu/base.hh"
#include "cpu/thread_context.hh"
#include "instruction.h"
#if __has_include("params/BaseO3CPU.hh")
#include "cpu/o3/cpu.hh"
#include "cpu/o3/dyn_inst.hh"
#define WATCHES_O3
#endif
#if __has_include("params/BaseMinorCPU.hh")
#include "cpu/minor/pipeline.hh"
#define WATCHES_MINOR
#endif
#include "cpu/simple/atomic.hh"
#include "cpu/simple/exec_context.hh"
#include "cpu/simple/timing.hh"

namespace watched {

inline Type mispredict{"mispredict"}, misspeculation{"load_misspeculation"}, squash{"squash"}, idle{"idle"};

// Gives the misses of an atomic CPU's latest instruction. Caches have no probe points in that mode.
inline void collect_atomic_misses(const Origin &origin, Addr fetched, Addr accessed);

// Marks the end of the warm-up or the edge of a region. The miner forgets what came before, such as who sleeps.
inline void mark(Type &type);

class Cpu {
    struct Counted {
        Tally tally;
        Type &type;
        const Origin *origin;  // null for a mark
        Tick grew = 0;
        Counted(SimObject &owner, const char *name, Type &type, const Origin *origin)
            : tally(owner, name), type(type), origin(origin) {}
    };
    std::list<Counted> counted;
    Tick polled = 0;
    bool asleep = false;
    uint64_t earlier_numbers = 0;
    static inline std::map<uint16_t, uint64_t> highest_numbers;
    uint64_t &highest_number;

  protected:
    std::vector<Instruction> threads;
    std::vector<const BaseISA *> isas;
    Origin accessing, fetching, oldest;

    Origin origin(Addr pc, uint64_t own_number) const { return {core, pc, earlier_numbers + own_number}; }

    // What the statistics gained since the last look happened just after it.
    void poll() {
        for (Counted &own : counted)
            for (int count = own.tally.grown(); count > 0; count--) {
                // gem5 counts each cycle of a stall, and the event is its start.
                if (own.origin == &oldest && std::exchange(own.grew, polled) + cpu.clockPeriod() >= polled) continue;
                own.origin ? run.emit(own.type, *own.origin, 0, polled) : mark(own.type);
            }
        polled = curTick();
    }

    void count(SimObject &owner, const char *statistic, const std::string &type, const Origin *origin) {
        if (!counted.emplace_back(owner, statistic, type_named(type), origin).tally.exists()) counted.pop_back();
    }

    void retire(ThreadID thread, const StaticInst &op, const PCStateBase &state, const Origin &origin, Addr address,
                unsigned bytes, Addr fall_through = 0) {
        threads[thread].retire(op, state, *isas[thread], origin, address, bytes, fall_through);
        highest_number = origin.sequence;
        if (!steering.cause.empty() && ends_instruction(op)) steering.retired(true);
        // A commit ends an idle time, and the instruction that puts a core to sleep may commit after it has.
        if (asleep && (asleep = cpu.getContext(thread)->status() != ThreadContext::Active)) run.emit(idle, {core});
    }

    // In-order CPUs show an instruction's last micro-op and those that access memory.
    template <class Function>
    void on_retirement(Function function) {
        listen<uint64_t>(cpu, "RetiredInstsPC", [=](Addr) { function(true); });
        for (const char *point : {"RetiredLoads", "RetiredStores"})
            listen<uint64_t>(cpu, point, [=](uint64_t) { function(false); });
    }

  public:
    BaseCPU &cpu;
    const uint16_t core;
    bool was_active = false, gives_events = true;

    Cpu(BaseCPU &cpu, uint16_t core)
        : highest_number(highest_numbers[core]), threads(cpu.numThreads), accessing{core}, fetching{core},
          oldest{core}, cpu(cpu), core(core) {
        for (ThreadID thread = 0; thread < cpu.numThreads; thread++)
            isas.push_back(cpu.getContext(thread)->getIsaPtr());
        listen<bool>(cpu, "Sleeping", [this](bool sleeps) {
            if (gives_events && was_active && (asleep = sleeps)) run.emit(idle, {this->core});
        });
        // Unless they end the simulation loop, work marks show only in these statistics.
        count(cpu, "numWorkItemsStarted", "region_begin", nullptr);
        count(cpu, "numWorkItemsCompleted", "region_end", nullptr);
    }
    virtual ~Cpu() = default;

    // The sequence number of the instruction behind one of this CPU's requests, or 0.
    virtual uint64_t number_of(const Request &) const { return 0; }

    // A core's sequence numbers keep growing when its CPU is switched.
    void resume() {
        bool is_new = !std::exchange(was_active, !cpu.switchedOut()) && was_active;
        if (!is_new) return;
        earlier_numbers = highest_number, polled = curTick(), steering.is_switching = false;
        repeat_idle();
    }

    // A CPU that gives no events, such as KVM, counts as idle too.
    void repeat_idle() {
        bool works = false;
        for (ThreadID thread = 0; thread < cpu.numThreads; thread++)
            works |= cpu.getContext(thread)->status() == ThreadContext::Active;
        if (was_active && (asleep = !works || !gives_events)) run.emit(idle, {core});
    }

    void watch_tlb(SimObject &tlb, bool for_fetches) {
        for (const char *name : {"instMisses", "readMisses", "writeMisses", "rdMisses", "wrMisses"})
            count(tlb, name, for_fetches ? "itlb_miss" : "dtlb_miss", for_fetches ? &fetching : &accessing);
    }
};

#ifdef WATCHES_O3
// An instruction's number is that of its first micro-op.
class OutOfOrder : public Cpu {
    o3::CPU &model;
    std::array<uint8_t, 1 << 14> places{};  // of recent micro-ops, each within its instruction
    std::array<Addr, 1 << 14> fall_throughs{};
    std::array<Origin, o3::MaxThreads> replayed{};

    Origin origin_of(const o3::DynInst &op) const {
        return origin(op.pcState().instAddr(), op.seqNum - uint8_t(op.pcState().microPC()));
    }

    // The squash that the commit stage is about to make. A branch on a wrong path may make one too, as in stats.txt.
    void find_squash(ThreadID thread) {
        o3::Commit &stage = model.commit;
        const o3::IEWStruct &asked = *stage.fromIEW;
        if (!asked.squash[thread] || asked.squashedSeqNum[thread] > stage.youngestSeqNum[thread]) return;
        auto status = stage.commitStatus[thread];
        if (stage.trapSquash[thread] || stage.tcSquash[thread] || status == o3::Commit::TrapPending ||
            status == o3::Commit::SquashAfterPending)
            return;
        const o3::DynInstPtr &branch = asked.mispredictInst[thread];
        const PCStateBase &restart = *asked.pc[thread];
        Origin cause = branch ? origin_of(*branch)
                              : origin(restart.instAddr(), asked.squashedSeqNum[thread] - uint8_t(restart.microPC()));
        if (!branch) replayed[thread] = cause;
        run.emit(branch ? mispredict : misspeculation, cause);
        run.emit(squash, {core, cause.pc});
    }

  public:
    OutOfOrder(o3::CPU &model, uint16_t core, bool has_tlbs) : Cpu(model, core), model(model) {
        count(model, "rename.ROBFullEvents", "rob_full", &oldest);
        count(model, "rename.IQFullEvents", "iq_full", &oldest);
        count(model, "rename.LQFullEvents", "lq_full", &oldest);
        count(model, "rename.SQFullEvents", "sq_full", &oldest);
        count(model, "rename.fullRegistersEvents", "registers_full", &oldest);
        listen<uint64_t>(model, "Cycles", [this](uint64_t) {
            o3::CPU &model = this->model;
            oldest.pc = model.rob.isEmpty(0) ? 0 : model.rob.readHeadInst(0)->pcState().instAddr();
            fetching.pc = model.fetch.pc[0]->instAddr();
            poll();
            if (model.tickEvent.scheduled() || std::exchange(ticked, curTick()) == curTick()) return;  // not a cycle
            for (ThreadID thread = 0; thread < model.numThreads; thread++) find_squash(thread);
        });
        listen<o3::DynInstPtr>(model, "Dispatch", [this](const o3::DynInstPtr &op) {
            places[op->seqNum % places.size()] = op->pcState().microPC();
            if (op->isCondCtrl())
                fall_throughs[op->seqNum % fall_throughs.size()] =
                    threads[op->threadNumber].following(*op->staticInst, op->pcState()).instAddr();
        });
        if (has_tlbs)
            listen<o3::DynInstPtr>(model, "Execute", [this](const o3::DynInstPtr &op) {
                if (op->isMemRef()) poll(), accessing = origin_of(*op);
            });
        listen<o3::DynInstPtr>(model, "Commit", [this](const o3::DynInstPtr &op) {
            Origin own = origin_of(*op), &load = replayed[op->threadNumber];
            if (load.sequence && own.sequence >= load.sequence && ends_instruction(*op->staticInst)) {
                if (own.pc == load.pc) own = load;  // fetched again, it keeps the number that its event has
                load = {};
            }
            bool is_known = op->effAddrValid();
            retire(op->threadNumber, *op->staticInst, op->pcState(), own, is_known ? op->effAddr : 0,
                   is_known ? op->effSize : 0, fall_throughs[op->seqNum % fall_throughs.size()]);
        });
    }

    uint64_t number_of(const Request &request) const override {
        if (!request.hasInstSeqNum()) return 0;
        return origin(0, request.getReqInstSeqNum() - places[request.getReqInstSeqNum() % places.size()]).sequence;
    }

  private:
    Tick ticked = MaxTick;
};
#endif

#ifdef WATCHES_MINOR
class Minor : public Cpu {
    struct Access {
        InstSeqNum number;
        Addr address;
        unsigned bytes;
    };
    MinorCPU &model;
    minor::Execute &stage;
    std::array<Access, 256> accesses{};  // a request is gone by the time its instruction commits
    std::vector<Counter> retired_ops;

    Origin origin_of(const minor::MinorDynInst &op) const {
        return origin(op.pc->instAddr(), op.id.execSeqNum - uint8_t(op.pc->microPC()));
    }

    void note_access(const minor::LSQ::LSQRequest &own) {
        InstSeqNum number = own.inst->id.execSeqNum;
        if (own.request->hasVaddr())
            accesses[number % accesses.size()] = {number, own.request->getVaddr(), own.request->getSize()};
    }

    void retire_oldest(bool ends) {
        ThreadID thread = 0;
        while (thread + 1 < model.numThreads && !is_retiring(thread)) thread++;
        if (stage.executeInfo[thread].inFlightInsts->empty()) return;
        const minor::MinorDynInst &op = *stage.executeInfo[thread].inFlightInsts->front().inst;
        if (ends != ends_instruction(*op.staticInst) || !is_retiring(thread)) return;
        retired_ops[thread] = op.id.execSeqNum;
        const PCStateBase &state = model.threads[thread]->pcState();
        if (op.triedToPredict && op.staticInst->isControl()) {
            bool is_taken = *op.pc != state;
            if (op.predictedTaken ? !is_taken || *op.predictedTarget != threads[thread].following(*op.staticInst, state)
                                  : is_taken)
                run.emit(mispredict, origin_of(op));
        }
        // A store may reach the store buffer in the cycle in which it is issued.
        if (auto &stores = stage.lsq.storeBuffer.slots; op.staticInst->isStore() && !stores.empty())
            note_access(*stores.back());
        const Access &access = accesses[op.id.execSeqNum % accesses.size()];
        bool is_known = access.number == op.id.execSeqNum;
        const StaticInst &own = *op.staticInst;
        Addr fall_through = own.isCondCtrl() ? threads[thread].following(own, *op.pc).instAddr() : 0;
        retire(thread, own, state, origin_of(op), is_known * access.address, is_known * access.bytes, fall_through);
    }

    bool is_retiring(ThreadID thread) const {
        auto &queue = *stage.executeInfo[thread].inFlightInsts;
        return (model.numThreads == 1 || stage.commitPriority == thread) && !queue.empty() &&
               queue.front().inst->id.execSeqNum != InstSeqNum(retired_ops[thread]);
    }

  public:
    Minor(MinorCPU &model, uint16_t core)
        : Cpu(model, core), model(model), stage(model.pipeline->execute), retired_ops(model.numThreads) {
        listen<uint64_t>(model, "Cycles", [this](uint64_t) {
            for (auto *queue : {&stage.lsq.transfers.queue, &stage.lsq.requests.queue})
                for (auto *own : *queue) note_access(*own), accessing = origin_of(*own->inst);
            poll();
        });
        on_retirement([this](bool ends) { retire_oldest(ends); });
    }

    uint64_t number_of(const Request &request) const override {
        for (auto *queue : {&stage.lsq.requests.queue, &stage.lsq.storeBuffer.slots, &stage.lsq.transfers.queue})
            for (auto *own : *queue)
                if (own->request.get() == &request) return origin_of(*own->inst).sequence;
        return 0;
    }
};
#endif

// The timing and atomic CPUs, which run one instruction at a time.
class Simple : public Cpu {
    BaseSimpleCPU &model;
    AtomicSimpleCPU *atomic;
    uint64_t number = 1;
    std::vector<Counter> retired_ops;
    Addr address = 0;
    unsigned bytes = 0;
    Tick answered = MaxTick;

    void note_access(const Request &request) {
        if (request.hasVaddr()) address = request.getVaddr(), bytes = request.getSize();
    }

    void retire_current(bool ends) {
        const StaticInst &op = *model.curStaticInst;
        SimpleExecContext &context = *model.threadInfo[model.curThread];
        if (ends != ends_instruction(op)) return;
        const PCStateBase &state = context.thread->pcState();
        const Origin own = origin(state.instAddr(), number);
        if (has_tlbs && atomic) accessing = fetching = own, poll();
        else if (op.isNonSpeculative()) poll();
        if (atomic) {
            const Request &data = op.isAtomic() ? *atomic->data_amo_req
                                  : op.isStore() ? *atomic->data_write_req : *atomic->data_read_req;
            const Request &fetch = *atomic->ifetch_req;
            if (op.isMemRef()) note_access(data);
            collect_atomic_misses(own, fetch.hasVaddr() ? fetch.getVaddr() : 0, address);
        }
        if (std::exchange(retired_ops[model.curThread], context.numOp) == context.numOp) return;  // a fault, up to 25.0
        if (model.branchPred && op.isControl() && *context.predPC != threads[model.curThread].following(op, state))
            run.emit(mispredict, own);
        retire(model.curThread, op, state, own, std::exchange(address, 0), std::exchange(bytes, 0));
        number += ends;
    }

    const bool has_tlbs;

  public:
    Simple(BaseSimpleCPU &model, uint16_t core, bool has_tlbs)
        : Cpu(model, core), model(model), atomic(dynamic_cast<AtomicSimpleCPU *>(&model)), has_tlbs(has_tlbs) {
        retired_ops.resize(model.numThreads, -1);
        on_retirement([this](bool ends) { retire_current(ends); });
        if (auto *timing = dynamic_cast<TimingSimpleCPU *>(&model))
            listen<uint64_t>(model, "Cycles", [this, timing](uint64_t) {
                auto &answer = timing->dcachePort.tickEvent;  // its packet is freed before the instruction retires
                bool is_under_way = !answer.scheduled() && answer.when() == curTick() && answer.pkt;
                if (is_under_way && std::exchange(answered, curTick()) != curTick()) note_access(*answer.pkt->req);
                if (!this->has_tlbs) return;
                Addr pc = timing->threadInfo[timing->curThread]->thread->pcState().instAddr();
                accessing = fetching = origin(pc, number);
                poll();
            });
    }

    uint64_t number_of(const Request &) const override { return origin(0, number).sequence; }
};

// The atomic twin of a steered CPU. It gives only its PCs, and the marks of regions.
struct Skipping : Cpu {
    explicit Skipping(BaseCPU &model) : Cpu(model, 0) {
        listen<uint64_t>(model, "RetiredInstsPC", [this](Addr pc) {
            streamminer_skip(run.miner, pc);
            if (steering.left <= 1) poll();
            steering.retired(false);
        });
    }
};

inline std::vector<Cpu *> cpus;

inline void mark(Type &type) {
    run.emit(type, {});
    for (Cpu *cpu : cpus) cpu->repeat_idle();
}

// Null for a model that gives no events, and for one that runs in a thread of its own.
inline Cpu *watch_cpu(BaseCPU &cpu, uint16_t core, bool has_tlbs) {
    if (cpu.params().eventq_index) return nullptr;
#ifdef WATCHES_O3
    if (auto *model = dynamic_cast<o3::CPU *>(&cpu)) return new OutOfOrder(*model, core, has_tlbs);
#endif
#ifdef WATCHES_MINOR
    if (auto *model = dynamic_cast<MinorCPU *>(&cpu)) return new Minor(*model, core);
#endif
    bool is_simple = dynamic_cast<AtomicSimpleCPU *>(&cpu) || dynamic_cast<TimingSimpleCPU *>(&cpu);
    return is_simple ? new Simple(static_cast<BaseSimpleCPU &>(cpu), core, has_tlbs) : nullptr;
}
}  // namespace watched
