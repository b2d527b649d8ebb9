/* streamminer.h: publish a simulator's events to streamminer. C99 or C++11, POSIX, libzmq 4.3.
 *
 *     cc -O2 -I"$(streamminer include)" simulator.c -lzmq -pthread
 *
 *     static const char *const types[] = {"commit", "l1d_miss", NULL};
 *     streamminer_options options = streamminer_defaults();
 *     options.types = types;
 *     streamminer *miner = streamminer_open(&options);
 *     streamminer_emit(miner, cycle, 0, pc, 0);
 *     streamminer_close(miner);
 *
 * Nothing is lost: when the miner is absent or slow, emit and close wait, and say so on standard error.
 * Call from one thread at a time. A thread of the publisher's own sends what a slow simulator has left unsent.
 * No error ends the simulator: it is printed, publishing stops, and close returns -1.
 * With a strict -std=c99 or -std=c11, include this header first.
 */
#ifndef STREAMMINER_H
#define STREAMMINER_H

#if defined(__STRICT_ANSI__) && !defined(__cplusplus) && !defined(_POSIX_C_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>
#include <zmq.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "streamminer.h writes columns as they lie in memory, so it needs a little-endian host"
#endif

/* Zero or NULL in any field gives its default. */
typedef struct streamminer_options {
    const char *const *types; /* type names, ended by NULL; they are numbered from 0 */
    const char *name;         /* a title for the run */
    const char *machine;      /* the simulated machine */
    const char *endpoint;     /* default: $STREAMMINER_ENDPOINT, else this user's default ipc socket */
    const char *keys;         /* the folder from `streamminer keys`; default: $STREAMMINER_KEYS */
    int never_wait;           /* lose events rather than wait; the miner counts them */
    double latency_seconds;   /* how long events may be held to fill a batch; default 0.2 */
    int operands;             /* the value of each commit holds its registers and kind: see docs/live.md */
} streamminer_options;

/* What the miner says of the next interval. Phases are numbered from 0, and -1 is unknown. */
typedef struct streamminer_advice {
    uint64_t instructions;      /* about how many to run before asking again */
    uint64_t wait_instructions; /* until the phase is expected to change */
    double probability;         /* that the next interval is in `next_phase` */
    int32_t phase, next_phase;  /* of the last interval, and of the next */
    int32_t detail;             /* 1: run it in detail and emit its events; 0: run it fast and call streamminer_skip */
} streamminer_advice;

typedef struct streamminer streamminer;

/* Options that are all zero. Unlike {0}, this draws no warning from a C++ compiler. */
static inline streamminer_options streamminer_defaults(void);
/* Start a run. On failure, print why and return NULL, which every other call accepts and ignores. */
static inline streamminer *streamminer_open(const streamminer_options *options);
/* Publish one event. Cycles must never decrease. `pc` and `value` are 0 where unknown. */
static inline void streamminer_emit(streamminer *p, int64_t cycle, int type, uint64_t pc, uint64_t value);
static inline void streamminer_emit_core(streamminer *p, int64_t cycle, int type, uint64_t pc, uint64_t value,
                                         uint16_t core);
/* The same, with a number from 1 for the dynamic instruction. It ties a miss or a misprediction to its own commit. */
static inline void streamminer_emit_numbered(streamminer *p, int64_t cycle, int type, uint64_t pc, uint64_t value,
                                             uint16_t core, uint64_t sequence_number);
/* End the run, wait until the miner has all of it, and free `p`. The result is 0, or -1 after any error. */
static inline int streamminer_close(streamminer *p);
/* The number of a type, which is added if it is new; -1 on failure. */
static inline int streamminer_type(streamminer *p, const char *name);
/* Name a function of the simulated program, so that results can say where events happen. */
static inline void streamminer_function(streamminer *p, uint64_t address, uint64_t size_bytes, const char *name);
/* Name an ELF file of the simulated program, for source lines. `offset` is how far it was moved when it was loaded. */
static inline void streamminer_program(streamminer *p, const char *path, uint64_t offset);
/* Give a width, size or latency of the simulated machine, named as in a machine file: "core.width". */
static inline void streamminer_setting(streamminer *p, const char *name, int64_t value);
/* Add a line that the user sees with the results. */
static inline void streamminer_note(streamminer *p, const char *text);
/* End an interval, and wait for the miner's advice on the next. With no miner the answer is "detail", unless one
 * has advised before or $STREAMMINER_STEERED is set, as `watch --sample` does: then it waits for one. */
static inline streamminer_advice streamminer_advise(streamminer *p);
/* Count one instruction that retired in the fast mode, in place of all its events. */
static inline void streamminer_skip(streamminer *p, uint64_t pc);
/* End the run as failed: the miner reports what it has, then this reason. Close is still needed. */
static inline void streamminer_fail(streamminer *p, const char *reason);

/* ---- Nothing below is part of the interface. ---- */

enum {
    SM_BATCH = 1 << 16,
    SM_RING = 16,
    SM_HIGH_WATER = 96,
    SM_TYPES = 65535,
    SM_NAME_BYTES = 4096,
    SM_SLOTS = 1 << 17,
    SM_PEERS = 1024,
    SM_TOPIC_BYTES = 22,
    SM_RUN_BYTES = 32,
    SM_REPLY_BYTES = 9 + SM_TOPIC_BYTES + SM_RUN_BYTES,
    SM_ADVICE_BYTES = 36,
    SM_SKIPS = 4096
};

typedef struct {
    unsigned char *data;
    size_t size, room;
    int failed;
} sm_bytes;

struct streamminer {
    /* Written by emit without the lock. `filled` publishes each row to the background thread. */
    uint32_t filled, usable_types;
    int64_t last_cycle;
    uint64_t times[SM_BATCH + 8], pcs[SM_BATCH + 8], values[SM_BATCH + 8]; /* padded against cache conflicts */
    uint64_t sequence_numbers[SM_BATCH + 8];                                /* 0 but where one was given */
    int numbered;
    uint16_t types[SM_BATCH + 32], cores[SM_BATCH + 32];
    struct { uint64_t pc, count; } skips[SM_SKIPS]; /* by the 16 bytes of code that they fall in */
    uint16_t used_skips[SM_SKIPS], used_skip_count;
    /* The rest is guarded by the lock. */
    streamminer_advice advice;
    int asking, steered, advises; /* `advises`: this miner has (1), or has passed over a question (-1) */
    pthread_mutex_t lock;
    pthread_t thread;
    pid_t process;
    void *context, *socket, *authenticator;
    int wait, closing, failed, ended, done, attached, viewers, greeted, changed, has_pcs, has_values, has_cores, said;
    double latency_seconds, opened_at, sent_at, waited_seconds;
    uint32_t sent, type_count, function_count, program_count, setting_count, note_count, peer_count, oldest, kept;
    uint64_t position, ring_ends[SM_RING + 1];
    zmq_msg_t ring[SM_RING + 1];
    sm_bytes busy, greeting, end, titles, names, functions, programs, settings, notes;
    int title_count;
    char *type_names[SM_TYPES];
    uint16_t type_slots[SM_SLOTS]; /* a hash table of type number + 1 */
    char run[SM_RUN_BYTES + 1], miner[SM_TOPIC_BYTES], endpoint[512], peers[SM_PEERS][41];
    struct stat bound; /* the ipc socket's file */
};

static inline double sm_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline int sm_error(const char *place, const char *cause) {
    fprintf(stderr, "streamminer: %s: %s\n", place, cause);
    return -1;
}

/* ---- msgpack, always in its shortest form ---- */

static inline unsigned char *sm_grow(sm_bytes *out, size_t size) {
    if (out->size + size > out->room) {
        size_t room = 2 * out->size + size;
        unsigned char *data = (unsigned char *)realloc(out->data, room);
        if (!data) {
            out->failed = 1;
            return NULL;
        }
        out->data = data, out->room = room;
    }
    out->size += size;
    return out->data + out->size - size;
}

static inline void sm_put(sm_bytes *out, const void *data, size_t size) {
    unsigned char *place = size ? sm_grow(out, size) : NULL;
    if (place) memcpy(place, data, size);
}

static inline void sm_tagged(sm_bytes *out, unsigned tag, uint64_t number, int width) {
    unsigned char bytes[9] = {(unsigned char)tag};
    for (int i = 0; i < width; i++) bytes[1 + i] = (unsigned char)(number >> 8 * (width - 1 - i));
    sm_put(out, bytes, 1 + (size_t)width);
}

/* The base-2 logarithm of the fewest bytes that hold `number`. */
static inline int sm_order(uint64_t number) { return (number >> 8 != 0) + (number >> 16 != 0) + (number >> 32 != 0); }

static inline void sm_sized(sm_bytes *out, unsigned tag, uint64_t number) {
    sm_tagged(out, tag + (unsigned)sm_order(number), number, 1 << sm_order(number));
}

static inline void sm_unsigned(sm_bytes *out, uint64_t number) {
    if (number < 128) sm_tagged(out, (unsigned)number, 0, 0);
    else sm_sized(out, 0xcc, number);
}

static inline void sm_signed(sm_bytes *out, int64_t number) {
    int order = sm_order(~(uint64_t)number << 1);
    if (number >= 0) sm_unsigned(out, (uint64_t)number);
    else if (number >= -32) sm_tagged(out, (unsigned)number, 0, 0);
    else sm_tagged(out, 0xd0 + (unsigned)order, (uint64_t)number, 1 << order);
}

static inline void sm_text(sm_bytes *out, const char *text) {
    size_t size = strlen(text);
    if (size < 32) sm_tagged(out, 0xa0 + (unsigned)size, 0, 0);
    else sm_sized(out, 0xd9, size);
    sm_put(out, text, size);
}

static inline void sm_items(sm_bytes *out, const char *key, int is_map, uint32_t count, const sm_bytes *items) {
    sm_text(out, key);
    if (count < 16) sm_tagged(out, (is_map ? 0x80u : 0x90u) + count, 0, 0);
    else sm_tagged(out, (is_map ? 0xdeu : 0xdcu) + (count >> 16 != 0), count, count >> 16 ? 4 : 2);
    sm_put(out, items->data, items->size);
    out->failed |= items->failed;
}

static inline void sm_start(streamminer *p, sm_bytes *out, const char *kind, int further_fields) {
    out->size = 0;
    sm_tagged(out, 0x83 + (unsigned)further_fields, 0, 0);
    sm_text(out, "version"), sm_unsigned(out, 1);
    sm_text(out, "kind"), sm_text(out, kind);
    sm_text(out, "run"), sm_text(out, p->run);
}

/* Blocks of a fixed length, which compilers vectorise at -O2. */
#define SM_EACH_ROW(step) \
    do { \
        size_t first = 0; \
        for (; first + 32 <= count; first += 32) \
            for (size_t j = 0; j < 32; j++) { \
                size_t i = first + j; \
                step; \
            } \
        for (size_t i = first; i < count; i++) { \
            step; \
        } \
    } while (0)
#define SM_COPY_AS(type) \
    SM_EACH_ROW(type item = (type)(rows[i] - base); memcpy(to + i * sizeof item, &item, sizeof item))
#define SM_COLUMN_WRITERS(bits) \
    static inline uint64_t sm_bits##bits(const uint##bits##_t *rows, size_t count) { \
        uint##bits##_t seen = 0; \
        SM_EACH_ROW(seen |= rows[i]); \
        return seen; \
    } \
    static __attribute__((noinline, unused)) void sm_narrow##bits(unsigned char *__restrict to, \
                                                                  const uint##bits##_t *__restrict rows, size_t count, \
                                                                  uint##bits##_t base, int order) { \
        if (order == 0) SM_COPY_AS(uint8_t); \
        else if (order == 1) SM_COPY_AS(uint16_t); \
        else if (order == 2) SM_COPY_AS(uint32_t); \
        else SM_COPY_AS(uint64_t); \
    } \
    static inline void sm_column##bits(sm_bytes *out, const char *key, const uint##bits##_t *rows, size_t count, \
                                       uint##bits##_t base, uint64_t largest) { \
        int order = sm_order(largest); \
        sm_text(out, key), sm_sized(out, 0xc4, count << order); \
        unsigned char *to = sm_grow(out, count << order); \
        if (to) sm_narrow##bits(to, rows, count, base, order); \
    }
SM_COLUMN_WRITERS(16)
SM_COLUMN_WRITERS(64)

/* ---- Serving one miner and any viewers ---- */

static inline void sm_part(void *socket, const void *data, size_t size, int flags) {
    while (zmq_send(socket, data, size, flags) < 0 && errno == EINTR) {
    }
}

static inline void sm_send(streamminer *p, const char *topic, size_t topic_bytes, const sm_bytes *frame) {
    if (!frame->size || frame->failed) return;
    sm_part(p->socket, topic, topic_bytes, ZMQ_SNDMORE);
    sm_part(p->socket, frame->data, frame->size, 0);
}

static inline void sm_to_viewers(streamminer *p, const sm_bytes *frame) {
    if (p->viewers) sm_send(p, "viewers", 7, frame);
}

/* Whether there is a miner, which then has the latest greeting. */
static inline int sm_greet_miner(streamminer *p) {
    if (p->attached && !p->greeted) sm_send(p, p->miner, SM_TOPIC_BYTES, &p->greeting), p->greeted = 1;
    return p->attached;
}

/* The ring and every subscriber share one copy of a batch. */
static inline void sm_share(streamminer *p, const char *topic, size_t topic_bytes, zmq_msg_t *batch) {
    zmq_msg_t copy;
    zmq_msg_init(&copy), zmq_msg_copy(&copy, batch);
    sm_part(p->socket, topic, topic_bytes, ZMQ_SNDMORE);
    while (zmq_msg_send(&copy, p->socket, 0) < 0 && errno == EINTR) {
    }
    zmq_msg_close(&copy);
}

static inline void sm_release(void *data, void *hint) { (void)hint, free(data); }

static inline void sm_describe(streamminer *p) {
    if (!p->changed) return;
    sm_start(p, &p->greeting, "greeting", 2 + (p->note_count > 0));
    sm_items(&p->greeting, "names", 0, p->type_count, &p->names);
    sm_text(&p->greeting, "source");
    int lists = (p->function_count > 0) + (p->program_count > 0) + (p->setting_count > 0);
    sm_tagged(&p->greeting, 0x80 + (unsigned)(p->title_count + lists), 0, 0);
    sm_put(&p->greeting, p->titles.data, p->titles.size);
    if (p->function_count) sm_items(&p->greeting, "functions", 0, p->function_count, &p->functions);
    if (p->program_count) sm_items(&p->greeting, "programs", 0, p->program_count, &p->programs);
    if (p->setting_count) sm_items(&p->greeting, "machine_settings", 1, p->setting_count, &p->settings);
    if (p->note_count) sm_items(&p->greeting, "notes", 0, p->note_count, &p->notes);
    p->changed = p->greeted = 0;
    sm_to_viewers(p, &p->greeting);
}

static inline void sm_drop_oldest(streamminer *p) {
    zmq_msg_close(&p->ring[p->oldest]);
    p->oldest = (p->oldest + 1) % (SM_RING + 1), p->kept--;
}

static inline void sm_hear(streamminer *p, const char *message, int size) {
    if (size < 8) return;
    int mark = message[0], names_miner = size == 1 + SM_TOPIC_BYTES && !memcmp(message + 1, "miner:", 6);
    int ours = names_miner && p->attached && !memcmp(message + 1, p->miner, SM_TOPIC_BYTES);
    if ((mark == 0 || mark == 1) && size == 8 && !memcmp(message + 1, "viewers", 7)) {
        p->viewers = mark;
        sm_to_viewers(p, &p->greeting), sm_to_viewers(p, &p->end);
    } else if (mark == 1 && names_miner && p->attached && !ours) {
        sm_start(p, &p->busy, "busy", 0);
        sm_send(p, message + 1, SM_TOPIC_BYTES, &p->busy);
    } else if (mark == 1 && names_miner) {
        if (memcmp(p->miner, message + 1, SM_TOPIC_BYTES)) p->advises = 0;
        memcpy(p->miner, message + 1, SM_TOPIC_BYTES);
        p->attached = 1, p->greeted = 0, p->waited_seconds = 0;
        sm_greet_miner(p);
        for (uint32_t i = 0; i < p->kept; i++)
            sm_share(p, p->miner, SM_TOPIC_BYTES, &p->ring[(p->oldest + i) % (SM_RING + 1)]);
        sm_send(p, p->miner, SM_TOPIC_BYTES, &p->end);
    } else if (mark == 0 && ours) {
        p->attached = 0, p->waited_seconds = 0;
    } else if ((mark == 'H' || mark == 'D' || mark == 'A') && p->attached &&
               size == SM_REPLY_BYTES + (mark == 'A' ? SM_ADVICE_BYTES : 0) &&
               !memcmp(message + 9, p->miner, SM_TOPIC_BYTES) &&
               !memcmp(message + 9 + SM_TOPIC_BYTES, p->run, SM_RUN_BYTES)) {
        uint64_t position;
        memcpy(&position, message + 1, 8);
        int answers = p->asking && position == p->position;
        p->advises = mark == 'A' ? 1 : answers && !p->advises ? -1 : p->advises;
        if (answers && mark == 'A') memcpy(&p->advice, message + SM_REPLY_BYTES, SM_ADVICE_BYTES), p->asking = 0;
        while (mark != 'A' && p->kept && p->ring_ends[p->oldest] <= position) sm_drop_oldest(p);
        p->done |= mark == 'D' && p->ended && !p->kept;
    }
}

/* Answer one request of the ZeroMQ Authentication Protocol. Without this, CURVE takes any client. */
static inline void sm_authenticate(streamminer *p) {
    uint8_t request[32], key[32];
    char key_text[41] = "";
    int request_bytes = 0, size = 0, known = 0, more = 1;
    for (int part = 0; more; part++) {
        size_t more_bytes = sizeof more;
        while ((size = zmq_recv(p->authenticator, part == 1 ? request : key, 32, 0)) < 0 && errno == EINTR) {
        }
        if (size < 0) return;
        if (part == 1) request_bytes = size < 32 ? size : 32;
        zmq_getsockopt(p->authenticator, ZMQ_RCVMORE, &more, &more_bytes);
    }
    if (size == 32) zmq_z85_encode(key_text, key, 32);
    for (uint32_t i = 0; i < p->peer_count; i++) known |= !strcmp(key_text, p->peers[i]);
    sm_part(p->authenticator, "1.0", 3, ZMQ_SNDMORE);
    sm_part(p->authenticator, request, (size_t)request_bytes, ZMQ_SNDMORE);
    sm_part(p->authenticator, known ? "200" : "400", 3, ZMQ_SNDMORE);
    for (int part = 0; part < 3; part++) sm_part(p->authenticator, "", 0, part < 2 ? ZMQ_SNDMORE : 0);
}

static inline void sm_serve(streamminer *p, long milliseconds) {
    zmq_pollitem_t items[2] = {{p->socket, 0, ZMQ_POLLIN, 0}, {p->authenticator, 0, ZMQ_POLLIN, 0}};
    char message[128];
    /* Bounded, since a chatty peer must not hold up the simulator. */
    for (int i = 0; i < 256 && zmq_poll(items, p->authenticator ? 2 : 1, i ? 0 : milliseconds) > 0; i++) {
        if (items[0].revents) sm_hear(p, message, zmq_recv(p->socket, message, sizeof message, ZMQ_DONTWAIT));
        if (items[1].revents) sm_authenticate(p);
    }
}

/* Serve for a moment on the simulator's time, and say so once that adds up to a second. */
static inline void sm_wait(streamminer *p) {
    double start = sm_now();
    sm_serve(p, 50);
    p->waited_seconds += sm_now() - start;
    if (p->waited_seconds < 1 || p->said == 1 + p->attached) return;
    p->said = 1 + p->attached;
    if (p->attached) fputs("streamminer: the simulator is waiting for the miner to catch up\n", stderr);
    else
        fprintf(stderr, "streamminer: the simulator is waiting for a miner: streamminer watch --endpoint %s\n",
                p->endpoint);
}

/* Send the rows not yet sent as one batch. The last of a run has a place of its own in the ring. */
static inline void sm_flush(streamminer *p, int last) {
    uint32_t from = p->sent, count = __atomic_load_n(&p->filled, __ATOMIC_ACQUIRE) - from;
    if (!count || p->ended) return;
    sm_serve(p, 0);
    while (p->wait && p->kept >= SM_RING && !last) sm_wait(p);
    sm_describe(p);
    uint64_t pc_bits = sm_bits64(p->pcs + from, count), value_bits = sm_bits64(p->values + from, count);
    uint64_t core_bits = sm_bits16(p->cores + from, count), first = p->times[from];
    uint64_t span = p->times[from + count - 1] - first;
    p->has_pcs |= pc_bits != 0, p->has_values |= value_bits != 0, p->has_cores |= core_bits != 0;
    int numbered = __atomic_load_n(&p->numbered, __ATOMIC_RELAXED);
    size_t row_bytes =
        8u * (unsigned)numbered + (1u << sm_order(span)) + 4 + (1u << sm_order(pc_bits)) + (1u << sm_order(value_bits));
    sm_bytes frame = {NULL, 0, 0, 0}, *out = &frame;
    zmq_msg_t batch;
    sm_grow(out, 256 + count * row_bytes); /* room for all of it at once */
    sm_start(p, out, "batch", 6 + p->has_pcs + p->has_values + p->has_cores + numbered);
    sm_text(out, "position"), sm_unsigned(out, p->position);
    sm_text(out, "events"), sm_unsigned(out, count);
    sm_text(out, "named"), sm_unsigned(out, p->type_count);
    sm_text(out, "cycle"), sm_signed(out, (int64_t)first);
    sm_column64(out, "times", p->times + from, count, first, span);
    sm_column16(out, "types", p->types + from, count, 0, sm_bits16(p->types + from, count));
    if (p->has_pcs) sm_column64(out, "pcs", p->pcs + from, count, 0, pc_bits);
    if (p->has_values) sm_column64(out, "values", p->values + from, count, 0, value_bits);
    if (p->has_cores) sm_column16(out, "cores", p->cores + from, count, 0, core_bits);
    const uint64_t *numbers = p->sequence_numbers + from;
    if (numbered) sm_column64(out, "sequence_numbers", numbers, count, 0, sm_bits64(numbers, count));
    p->sent += count, p->position += count, p->sent_at = sm_now();
    if (out->failed ||
        zmq_msg_init_data(&batch, out->data, out->size, sm_release, NULL)) { /* the miner counts the gap */
        free(out->data), p->failed = sm_error("out of memory", "a batch of events is lost");
        return;
    }
    if (p->viewers) sm_share(p, "viewers", 7, &batch);
    if (p->kept >= SM_RING && !last && !p->attached)
        sm_drop_oldest(p); /* only a publisher that never waits is full here */
    if (p->kept < SM_RING || last) {
        uint32_t slot = (p->oldest + p->kept++) % (SM_RING + 1);
        zmq_msg_init(&p->ring[slot]), zmq_msg_move(&p->ring[slot], &batch), p->ring_ends[slot] = p->position;
        if (sm_greet_miner(p)) sm_share(p, p->miner, SM_TOPIC_BYTES, &p->ring[slot]);
    }
    zmq_msg_close(&batch);
}

static inline void sm_end(streamminer *p, const char *failure) {
    if (p->ended) return;
    sm_flush(p, 1), sm_describe(p);
    sm_start(p, &p->end, "end", 1 + (failure != NULL) + (p->note_count > 0));
    sm_text(&p->end, "position"), sm_unsigned(&p->end, p->position);
    if (p->note_count) sm_items(&p->end, "notes", 0, p->note_count, &p->notes);
    if (failure) sm_text(&p->end, "failure"), sm_text(&p->end, failure);
    p->ended = 1;
    sm_to_viewers(p, &p->end);
    if (sm_greet_miner(p)) sm_send(p, p->miner, SM_TOPIC_BYTES, &p->end);
}

static inline void *sm_tend(void *publisher) {
    streamminer *p = (streamminer *)publisher;
    const struct timespec pause = {0, 20000000};
    for (int closing = 0; !closing; nanosleep(&pause, NULL)) {
        pthread_mutex_lock(&p->lock);
        sm_serve(p, 0);
        int has_room = p->kept < SM_RING || !(p->wait || p->attached);
        if (has_room && sm_now() - p->sent_at >= p->latency_seconds) sm_flush(p, 0);
        closing = p->closing;
        pthread_mutex_unlock(&p->lock);
    }
    return NULL;
}

/* Take the lock, unless there is no publisher or this is a forked child, whose socket would send nothing. */
static inline int sm_enter(streamminer *p) {
    if (p && p->process != getpid()) {
        if (!p->failed) sm_error("a forked child cannot use its parent's publisher", "open one after the fork");
        p->failed = 1, p->usable_types = 0;
        return 0;
    }
    return p && !pthread_mutex_lock(&p->lock);
}

/* ---- Binding ---- */

static inline const char *sm_setting(const char *given, const char *variable) {
    const char *value = given && *given ? given : getenv(variable);
    return value && *value ? value : NULL;
}

static inline void sm_set(streamminer *p, int option, int value) {
    zmq_setsockopt(p->socket, option, &value, sizeof value);
}

static inline int sm_use_keys(streamminer *p, const char *folder) {
    char path[4200], secret[41];
    snprintf(path, sizeof path, "%s/publisher.key", folder);
    FILE *file = fopen(path, "r");
    if (!file) return sm_error(path, strerror(errno));
    int sound = fscanf(file, "streamminer keys 1 secret %40s", secret) == 1 && strlen(secret) == 40;
    while (sound && p->peer_count < SM_PEERS && fscanf(file, " peer %40s", p->peers[p->peer_count]) == 1)
        p->peer_count++;
    fclose(file);
    if (!p->peer_count) return sm_error(path, "not a key file: make one with streamminer keys");
    int server = 1;
    p->authenticator = zmq_socket(p->context, ZMQ_REP);
    if (zmq_bind(p->authenticator, "inproc://zeromq.zap.01") ||
        zmq_setsockopt(p->socket, ZMQ_CURVE_SERVER, &server, sizeof server) ||
        zmq_setsockopt(p->socket, ZMQ_CURVE_SECRETKEY, secret, 41))
        return sm_error(path, "libzmq refuses this key, or was built without CURVE");
    return 0;
}

static inline int sm_default_endpoint(streamminer *p) {
    const char *temporary = sm_setting(NULL, "TMPDIR");
    char folder[400];
    struct stat found;
    snprintf(folder, sizeof folder, "%s/streamminer-%lu", temporary ? temporary : "/tmp", (unsigned long)getuid());
    if ((mkdir(folder, 0700) && errno != EEXIST) || lstat(folder, &found)) return sm_error(folder, strerror(errno));
    if (!S_ISDIR(found.st_mode) || found.st_uid != getuid() || found.st_mode & 077)
        return sm_error(folder, "not a folder that only you can use: remove it, or set TMPDIR");
    snprintf(p->endpoint, sizeof p->endpoint, "ipc://%s/events", folder);
    return 0;
}

/* ZeroMQ's own bind would delete whatever is at the path; here only a socket left by a dead process is replaced. */
static inline int sm_listen_privately(streamminer *p, const char *path) {
    struct sockaddr_un address;
    struct stat found;
    if (*path == '@') return sm_error(p->endpoint, "an abstract socket is open to every user: give a path");
    if (strlen(path) >= sizeof address.sun_path)
        return sm_error(p->endpoint, "the path is too long: choose a shorter one");
    memset(&address, 0, sizeof address);
    address.sun_family = AF_UNIX;
    memcpy(address.sun_path, path, strlen(path));
    if (!lstat(path, &found)) {
        if (!S_ISSOCK(found.st_mode)) return sm_error(p->endpoint, "a file is there: choose another endpoint");
        int probe = socket(AF_UNIX, SOCK_STREAM, 0);
        fcntl(probe, F_SETFL, O_NONBLOCK);
        int dead = connect(probe, (struct sockaddr *)&address, sizeof address) && errno == ECONNREFUSED;
        close(probe);
        if (!dead) return sm_error(p->endpoint, "another program is listening there: choose another endpoint");
        unlink(path);
    }
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fcntl(listener, F_SETFD, FD_CLOEXEC) || bind(listener, (struct sockaddr *)&address, sizeof address) ||
        lstat(path, &p->bound) || chmod(path, 0600) || listen(listener, 128)) {
        sm_error(p->endpoint, strerror(errno));
        close(listener);
        return -1;
    }
    sm_set(p, ZMQ_USE_FD, listener);
    return 0;
}

static inline int sm_check_tcp(streamminer *p) {
    char host[256], rest;
    unsigned port = 0;
    unsigned char address[4];
    if (sscanf(p->endpoint, "tcp://[::1]:%5u%c", &port, &rest) == 1 && port && port < 65536) return 0;
    int bracketed = !strncmp(p->endpoint, "tcp://[", 7);
    if (sscanf(p->endpoint, bracketed ? "tcp://[%255[^]]]:%5u%c" : "tcp://%255[^:]:%5u%c", host, &port, &rest) != 2 ||
        !port || port > 65535)
        return sm_error(p->endpoint, "not an endpoint: write ipc://PATH or tcp://HOST:PORT");
    if (!strcmp(host, "localhost")) snprintf(p->endpoint, sizeof p->endpoint, "tcp://127.0.0.1:%u", port);
    else if (!p->authenticator && !(inet_pton(AF_INET, host, address) == 1 && address[0] == 127))
        return sm_error(p->endpoint,
                        "reaches beyond this machine, so it needs CURVE keys: see streamminer keys --help");
    return 0;
}

static inline int sm_bind(streamminer *p, const streamminer_options *options) {
    const char *endpoint = sm_setting(options->endpoint, "STREAMMINER_ENDPOINT");
    const char *keys = sm_setting(options->keys, "STREAMMINER_KEYS");
    const int64_t most_bytes = 4096;
    if (!(p->context = zmq_ctx_new()) || !(p->socket = zmq_socket(p->context, ZMQ_XPUB)))
        return sm_error("ZeroMQ", zmq_strerror(errno));
    if (endpoint) snprintf(p->endpoint, sizeof p->endpoint, "%s", endpoint);
    if ((!endpoint && sm_default_endpoint(p)) || (keys && sm_use_keys(p, keys))) return -1;
    zmq_setsockopt(p->socket, ZMQ_MAXMSGSIZE, &most_bytes, sizeof most_bytes);
    sm_set(p, ZMQ_XPUB_VERBOSE, 1), sm_set(p, ZMQ_SNDHWM, SM_HIGH_WATER), sm_set(p, ZMQ_LINGER, 250);
    sm_set(p, ZMQ_TCP_KEEPALIVE, 1), sm_set(p, ZMQ_TCP_KEEPALIVE_IDLE, 30);
    sm_set(p, ZMQ_TCP_KEEPALIVE_INTVL, 10), sm_set(p, ZMQ_TCP_KEEPALIVE_CNT, 3);
    sm_set(p, ZMQ_IPV6, strchr(p->endpoint, '[') != NULL);
    int is_ipc = !strncmp(p->endpoint, "ipc://", 6) && p->endpoint[6];
    if (is_ipc ? sm_listen_privately(p, p->endpoint + 6) : sm_check_tcp(p)) return -1;
    return zmq_bind(p->socket, p->endpoint) ? sm_error(p->endpoint, zmq_strerror(errno)) : 0;
}

static inline int sm_name_run(streamminer *p) {
    unsigned char bytes[SM_RUN_BYTES / 2];
    FILE *file = fopen("/dev/urandom", "rb");
    size_t read = file ? fread(bytes, sizeof bytes, 1, file) : 0;
    if (file) fclose(file);
    if (!read) return sm_error("/dev/urandom", "cannot be read");
    for (size_t i = 0; i < sizeof bytes; i++) snprintf(p->run + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

static inline void sm_free(streamminer *p) {
    struct stat found;
    if (p->bound.st_ino && !lstat(p->endpoint + 6, &found) && found.st_ino == p->bound.st_ino) unlink(p->endpoint + 6);
    if (p->socket) zmq_close(p->socket);
    if (p->authenticator) zmq_close(p->authenticator);
    while (p->context && zmq_ctx_term(p->context) && errno == EINTR) {
    }
    sm_bytes *buffers[] = {&p->busy,      &p->greeting, &p->end,      &p->titles, &p->names,
                           &p->functions, &p->programs, &p->settings, &p->notes};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) free(buffers[i]->data);
    while (p->kept) sm_drop_oldest(p);
    for (uint32_t i = 0; i < p->type_count; i++) free(p->type_names[i]);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

/* ---- The interface ---- */

static inline streamminer_options streamminer_defaults(void) {
    streamminer_options options;
    memset(&options, 0, sizeof options);
    return options;
}

static inline streamminer *streamminer_open(const streamminer_options *options) {
    const streamminer_options defaults = streamminer_defaults();
    streamminer *p = (streamminer *)calloc(1, sizeof *p);
    if (!p) return sm_error("open", "out of memory"), (streamminer *)NULL;
    if (!options) options = &defaults;
    pthread_mutex_init(&p->lock, NULL);
    p->process = getpid(), p->last_cycle = INT64_MIN, p->wait = !options->never_wait, p->changed = 1;
    p->latency_seconds = options->latency_seconds > 0 ? options->latency_seconds : 0.2;
    p->opened_at = p->sent_at = sm_now(), p->steered = sm_setting(NULL, "STREAMMINER_STEERED") != NULL;
    const char *titles[] = {"name", options->name, "machine", options->machine};
    for (int i = 0; i < 4; i += 2)
        if (titles[i + 1] && *titles[i + 1])
            sm_text(&p->titles, titles[i]), sm_text(&p->titles, titles[i + 1]), p->title_count++;
    sm_text(&p->titles, "find_stalls"), sm_tagged(&p->titles, 0xc3, 0, 0), p->title_count++;
    if (options->operands) sm_text(&p->titles, "operands"), sm_tagged(&p->titles, 0xc3, 0, 0), p->title_count++;
    int failed = sm_name_run(p) || sm_bind(p, options);
    for (int i = 0; !failed && options->types && options->types[i]; i++)
        if (streamminer_type(p, options->types[i]) != i)
            failed = p->failed ? -1 : sm_error(options->types[i], "listed twice");
    if (!failed) {
        sigset_t all, before; /* the simulator's signals must go to its own threads */
        sm_describe(p), sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before);
        if (pthread_create(&p->thread, NULL, sm_tend, p)) failed = sm_error("open", "cannot start a thread");
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    if (failed) sm_free(p);
    return failed ? NULL : p;
}

static inline void streamminer_fail(streamminer *p, const char *reason) {
    if (!sm_enter(p)) return;
    if (!p->ended) sm_error("publishing stops", reason), sm_end(p, reason);
    p->failed = 1, p->usable_types = 0;
    pthread_mutex_unlock(&p->lock);
}

static inline int streamminer_type(streamminer *p, const char *name) {
    if (!sm_enter(p)) return -1;
    uint32_t slot = 0;
    for (const char *letter = name; *letter; letter++) slot = (slot + (unsigned char)*letter) * 2654435761u;
    for (slot >>= 15; p->type_slots[slot] && strcmp(p->type_names[p->type_slots[slot] - 1], name);)
        slot = (slot + 1) % SM_SLOTS;
    int fits = !p->ended && p->type_count < SM_TYPES && strlen(name) <= SM_NAME_BYTES;
    if (!p->type_slots[slot] && fits && (p->type_names[p->type_count] = strdup(name))) {
        sm_text(&p->names, name);
        p->usable_types = ++p->type_count, p->type_slots[slot] = (uint16_t)p->type_count, p->changed = 1;
    }
    int number = p->type_slots[slot] - 1;
    pthread_mutex_unlock(&p->lock);
    if (number < 0) streamminer_fail(p, "more than 65,535 types, or a type name longer than 4,096 bytes");
    return number;
}

static inline void streamminer_function(streamminer *p, uint64_t address, uint64_t size_bytes, const char *name) {
    if (!sm_enter(p)) return;
    sm_tagged(&p->functions, 0x93, 0, 0);
    sm_unsigned(&p->functions, address), sm_unsigned(&p->functions, size_bytes), sm_text(&p->functions, name);
    p->function_count++, p->changed = 1;
    pthread_mutex_unlock(&p->lock);
}

static inline void streamminer_program(streamminer *p, const char *path, uint64_t offset) {
    char folder[4096], whole[8200]; /* the miner may run in another folder */
    if (!sm_enter(p)) return;
    if (*path != '/' && getcwd(folder, sizeof folder)) snprintf(whole, sizeof whole, "%s/%s", folder, path), path = whole;
    sm_tagged(&p->programs, 0x92, 0, 0), sm_text(&p->programs, path), sm_unsigned(&p->programs, offset);
    p->program_count++, p->changed = 1;
    pthread_mutex_unlock(&p->lock);
}

static inline void streamminer_setting(streamminer *p, const char *name, int64_t value) {
    if (!sm_enter(p)) return;
    sm_text(&p->settings, name), sm_signed(&p->settings, value);
    p->setting_count++, p->changed = 1;
    pthread_mutex_unlock(&p->lock);
}

static inline void streamminer_note(streamminer *p, const char *text) {
    if (!sm_enter(p)) return;
    sm_text(&p->notes, text), p->note_count++, p->changed = 1;
    pthread_mutex_unlock(&p->lock);
}

static __attribute__((noinline, cold, unused)) void sm_refuse(streamminer *p, int64_t cycle, int type) {
    char reason[128];
    if (!p->usable_types && p->failed) return;
    if (cycle >= p->last_cycle) snprintf(reason, sizeof reason, "no event type has number %d", type);
    else
        snprintf(reason, sizeof reason, "time goes backwards, from cycle %lld to %lld", (long long)p->last_cycle,
                 (long long)cycle);
    streamminer_fail(p, reason);
}

static __attribute__((noinline, unused)) void sm_turn(streamminer *p) {
    if (!sm_enter(p)) return;
    sm_flush(p, 0);
    p->filled = p->sent = 0;
    if (p->numbered) memset(p->sequence_numbers, 0, sizeof p->sequence_numbers);
    pthread_mutex_unlock(&p->lock);
}

static inline void streamminer_emit_core(streamminer *p, int64_t cycle, int type, uint64_t pc, uint64_t value,
                                         uint16_t core) {
    if (!p) return;
    if (cycle < p->last_cycle || (uint32_t)type >= p->usable_types) {
        sm_refuse(p, cycle, type);
        return;
    }
    uint32_t row = p->filled;
    p->last_cycle = cycle;
    p->times[row] = (uint64_t)cycle, p->pcs[row] = pc, p->values[row] = value;
    p->types[row] = (uint16_t)type, p->cores[row] = core;
    __atomic_store_n(&p->filled, row + 1, __ATOMIC_RELEASE);
    if (row + 1 == SM_BATCH) sm_turn(p);
}

static inline void streamminer_emit(streamminer *p, int64_t cycle, int type, uint64_t pc, uint64_t value) {
    streamminer_emit_core(p, cycle, type, pc, value, 0);
}

static inline void streamminer_emit_numbered(streamminer *p, int64_t cycle, int type, uint64_t pc, uint64_t value,
                                             uint16_t core, uint64_t sequence_number) {
    if (!p) return;
    p->sequence_numbers[p->filled] = sequence_number;
    __atomic_store_n(&p->numbered, 1, __ATOMIC_RELAXED);
    streamminer_emit_core(p, cycle, type, pc, value, core);
}

/* Skips and questions travel as events, so that a recording holds all that the advice depends on. */
static inline void sm_mark(streamminer *p, int type, uint64_t pc, uint64_t value) {
    streamminer_emit(p, p->last_cycle == INT64_MIN ? 0 : p->last_cycle, type, pc, value);
}

static __attribute__((noinline, unused)) void sm_send_skips(streamminer *p) {
    int type = p->used_skip_count ? streamminer_type(p, "streamminer.skip") : 0;
    while (p->used_skip_count) {
        uint16_t slot = p->used_skips[--p->used_skip_count];
        sm_mark(p, type, p->skips[slot].pc, p->skips[slot].count), p->skips[slot].count = 0;
    }
}

static inline void streamminer_skip(streamminer *p, uint64_t pc) {
    uint16_t slot = (uint16_t)((pc >> 4 ^ pc >> 16) % SM_SKIPS);
    if (!p) return;
    while (p->skips[slot].count && p->skips[slot].pc != pc >> 4 << 4) slot = (uint16_t)((slot + 67) % SM_SKIPS);
    if (p->skips[slot].count++) return;
    p->skips[slot].pc = pc >> 4 << 4, p->used_skips[p->used_skip_count++] = slot;
    if (p->used_skip_count == SM_SKIPS / 2) sm_send_skips(p);
}

/* A miner that was there first needs a moment to connect. An answer that is missed comes again. */
static inline int sm_awaits_advice(streamminer *p) {
    if (!p->wait || p->ended || p->failed) return 0;
    return p->attached ? p->advises >= 0 : p->steered || sm_now() - p->opened_at < 1;
}

static inline streamminer_advice streamminer_advise(streamminer *p) {
    streamminer_advice advice = {10000, 0, 0, -1, -1, 1};
    if (p) sm_send_skips(p);
    if (p) sm_mark(p, streamminer_type(p, "streamminer.ask"), 0, 0);
    if (!sm_enter(p)) return advice;
    sm_serve(p, 0), p->waited_seconds = 0;
    if (sm_awaits_advice(p)) sm_flush(p, 0);
    for (p->asking = 1; p->asking && sm_awaits_advice(p);) sm_wait(p);
    if (!p->asking) advice = p->advice, p->steered = 1;
    p->asking = 0;
    pthread_mutex_unlock(&p->lock);
    return advice;
}

static inline int streamminer_close(streamminer *p) {
    if (p) sm_send_skips(p);
    if (!sm_enter(p)) return -1;
    sm_end(p, NULL), sm_serve(p, 0);
    for (double ended_at = sm_now(); !p->done;) {
        if (p->wait && (p->attached || !p->failed)) sm_wait(p);
        /* A miner that was there first needs a moment to connect, however short the run. */
        else if (sm_now() - (p->attached ? ended_at : p->opened_at) < 1) sm_serve(p, 50);
        else break;
    }
    int result = p->failed ? -1 : 0;
    p->closing = 1;
    pthread_mutex_unlock(&p->lock);
    pthread_join(p->thread, NULL);
    sm_free(p);
    return result;
}

#endif
