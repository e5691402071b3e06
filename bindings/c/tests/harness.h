/* A small game, and peers that play it in one process. */
#ifndef HARNESS_H
#define HARNESS_H

#include <quickmarch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == QM_STATUS_OK)
/* The call fails with this status, and a message that has these words. */
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(qm_error(), (words)))
/* Runs frames on all open peers until the condition holds. */
#define UNTIL(condition) for (int frame_ = 0; !(condition); frame_++) run_frame(frame_, #condition)

enum { UNITS = 4, KINDS = 64, PEERS = 4 };

/* A command is one of these letters. */
enum { HIT = 'h', FINISH = 'f', BAN_PAUSES = 'b', CHEAT = 'c', BREAK = 'x', CALL_BACK = 'r' };

typedef struct State {
    int32_t hp[UNITS];
    int32_t bans_pauses;
    int32_t changes[8];
} State;

/* What was last seen of one kind of event. */
typedef struct Seen {
    int count;
    QmEvent event;
    char text[512];
    unsigned char bytes[4096];
    QmEnd end;
    QmPace pace;
} Seen;

typedef struct Peer {
    State state;
    /* It is not in the snapshot, and each hit adds it. */
    int32_t hidden;
    QmSession *session;
    QmGame game;
    const char *records_to;
    char first_path[64];
    QmStatus called_back;
    Seen seen[KINDS];
} Peer;

extern Peer peers[PEERS];

void check(bool holds, const char *what, const char *file, int line);
QmBytes text(const char *string);
bool equals(QmBytes bytes, const char *string);
QmConfig config(void);
QmGame game_of(Peer *peer);
Peer *fresh(int index);
void run_frame(int frame, const char *awaited);
void close_all(void);
void order(Peer *peer, char command);
const QmStats *stats(const Peer *peer);
const QmLobby *lobby(const Peer *peer);
/* Peer 0 hosts and the next ones join. `start` also plays until all have started. */
void gather(int count, QmConfig host);
void start(int count, QmConfig host);

void test_misuse(void);
void test_matches(void);
void test_rooms(const char *server);
void test_determinism(void);

#endif
