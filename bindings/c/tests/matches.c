/* Lobbies and matches on loopback. */
#include "harness.h"

static Peer *const host = &peers[0];
static Peer *const guest = &peers[1];
static Peer *const third = &peers[2];

static const Seen *await(const Peer *peer, QmEventKind kind) {
    UNTIL(peer->seen[kind].count);
    return &peer->seen[kind];
}

static uint64_t finish(int count) {
    order(host, FINISH);
    const uint64_t checksum = await(host, QM_EVENT_KIND_FINISHED)->end.checksum;
    for (int i = 0; i < count; i++) {
        const QmEnd *end = &await(&peers[i], QM_EVENT_KIND_FINISHED)->end;
        CHECK(end->result == QM_MATCH_RESULT_AGREED && end->checksum == checksum);
    }
    return checksum;
}

static void a_lobby_with_a_password_a_review_and_an_ai(void) {
    QmConfig settings = config();
    settings.seats = 3;
    settings.password = "open sesame";
    settings.review_joins = settings.manual_start = true;
    settings.match_settings = text("forest");
    gather(1, settings);

    settings = config();
    OK(qm_join(stats(host)->local_address, &settings, &fresh(1)->session));
    CHECK(await(guest, QM_EVENT_KIND_ENDED)->event.ending == QM_ENDING_WRONG_PASSWORD);
    settings.password = "open sesame";
    settings.player_name = "Ærø";
    settings.credentials = text("paid");
    settings.identity_file = "guest.identity";
    OK(qm_join(stats(host)->local_address, &settings, &fresh(1)->session));
    const Seen *request = await(host, QM_EVENT_KIND_JOIN_REQUEST);
    CHECK(strcmp(request->text, "Ærø") == 0 && equals(request->event.bytes, "paid"));
    OK(qm_session_accept(host->session, request->event.id));
    UNTIL(lobby(guest));
    CHECK(equals(lobby(guest)->settings, "forest") && lobby(guest)->members[1]->identity);

    OK(qm_session_set_match_settings(guest->session, text("desert")));
    await(guest, QM_EVENT_KIND_VETOED);
    OK(qm_session_set_seat(host->session, 2, QM_OCCUPANT_AI, stats(host)->own_peer));
    OK(qm_session_set_seat_settings(guest->session, 1, text("elves")));
    UNTIL(equals(lobby(guest)->seats[1]->settings, "elves") && lobby(guest)->seats[2]->occupant == QM_OCCUPANT_AI);
    OK(qm_session_send(guest->session, QM_NONE, text("hello"), true));
    CHECK(equals(await(host, QM_EVENT_KIND_MESSAGE)->event.bytes, "hello"));

    OK(qm_session_set_ready(guest->session, true));
    UNTIL(lobby(host)->members[1]->is_ready);
    OK(qm_session_start(host->session));
    await(host, QM_EVENT_KIND_STARTED);
    OK(qm_session_submit_for(host->session, 2, text("h"), NULL));
    UNTIL(guest->state.hp[2] == 1);
    order(guest, CHEAT);
    CHECK(await(guest, QM_EVENT_KIND_ENDED)->event.reason == QM_DROP_REASON_EJECTED);
}

static void pauses_saves_and_a_spectator_under_lag(void) {
    QmConfig settings = config();
    settings.spectators = 1;
    settings.simulated_lag_ms = 40;
    start(2, settings);
    CHECK(stats(guest)->links[0]->round_trip_ms >= 39);
    OK(qm_session_pause(guest->session));
    CHECK(await(host, QM_EVENT_KIND_PACE)->pace.paused_by == stats(guest)->own_peer);
    OK(qm_session_resume(host->session));
    order(host, BAN_PAUSES);
    order(guest, HIT);
    UNTIL(guest->state.bans_pauses && guest->state.hp[1]);
    OK(qm_session_pause(guest->session));
    await(guest, QM_EVENT_KIND_DENIED);

    settings = config();
    settings.spectate = true;
    OK(qm_join(stats(host)->local_address, &settings, &fresh(2)->session));
    OK(qm_session_save(guest->session));
    static Seen saved;
    saved = *await(host, QM_EVENT_KIND_SAVED);
    UNTIL(third->state.hp[1] == 1 && stats(third)->phase == QM_PHASE_SPECTATING);
    finish(3);

    settings = config();
    settings.save = (QmBytes){saved.bytes, saved.event.bytes.size};
    OK(qm_write_save(settings.save, "match.save"));
    start(2, settings);
    UNTIL(stats(guest)->tick > saved.event.tick);
    CHECK(guest->state.hp[1] == 1 && guest->state.changes[QM_CHANGE_KIND_PAUSED] == 1);
}

static void check_result(uint64_t checksum) {
    Seen *signed_result = &host->seen[QM_EVENT_KIND_SIGNED];
    UNTIL(signed_result->count);
    QmResult *result = NULL;
    const QmProvenResult *proven = NULL;
    OK(qm_result_verify(signed_result->event.bytes, NULL, &result, &proven));
    CHECK(proven->end->result == QM_MATCH_RESULT_AGREED && proven->end->checksum == checksum);
    CHECK(equals(proven->outcome, "a draw") && proven->participant_count == 3);
    OK(qm_result_free(result));
    signed_result->bytes[40] ^= 1;
    CHECK(qm_result_verify(signed_result->event.bytes, NULL, &result, &proven) == QM_STATUS_BAD_FILE);
}

static void check_replay(uint64_t checksum) {
    await(host, QM_EVENT_KIND_RECORDED);
    Peer *viewer = fresh(3);
    QmReplay *replay = NULL;
    const QmReplayInfo *info = NULL;
    FAILS(qm_replay_open("none.replay", &replay, &info), QM_STATUS_BAD_FILE, "none.replay");
    OK(qm_replay_open("match.replay", &replay, &info));
    CHECK(info->is_complete && strcmp(info->game, "tests") == 0 && info->setup->lobby->seat_count == 3);
    OK(qm_replay_verify(replay, &viewer->game));
    uint32_t reached = 0;
    int64_t tick = 0;
    uint64_t found = 0;
    OK(qm_replay_seek(replay, &viewer->game, info->last_tick - 1, &reached));
    OK(qm_replay_step(replay, &viewer->game, &tick));
    OK(qm_checksum(&viewer->game, &found));
    CHECK(tick == reached + 1 && found == checksum);
    OK(qm_replay_step(replay, &viewer->game, &tick));
    CHECK(tick == QM_NONE);
    viewer->hidden = 1;
    CHECK(qm_replay_verify(replay, &viewer->game) == QM_STATUS_MISMATCH);
    CHECK(qm_replay_step(replay, &viewer->game, &tick) == QM_STATUS_MISMATCH && tick > 0);
    OK(qm_replay_free(replay));
}

static void a_desync_a_rejoin_a_result_and_a_replay(void) {
    QmConfig settings = config();
    settings.seats = 3;
    gather(3, settings);
    host->records_to = "match.replay";
    for (int i = 0; i < 3; i++) OK(qm_session_set_ready(peers[i].session, true));
    UNTIL(stats(guest)->tick > 5);
    FAILS(qm_session_record(guest->session, "match.replay"), QM_STATUS_BAD_FILE, "exists");
    order(guest, HIT);
    guest->state.hp[3] = 99;
    await(host, QM_EVENT_KIND_DIAGNOSED);
    CHECK(strcmp(host->first_path, "units[3].hp") == 0);
    CHECK(await(guest, QM_EVENT_KIND_REPAIRED)->event.peer == stats(guest)->own_peer && guest->state.hp[3] == 0);

    static Seen ticket;
    ticket = *await(third, QM_EVENT_KIND_TICKET);
    const QmBytes bytes = {ticket.bytes, ticket.event.bytes.size};
    OK(qm_write_ticket(bytes, "match.ticket"));
    OK(qm_rejoin(bytes, &settings, &fresh(2)->session));
    await(third, QM_EVENT_KIND_REJOINED);
    UNTIL(host->state.changes[QM_CHANGE_KIND_REJOINED] == 1);

    const uint64_t checksum = finish(3);
    check_result(checksum);
    check_replay(checksum);
}

void test_matches(void) {
    a_lobby_with_a_password_a_review_and_an_ai();
    pauses_saves_and_a_spectator_under_lag();
    a_desync_a_rejoin_a_result_and_a_replay();
}

void test_rooms(const char *server) {
    close_all();
    QmConfig settings = config();
    settings.room_server = server;
    QmConfig listed = settings;
    listed.is_public = true;
    listed.room_details = text("forest");
    OK(qm_host("127.0.0.1:0", &listed, &fresh(0)->session));
    await(host, QM_EVENT_KIND_ROOM_OPENED);

    QmBrowser *browser = NULL;
    const QmRooms *rooms = NULL;
    OK(qm_browser_open(&settings, &browser));
    UNTIL(qm_browser_rooms(browser, &rooms) == QM_STATUS_OK && rooms && rooms->room_count == 1);
    CHECK(equals(rooms->rooms[0]->details, "forest") && strcmp(rooms->rooms[0]->code, stats(host)->room_code) == 0);
    OK(qm_browser_free(browser));

    QmQuickMatch *search = NULL;
    OK(qm_quick_match_open("127.0.0.1:0", &settings, &search));
    fresh(1);
    UNTIL(qm_quick_match_poll(search, &guest->session) == QM_STATUS_OK && guest->session);
    OK(qm_quick_match_free(search));
    UNTIL(lobby(host)->member_count == 2);
}
