/* The game of herd.rs. Its argument is the host's address. */
#include <inttypes.h>
#include <quickmarch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TICKS_AFTER_REJOIN = 60, UNITS = 16 };

typedef struct Unit {
    int32_t x, y, hp;
} Unit;

/* It has no padding, so on a little-endian machine it is its own snapshot. */
typedef struct Herd {
    QmRng rng;
    uint32_t last_tick, orders;
    Unit units[UNITS];
} Herd;

static bool step(void *user, const QmTick *tick) {
    Herd *herd = user;
    for (size_t i = 0; i < tick->change_count; i++) {
        if (tick->changes[i]->kind == QM_CHANGE_KIND_REJOINED) herd->last_tick = tick->number + TICKS_AFTER_REJOIN;
    }
    for (size_t i = 0; i < tick->command_count; i++) {
        const QmCommand *command = tick->commands[i];
        const uint8_t *bytes = command->bytes.data;
        if (command->bytes.size == 3 && bytes[0] < 4) {
            Unit *unit = &herd->units[command->seat * 4 + bytes[0]];
            unit->x += bytes[1];
            unit->y += bytes[2];
            herd->orders |= 1U << command->seat;
        }
    }
    herd->units[qm_rng_below(&herd->rng, UNITS)].hp++;
    return tick->number != herd->last_tick || qm_tick_finish(tick, (QmBytes){NULL, 0}) == QM_STATUS_OK;
}

static bool snapshot(void *user, QmWriter *writer) {
    return qm_write(writer, (QmBytes){user, sizeof(Herd)}) == QM_STATUS_OK;
}

static bool restore(void *user, QmBytes bytes, const char *game_version) {
    (void)game_version;
    if (bytes.size != sizeof(Herd)) return qm_fail("this is no herd");
    memcpy(user, bytes.data, bytes.size);
    return true;
}

static void check(QmStatus status) {
    if (status != QM_STATUS_OK) {
        fprintf(stderr, "%s\n", qm_error());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv) {
    Herd herd = {0};
    const QmGame game = {.size = sizeof game, .user = &herd, .step = step, .snapshot = snapshot, .restore = restore};
    const QmConfig config = {.size = sizeof config, .game = "herd", .version = "1"};
    QmSession *session = NULL;
    check(qm_join(argc == 2 ? argv[1] : NULL, &config, &session));
    check(qm_session_set_ready(session, true));
    for (;;) {
        check(qm_session_wait(session, 1000));
        const QmEvent *event = NULL;
        while (qm_session_next_event(session, &event) == QM_STATUS_OK && event) {
            if (event->kind == QM_EVENT_KIND_LOADING) {
                herd.rng.state = event->setup->seed;
                check(qm_session_loaded(session, &game));
            } else if (event->kind == QM_EVENT_KIND_FINISHED) {
                const char *result = event->end->result == QM_MATCH_RESULT_AGREED ? "agreed" : "not agreed";
                printf("C, %s, checksum %016" PRIx64 "\n", result, event->end->checksum);
                check(qm_session_close(session));
                return EXIT_SUCCESS;
            }
        }
        uint32_t ticks = 0;
        check(qm_session_advance(session, &game, 0, &ticks));
        if (ticks > 0) qm_session_submit(session, (QmBytes){(uint8_t[]){1, 3, 4}, 3}, NULL);
    }
}
