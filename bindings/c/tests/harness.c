#include "harness.h"

#include <inttypes.h>
#include <threads.h>

Peer peers[PEERS];

void check(bool holds, const char *what, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: %s\nthe last error was: %s\n", file, line, what, qm_error());
        abort();
    }
}

QmBytes text(const char *string) { return (QmBytes){string, strlen(string)}; }

bool equals(QmBytes bytes, const char *string) {
    return bytes.size == strlen(string) && memcmp(bytes.data, string, bytes.size) == 0;
}

static bool step(void *user, const QmTick *tick) {
    Peer *peer = user;
    for (size_t i = 0; i < tick->change_count; i++) peer->state.changes[tick->changes[i]->kind]++;
    for (size_t i = 0; i < tick->command_count; i++) {
        const QmCommand *command = tick->commands[i];
        switch (*(const char *)command->bytes.data) {
        case HIT: peer->state.hp[command->seat] += 1 + peer->hidden; break;
        case FINISH: OK(qm_tick_finish(tick, text("a draw"))); break;
        case BAN_PAUSES: peer->state.bans_pauses = 1; break;
        case CHEAT: OK(qm_tick_eject(tick, command->seat)); break;
        case BREAK: return qm_fail("out of arrows");
        case CALL_BACK:
            peer->called_back = qm_session_close(peer->session);
            order(peer, HIT);
            break;
        default: CHECK(false);
        }
    }
    return true;
}

static bool snapshot(void *user, QmWriter *writer) {
    return qm_write(writer, (QmBytes){&((Peer *)user)->state, sizeof(State)}) == QM_STATUS_OK;
}

static bool restore(void *user, QmBytes bytes, const char *game_version) {
    CHECK(bytes.size == sizeof(State) && strcmp(game_version, "1") == 0);
    memcpy(&((Peer *)user)->state, bytes.data, bytes.size);
    return true;
}

static bool describe(void *user, QmWriter *writer) {
    OK(qm_write(writer, text("{\"units\": [")));
    for (int i = 0; i < UNITS; i++) {
        char unit[32];
        snprintf(unit, sizeof unit, "%s{\"hp\": %" PRId32 "}", i ? "," : "", ((Peer *)user)->state.hp[i]);
        OK(qm_write(writer, text(unit)));
    }
    return qm_write(writer, text("]}")) == QM_STATUS_OK;
}

static bool permits(void *user, const QmPetition *petition) {
    return petition->kind != QM_CHANGE_KIND_PAUSED || !((Peer *)user)->state.bans_pauses;
}

QmGame game_of(Peer *peer) { return (QmGame){sizeof(QmGame), peer, step, snapshot, restore, describe, permits}; }

QmConfig config(void) { return (QmConfig){.size = sizeof(QmConfig), .game = "tests", .version = "1"}; }

Peer *fresh(int index) {
    Peer *peer = &peers[index];
    OK(qm_session_free(peer->session));
    memset(peer, 0, sizeof *peer);
    peer->game = game_of(peer);
    return peer;
}

static void note(Peer *peer, const QmEvent *event) {
    Seen *seen = &peer->seen[event->kind];
    seen->count++;
    seen->event = *event;
    snprintf(seen->text, sizeof seen->text, "%s", event->text);
    CHECK(event->bytes.size <= sizeof seen->bytes);
    if (event->bytes.size) memcpy(seen->bytes, event->bytes.data, event->bytes.size);
    seen->event.bytes.data = seen->bytes;
    if (event->end) seen->end = *event->end;
    if (event->pace) seen->pace = *event->pace;
    if (event->diagnosis && event->diagnosis->difference_count) {
        snprintf(peer->first_path, sizeof peer->first_path, "%s", event->diagnosis->differences[0]->path);
    }
    if (event->kind == QM_EVENT_KIND_LOADING) {
        CHECK(event->setup->played_seats.count > 0 && event->setup->lobby->member_count > 0);
        memset(&peer->state, 0, sizeof peer->state);
        if (peer->records_to) OK(qm_session_record(peer->session, peer->records_to));
        OK(qm_session_loaded(peer->session, &peer->game));
    }
}

void run_frame(int frame, const char *awaited) {
    check(frame < 20000, awaited, "gave up", frame);
    thrd_sleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    for (Peer *peer = peers; peer < peers + PEERS; peer++) {
        if (!peer->session) continue;
        qm_session_advance(peer->session, &peer->game, 0, NULL); /* a failure comes as an event too */
        const QmEvent *event = NULL;
        while (qm_session_next_event(peer->session, &event) == QM_STATUS_OK && event) note(peer, event);
    }
}

void close_all(void) {
    for (int i = 0; i < PEERS; i++) {
        OK(qm_session_close(peers[i].session));
        peers[i].session = NULL;
    }
}

void order(Peer *peer, char command) { OK(qm_session_submit(peer->session, (QmBytes){&command, 1}, NULL)); }

const QmStats *stats(const Peer *peer) {
    const QmStats *found = NULL;
    OK(qm_session_stats(peer->session, &found));
    return found;
}

const QmLobby *lobby(const Peer *peer) {
    const QmLobby *found = NULL;
    OK(qm_session_lobby(peer->session, &found));
    return found;
}

void gather(int count, QmConfig host) {
    close_all();
    OK(qm_host("127.0.0.1:0", &host, &fresh(0)->session));
    for (int i = 1; i < count; i++) {
        const QmConfig guest = config();
        OK(qm_join(stats(&peers[0])->local_address, &guest, &fresh(i)->session));
        UNTIL(lobby(&peers[i]));
    }
}

void start(int count, QmConfig host) {
    host.seats = (uint32_t)count;
    gather(count, host);
    for (int i = 0; i < count; i++) OK(qm_session_set_ready(peers[i].session, true));
    for (int i = 0; i < count; i++) UNTIL(peers[i].seen[QM_EVENT_KIND_STARTED].count);
}

/* It writes its files into the current directory. */
int main(int argc, char **argv) {
    CHECK(argc == 2);
    test_misuse();
    test_determinism();
    test_matches();
    test_rooms(argv[1]);
    close_all();
    puts("the C tests have passed");
    return EXIT_SUCCESS;
}
