/* A caller's mistake is an error with a message. */
#include "harness.h"

static void null_and_malformed_arguments(void) {
    QmConfig settings = config();
    QmSession *session = (QmSession *)&settings;
    FAILS(qm_host(NULL, &settings, &session), QM_STATUS_BAD_ARGUMENT, "`listen` is null");
    CHECK(session == NULL);
    FAILS(qm_host("127.0.0.1:0", NULL, &session), QM_STATUS_BAD_ARGUMENT, "`config` is null");
    FAILS(qm_host("127.0.0.1:0", &settings, NULL), QM_STATUS_BAD_ARGUMENT, "`session` is null");
    FAILS(qm_join("\xff", &settings, &session), QM_STATUS_BAD_ARGUMENT, "UTF-8");
    FAILS(qm_rejoin(text("<html>"), &settings, &session), QM_STATUS_BAD_FILE, "not a rejoin ticket");
    FAILS(qm_rejoin(((QmBytes){NULL, 3}), &settings, &session), QM_STATUS_BAD_ARGUMENT, "no data");
    settings.tick_rate = 500;
    FAILS(qm_offline(&settings, &session), QM_STATUS_CANNOT_OPEN, "from 1 to 120");
    settings.on_desync = 9;
    FAILS(qm_offline(&settings, &session), QM_STATUS_BAD_ARGUMENT, "on_desync");
    CHECK(qm_rng_below(NULL, 6) == 0 && strstr(qm_error(), "`rng` is null"));
}

static void structs_of_other_versions(void) {
    struct {
        QmConfig known;
        uint64_t newer;
    } larger = {config(), 0};
    QmSession *session = NULL;
    larger.known.size = 0;
    FAILS(qm_offline(&larger.known, &session), QM_STATUS_BAD_ARGUMENT, "sizeof");
    larger.known.size = sizeof larger;
    OK(qm_offline(&larger.known, &session));
    OK(qm_session_free(session));
    larger.newer = 1;
    FAILS(qm_offline(&larger.known, &session), QM_STATUS_BAD_ARGUMENT, "newer library");

    larger.known.size = sizeof(QmGame);
    FAILS(qm_offline(&larger.known, &session), QM_STATUS_BAD_ARGUMENT, "sizeof");
}

static void empty_and_long_settings(void) {
    static const char long_text[4094];
    QmConfig settings = config();
    QmSession *session = NULL;
    settings.password = settings.room_server = settings.stun_server = settings.identity_file = "";
    settings.match_settings = (QmBytes){long_text, sizeof long_text};
    FAILS(qm_host("127.0.0.1:0", &settings, &session), QM_STATUS_BAD_ARGUMENT, "`match_settings` has 4094 bytes");
    settings.match_settings.size--;
    OK(qm_host("127.0.0.1:0", &settings, &session));
    OK(qm_session_disconnect(session));
}

static void stale_and_mistyped_handles(void) {
    const QmConfig settings = config();
    QmSession *session = NULL;
    OK(qm_offline(&settings, &session));
    FAILS(qm_replay_free((QmReplay *)session), QM_STATUS_BAD_ARGUMENT, "something else");
    FAILS(qm_session_kick(session, 300), QM_STATUS_BAD_ARGUMENT, "out of range");
    FAILS(qm_session_submit(session, text("h"), NULL), QM_STATUS_REFUSED, "");
    FAILS(qm_session_record(session, "early.replay"), QM_STATUS_REFUSED, "");
    CHECK(remove("early.replay") != 0);
    OK(qm_session_free(session));
    FAILS(qm_session_free(session), QM_STATUS_BAD_ARGUMENT, "freed");
    FAILS(qm_session_start(session), QM_STATUS_BAD_ARGUMENT, "freed");
    FAILS(qm_session_start(NULL), QM_STATUS_BAD_ARGUMENT, "null");
    FAILS(qm_write((QmWriter *)session, text("late")), QM_STATUS_BAD_ARGUMENT, "running callback");
    FAILS(qm_tick_eject(NULL, 0), QM_STATUS_BAD_ARGUMENT, "running callback");
}

static bool describe_badly(void *user, QmWriter *writer) {
    (void)user;
    return qm_write(writer, text("{hp: 3}")) == QM_STATUS_OK;
}

static void callbacks_that_fail_or_call_back(void) {
    start(1, config());
    Peer *peer = &peers[0];
    QmGame game = peer->game;
    game.restore = NULL;
    FAILS(qm_session_advance(peer->session, &game, 0, NULL), QM_STATUS_BAD_ARGUMENT, "`restore`");

    order(peer, CALL_BACK);
    UNTIL(peer->state.hp[0] == 1);
    CHECK(peer->called_back == QM_STATUS_BUSY);
    order(peer, BREAK);
    const Seen *ended = &peer->seen[QM_EVENT_KIND_ENDED];
    UNTIL(ended->count);
    CHECK(ended->event.ending == QM_ENDING_GAME_FAILED && strstr(ended->text, "`step`: out of arrows"));

    start(1, config());
    game = peer->game;
    game.describe = describe_badly;
    FAILS(qm_session_loaded(peer->session, &game), QM_STATUS_GAME_FAILED, "no JSON");
    UNTIL(ended->count);
}

void test_misuse(void) {
    null_and_malformed_arguments();
    structs_of_other_versions();
    empty_and_long_settings();
    stale_and_mistyped_handles();
    callbacks_that_fail_or_call_back();
}
