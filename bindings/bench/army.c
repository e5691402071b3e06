/* The benchmark of army.rs. */
#include <quickmarch.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { FRAMES = 1000, UNITS = 1000 };

static struct {
    int32_t x, y, hp, target;
} army[UNITS];

static bool step(void *user, const QmTick *tick) {
    (void)user;
    for (size_t i = 0; i < tick->command_count; i++) {
        army[tick->number % UNITS].x += *(const uint8_t *)tick->commands[i]->bytes.data;
    }
    return true;
}

static bool snapshot(void *user, QmWriter *writer) {
    (void)user;
    return qm_write(writer, (QmBytes){army, sizeof army}) == QM_STATUS_OK;
}

static bool restore(void *user, QmBytes bytes, const char *game_version) {
    (void)user, (void)bytes, (void)game_version;
    return qm_fail("a match of one is never restored");
}

static void check(QmStatus status) {
    if (status != QM_STATUS_OK) {
        fprintf(stderr, "%s\n", qm_error());
        exit(EXIT_FAILURE);
    }
}

static long nanoseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int compare(const void *a, const void *b) {
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

static void read_events(QmSession *session, const QmGame *game) {
    const QmEvent *event = NULL;
    while (qm_session_next_event(session, &event) == QM_STATUS_OK && event) {
        if (event->kind == QM_EVENT_KIND_LOADING) check(qm_session_loaded(session, game));
    }
}

int main(void) {
    const QmGame game = {.size = sizeof game, .step = step, .snapshot = snapshot, .restore = restore};
    const QmConfig config = {.size = sizeof config, .game = "army", .version = "1", .seats = 1, .tick_rate = 120};
    QmSession *session = NULL;
    check(qm_offline(&config, &session));
    check(qm_session_set_ready(session, true));
    while (qm_session_set_speed(session, 400) != QM_STATUS_OK) read_events(session, &game);

    static long frames[FRAMES];
    for (int count = 0; count < FRAMES;) {
        check(qm_session_wait(session, 1000));
        const long began = nanoseconds();
        uint32_t ticks = 0;
        check(qm_session_advance(session, &game, 0, &ticks));
        read_events(session, &game);
        check(qm_session_submit(session, (QmBytes){(uint8_t[]){1}, 1}, NULL));
        if (ticks == 1) frames[count++] = nanoseconds() - began;
    }
    qsort(frames, FRAMES, sizeof *frames, compare);
    printf("%ld\n", frames[FRAMES / 2]);
    check(qm_session_free(session));
}
