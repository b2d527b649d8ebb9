// The misses of classic caches, of Ruby caches under any protocol, and of DRAM rows.
#pragma once

#include <sstream>

#include "cpus.h"
#include "mem/cache/base.hh"
#include "mem/mem_ctrl.hh"
#include "mem/mem_interface.hh"
#include "sim/system.hh"
#if __has_include("params/RubyController.hh")
#include "mem/ruby/network/MessageBuffer.hh"
#include "mem/ruby/slicc_interface/AbstractController.hh"
#include "mem/ruby/slicc_interface/RubyRequest.hh"
#include "params/RubyController.hh"
#define WATCHES_RUBY
#endif

namespace watched {

inline Type coherence_miss{"coherence_miss"}, upgrade_miss{"upgrade_miss"}, atomic_miss{"atomic_miss"};
inline Type row_miss{"dram_row_miss"};

// A request of a prefetcher or a table walker has no instruction, and belongs to `core`.
inline Origin origin_of(const Request &request, const System *system, uint16_t core) {
    for (Cpu *own : cpus) {
        RequestorID asker = request.requestorId();
        if (own->cpu.system == system && (asker == own->cpu.dataRequestorId() || asker == own->cpu.instRequestorId()))
            return {own->core, request.hasPC() ? request.getPC() : 0, own->number_of(request)};
    }
    return {core};
}

// Loads and stores give virtual addresses, so misses do too wherever their request has one.
inline Addr address_of(const Request &request, Addr physical) {
    return request.hasVaddr() ? request.getVaddr() : physical;
}

// The latest first-level misses of each line. misses.py applies the same rule to logs.
class Lines {
    struct Line {
        Addr number, address;  // physical, and as the request gave it
        Origin origin;
        uint64_t had, taken;  // a bit for each core: it has missed; since then, another has missed to write
    };
    std::array<Line, 4096> lines{};

  public:
    unsigned shift = 6;

    // Gives a `coherence_miss` if the core had the line, and another has since taken it to write.
    void missed(const Origin &origin, Addr physical, Addr address, bool writes) {
        Line &line = lines[(physical >> shift) % lines.size()];
        if (line.number != physical >> shift) line = {physical >> shift};
        uint64_t own = uint64_t(1) << origin.core % 64;
        if (line.had & line.taken & own) run.emit(coherence_miss, origin, address);
        line.origin = origin, line.address = address, line.had |= own;
        line.taken = (writes ? ~uint64_t(0) : line.taken) & ~own;
    }

    // An event further out, where only the physical address is known.
    void emit_for_asker(Type &type, Addr physical, uint16_t core) const {
        const Line &line = lines[(physical >> shift) % lines.size()];
        if (line.had && line.number == physical >> shift) run.emit(type, line.origin, line.address);
        else run.emit(type, {core}, physical);
    }
};
inline Lines lines;

class Classic {
    BaseCache &cache;
    Type &type;
    const bool is_first, holds_data;
    uint64_t misses_left = 0;
    double demand_misses = 0;
    static constexpr MemCmd::Command DEMANDS[] = {  // what stats.txt adds up as demandMisses
        MemCmd::ReadReq,   MemCmd::WriteReq,     MemCmd::WriteLineReq,
        MemCmd::ReadExReq, MemCmd::ReadCleanReq, MemCmd::ReadSharedReq};

    void missed(PacketPtr packet) {
        const MemCmd command = packet->cmd;
        bool is_demand = std::count(std::begin(DEMANDS), std::end(DEMANDS), command.toInt());
        bool is_atomic = is_first && !is_demand && packet->isRequest() &&
                         (packet->isLLSC() || packet->isLockedRMW() || command == MemCmd::SwapReq);
        if (!(is_demand || is_atomic) || packet->req->isUncacheable()) return;
        Origin origin = origin_of(*packet->req, cache.system, std::max(core, 0));
        Addr address = address_of(*packet->req, packet->getAddr());
        run.emit(is_demand ? type : atomic_miss, origin, address);
        if (!is_first) return;
        lines.missed(origin, packet->getAddr(), address, packet->needsWritable());
        if (!packet->needsWritable() || !cache.inCache(packet->getAddr(), packet->isSecure())) return;
        MSHR *entry = cache.mshrQueue.findMatch(packet->getBlockAddr(cache.blkSize), packet->isSecure());
        if (entry && entry->getNumTargets() == 1) run.emit(upgrade_miss, origin, address);
    }

  public:
    const int core;  // -1 if it is shared

    Classic(BaseCache &cache, Type &type, int core)
        : cache(cache), type(type), is_first(type.name == "l1i_miss" || type.name == "l1d_miss"),
          holds_data(type.name != "l1i_miss"), core(core) {
#if __has_include("mem/cache/cache_probe_arg.hh")
        listen<CacheAccessProbeArg>(cache, "Miss", [this](const CacheAccessProbeArg &own) { missed(own.pkt); });
#else
        listen<PacketPtr>(cache, "Miss", [this](PacketPtr packet) { missed(packet); });
#endif
        // This counts down to the end of the simulation, so from here it shows each miss and ends nothing.
        if (!cache.missCount) cache.missCount = uint64_t(1) << 62;
    }

    void catch_up() {
        misses_left = cache.missCount, demand_misses = 0;
        for (MemCmd::Command command : DEMANDS) demand_misses += cache.stats.cmd[command]->misses.total();
    }

    // `latest` is the address that missed in the level before.
    void collect(const Origin &origin, Addr fetched, Addr accessed, Addr &latest) {
        if (misses_left == uint64_t(cache.missCount)) return;
        double before = demand_misses;
        catch_up();
        if (is_first) latest = holds_data ? accessed : fetched;
        for (; before < demand_misses; before++) run.emit(type, origin, latest);
    }
};
inline std::vector<Classic *> classic_caches;  // inner levels first

inline void collect_atomic_misses(const Origin &origin, Addr fetched, Addr accessed) {
    Addr latest = 0;
    for (Classic *cache : classic_caches)
        if (cache->core < 0 || cache->core == origin.core) cache->collect(origin, fetched, accessed, latest);
}

inline void watch_rows(memory::MemCtrl &controller) {
    auto *reads = new Tally(*controller.dram, "readBursts"), *hits = new Tally(*controller.dram, "readRowHits");
    surround(controller.nextReqEvent, [] {}, [=, &controller] {
        if (reads->grown() <= hits->grown() || controller.respQueue.empty()) return;
        lines.emit_for_asker(row_miss, controller.respQueue.back()->pkt->getAddr(), 0);
    });
}

#ifdef WATCHES_RUBY
// A protocol counts a miss in the transition that takes the request from its queue, so that is where to look.
class Controller {
    struct Cache {
        Tally misses;
        Type &type;
        Cache(SimObject &cache, Type &type) : misses(cache, "m_demand_misses"), type(type) {}
    };
    struct Input {
        ruby::MessageBuffer *buffer;
        std::vector<ruby::MsgPtr> waiting;
    };
    struct Write {
        Origin origin;
        Addr address, line;
    };
    struct Beginning : std::streambuf {  // takes the start of a text, and then fails, which makes the rest cheap
        char text[64] = {};
        Beginning() { setp(text, text + sizeof text - 1); }
    };
    ruby::AbstractController &controller;
    const uint16_t core;
    std::list<Cache> caches;
    std::list<Input> inputs;
    std::vector<Write> write_misses;  // their lines have a state only once the transition has ended
    ruby::MsgPtr taken;

    // Each protocol has message classes of its own. All print their address first.
    static Addr line_of(const ruby::Message &message) {
        Beginning beginning;
        std::ostream stream(&beginning);
        message.print(stream);
        const char *digits = strstr(beginning.text, "0x");
        return digits ? strtoull(digits, nullptr, 16) : 0;
    }

    void missed(Type &type) {
        auto *request = dynamic_cast<const ruby::RubyRequest *>(taken.get());
        if (!request || !request->m_pkt) return lines.emit_for_asker(type, taken ? line_of(*taken) : 0, core);
        Origin origin = origin_of(*request->m_pkt->req, controller.params().system, core);
        Addr address = address_of(*request->m_pkt->req, request->m_PhysicalAddress);
        run.emit(type, origin, address);
        if (type.name != "l1i_miss" && type.name != "l1d_miss") return;
        bool writes = request->m_pkt->isWrite() || request->m_pkt->req->isReadModifyWrite();
        lines.missed(origin, request->m_PhysicalAddress, address, writes);
        if (writes) write_misses.push_back({origin, address, request->m_LineAddress});
    }

    void poll() {
        for (Cache &cache : caches)
            for (int count = cache.misses.grown(); count > 0; count--) missed(cache.type);
    }

    static bool holds(const ruby::MessageBuffer &buffer, const ruby::MsgPtr &message) {
        auto is_in = [&](auto &all) { return std::find(all.begin(), all.end(), message) != all.end(); };
        for (auto &[line, stalled] : buffer.m_stall_msg_map)
            if (is_in(stalled)) return true;
        return is_in(buffer.m_prio_heap);
    }

    void dequeued(Input &input) {
        auto gone = std::find_if(input.waiting.begin(), input.waiting.end(),
                                 [&](const ruby::MsgPtr &own) { return own && !holds(*input.buffer, own); });
        taken = gone == input.waiting.end() ? nullptr : std::move(*gone);
        poll();
    }

    void before_wakeup() {
        for (Input &input : inputs) {
            ruby::MessageBuffer &buffer = *input.buffer;
            if (buffer.isEmpty() && buffer.isStallMapEmpty()) continue;
            input.waiting = buffer.m_prio_heap;
            for (auto &[line, stalled] : buffer.m_stall_msg_map)
                input.waiting.insert(input.waiting.end(), stalled.begin(), stalled.end());
            // Garnet takes this callback over while a buffer is full.
            if (!buffer.m_dequeue_callback) buffer.registerDequeueCallback([this, &input] { dequeued(input); });
        }
    }

    void after_wakeup() {
        poll(), taken = nullptr;
        for (const Write &miss : write_misses)
            if (controller.getAccessPermission(miss.line) == ruby::AccessPermission_Read_Only)
                run.emit(upgrade_miss, miss.origin, miss.address);
        write_misses.clear();
        for (Input &input : inputs) input.waiting.clear();
    }

  public:
    Controller(ruby::AbstractController &controller, uint16_t core) : controller(controller), core(core) {
        for (SimObject *object : SimObject::simObjectList)
            if (auto *buffer = dynamic_cast<ruby::MessageBuffer *>(object))
                if (buffer->getConsumer() == &controller) inputs.push_back({buffer});
        surround(controller.m_wakeup_event, [this] { before_wakeup(); }, [this] { after_wakeup(); });
    }

    bool add(SimObject &cache, Type &type) { return caches.emplace_back(cache, type).misses.exists(); }
};
#endif
}  // namespace watched
