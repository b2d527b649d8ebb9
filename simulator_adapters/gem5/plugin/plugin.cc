// The plug-in's entry points, which inside.py calls in the gem5 process. Objects are given by their paths.
// It is compiled with -fno-access-control, to read what gem5 keeps private. It changes nothing that is simulated.
#include "memory.h"

using namespace watched;

#pragma GCC visibility push(default)
extern "C" {

int open_run(const char *name, const char *machine, unsigned line_bytes) {
    streamminer_options options = streamminer_defaults();
    options.name = name, options.machine = machine, options.operands = 1;
    lines.shift = floorLog2(line_bytes), run.period = MaxTick;
    run.miner = streamminer_open(&options);
    pthread_atfork(nullptr, nullptr, [] { run.miner = nullptr; });
    atexit([] { streamminer_fail(run.miner, "gem5 stopped with an error"), streamminer_close(run.miner); });
    return run.miner != nullptr;
}

void close_run(const char *failure) {
    if (*failure) streamminer_fail(run.miner, failure);
    streamminer_close(std::exchange(run.miner, nullptr));
}

void note(const char *text) { streamminer_note(run.miner, text); }

int64_t present_cycle() { return curTick() / run.period; }

void add_program(const char *path) { streamminer_program(run.miner, path, 0); }

void add_setting(const char *name, int64_t value) { streamminer_setting(run.miner, name, value); }

// The fastest CPU's clock counts the cycles. A TLB's path may be empty. The result says whether the CPU gives events.
int add_cpu(const char *path, int core, const char *fetch_tlb, const char *data_tlb) {
    BaseCPU &model = *find<BaseCPU>(path);
    run.period = std::min(run.period, model.clockPeriod());
    Cpu *cpu = watch_cpu(model, core, *fetch_tlb || *data_tlb);
    cpus.push_back(cpu ? cpu : new Cpu(model, core));
    if (!(cpus.back()->gives_events = cpu)) return 0;
    if (SimObject *tlb = SimObject::find(fetch_tlb)) cpu->watch_tlb(*tlb, true);
    if (SimObject *tlb = SimObject::find(data_tlb)) cpu->watch_tlb(*tlb, false);
    return 1;
}

// `cause` is that of the exit event that asks for the other CPU. `most_instructions` is 0 for no limit.
void steer(const char *twin, const char *cause, uint64_t most_instructions) {
    cpus.push_back(new Skipping(*find<BaseCPU>(twin)));
    steering = {cause, streamminer_advise(run.miner).instructions, most_instructions};
}

// `controller` is that of a Ruby cache, and `core` is -1 for a shared one.
int add_cache(const char *path, const char *type, int core, const char *controller) {
    if (auto *cache = find<BaseCache>(path))
        return classic_caches.push_back(new Classic(*cache, type_named(type), core)), 1;
#ifdef WATCHES_RUBY
    static std::map<std::string, Controller> controllers;
    if (auto *own = find<ruby::AbstractController>(controller))
        return controllers.try_emplace(controller, *own, std::max(core, 0))
            .first->second.add(*SimObject::find(path), type_named(type));
#endif
    return 0;
}

int add_dram(const char *path) {
    auto *controller = find<memory::MemCtrl>(path);
    return controller ? watch_rows(*controller), 1 : 0;
}

// Before each stretch of simulation, and after each reset of the statistics.
void resume(int was_reset) {
    if (was_reset) Tally::after_reset();
    for (Cpu *cpu : cpus) cpu->resume();
    for (Classic *cache : classic_caches) cache->catch_up();
}

void add_mark(const char *type) { mark(type_named(type)); }
}
#pragma GCC visibility pop
