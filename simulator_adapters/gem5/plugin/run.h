// The published run, and the ways of listening to gem5 that the other parts share.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/statistics.hh"
#include "sim/cur_tick.hh"
#include "sim/eventq.hh"
#include "sim/probe/probe.hh"
#include "sim/sim_exit.hh"
#include "sim/sim_object.hh"
#include "streamminer.h"

namespace watched {
using namespace gem5;

// A type is named to the miner when it first occurs, since counters size their tables by the types.
struct Type {
    std::string name;
    int number = -1;
};

// The instruction behind an event. A PC or sequence number of 0 is unknown.
struct Origin {
    uint16_t core = 0;
    Addr pc = 0;
    uint64_t sequence = 0;
};

struct Run {
    streamminer *miner = nullptr;
    Tick period = 1, tick = 0;
    int64_t cycle = 0;

    // An event that is noticed late goes as far back toward `when` as the order of time allows.
    void emit(Type &type, const Origin &origin, uint64_t value = 0, Tick when = curTick()) {
        if (when > tick) tick = when, cycle = when / period;
        if (type.number < 0) type.number = streamminer_type(miner, type.name.c_str());
        streamminer_emit_numbered(miner, cycle, type.number, origin.pc, value, origin.core, origin.sequence);
    }
};
inline Run run;

// Under `watch --sample`, counts the instructions of both CPUs, and leaves gem5's loop when the other is to run.
struct Steering {
    std::string cause;  // empty unless it steers
    uint64_t left = 0, most_left = 0;
    bool is_switching = false;

    void retired(bool in_detail) {
        if (most_left && !--most_left) exitSimLoop("a thread reached the max instruction count");
        if (left > 1 || is_switching) return void(left -= left > 1);
        streamminer_advice advice = streamminer_advise(run.miner);
        left = advice.instructions;
        if ((is_switching = bool(advice.detail) != in_detail)) exitSimLoop(cause);
    }
};
inline Steering steering;

inline Type &type_named(const std::string &name) {
    static std::map<std::string, Type> types;
    return types.emplace(name, Type{name}).first->second;
}

template <class Object>
Object *find(const std::string &name) {
    return dynamic_cast<Object *>(SimObject::find(name.c_str()));
}

template <class Argument, class Function>
struct Listener : ProbeListenerArgBase<Argument> {
    Function function;
    template <class... Place>
    Listener(Function function, Place... place) : ProbeListenerArgBase<Argument>(place...), function(function) {}
    void notify(const Argument &argument) override { function(argument); }
};

// Up to gem5 24.1 a listener adds itself to its probe point. Like every object here, it lives as long as gem5.
template <class Argument, class Function>
void listen(SimObject &object, const std::string &point, Function function) {
    using Made = Listener<Argument, Function>;
    ProbeManager *manager = object.getProbeManager();
    if constexpr (std::is_constructible_v<std::conditional_t<true, ProbeListener, Made>, ProbeManager *, std::string>)
        new Made(function, manager, point);
    else manager->addListener(point, *new Made(function, point));
}

// For objects without probe points: call `before` and `after` around one of their events.
template <class Before, class After>
void surround(EventFunctionWrapper &event, Before before, After after) {
    event.callback = [before, after, process = event.callback] { before(), process(), after(); };
}

// One of gem5's own statistics, read as it grows. One that this version lacks never grows.
class Tally {
    const double *count = nullptr;
    double seen = 0;
    static inline std::vector<Tally *> all;

  public:
    Tally(SimObject &owner, const std::string &name) {
        using Scalar = statistics::ScalarInfoProxy<statistics::Scalar>;
        if (auto *found = dynamic_cast<const Scalar *>(owner.resolveStat(name))) count = &found->s.data()->data;
        all.push_back(this), grown();
    }
    Tally(const Tally &) = delete;
    bool exists() const { return count; }
    int grown() {
        double before = seen;
        seen = count ? *count : 0;
        return std::max<int>(seen - before, 0);
    }
    static void after_reset() {
        for (Tally *tally : all) tally->grown();
    }
};
}  // namespace watched
