/* A whole networked game. Run `tug host 127.0.0.1:7000`, and then `tug join 127.0.0.1:7000`. */
#include <inttypes.h>
#include <quickmarch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool step(void *user, const QmTick *tick) {
    int32_t *rope = user;
    for (size_t i = 0; i < tick->command_count; i++) {
        const QmCommand *command = tick->commands[i];
        if (command->bytes.size == 1) { /* it comes from the network, and could be anything */
            const uint8_t pull = *(const uint8_t *)command->bytes.data;
            *rope += command->seat == 0 ? pull : -pull;
        }
    }
    return abs(*rope) < 500 || qm_tick_finish(tick, (QmBytes){NULL, 0}) == QM_STATUS_OK;
}

static bool snapshot(void *user, QmWriter *writer) {
    return qm_write(writer, (QmBytes){user, sizeof(int32_t)}) == QM_STATUS_OK;
}

static bool restore(void *user, QmBytes bytes, const char *game_version) {
    (void)game_version;
    if (bytes.size != sizeof(int32_t)) return qm_fail("this is no rope");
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
    if (argc != 3) {
        fputs("usage: tug host|join ADDRESS\n", stderr);
        return EXIT_FAILURE;
    }
    int32_t rope = 0;
    const QmGame game = {.size = sizeof game, .user = &rope, .step = step, .snapshot = snapshot, .restore = restore};
    const QmConfig config = {.size = sizeof config, .game = "tug of war", .version = "1.0"};
    const bool hosts = strcmp(argv[1], "host") == 0;
    const uint8_t pull = hosts ? 5 : 1;
    QmSession *session = NULL;
    check(hosts ? qm_host(argv[2], &config, &session) : qm_join(argv[2], &config, &session));
    check(qm_session_set_ready(session, true));

    for (;;) {
        check(qm_session_wait(session, 1000)); /* a game with a window draws a frame here */
        const QmEvent *event = NULL;
        while (qm_session_next_event(session, &event) == QM_STATUS_OK && event) {
            if (event->kind == QM_EVENT_KIND_LOADING) {
                qm_session_loaded(session, &game); /* a failure comes as an event too */
            } else if (event->kind == QM_EVENT_KIND_FINISHED) {
                const char *result = event->end->result == QM_MATCH_RESULT_AGREED ? "agreed" : "not agreed";
                printf("rope at %" PRId32 ", %s, checksum %016" PRIx64 "\n", rope, result, event->end->checksum);
                check(qm_session_close(session));
                return EXIT_SUCCESS;
            }
        }
        uint32_t ticks = 0;
        check(qm_session_advance(session, &game, 0, &ticks));
        if (ticks > 0) qm_session_submit(session, (QmBytes){&pull, 1}, NULL); /* refused after the last tick */
    }
}
