/*
 * quickmarch: deterministic lockstep networking for real-time strategy games.
 * This file is generated from the library's source. docs/c.md is the manual.
 *
 * Errors     A function that can fail returns a QmStatus, and qm_error() has the message. A null, stale or
 *            mistyped handle is an error. On failure, a result that is a pointer is set to null.
 * Ownership  The library copies all that you pass, and keeps no pointer of yours. Free each handle once;
 *            freeing null does nothing. A const struct that you are given belongs to the library, with all
 *            that it points to. Its function says for how long, and it never outlasts its handle. One given
 *            to a callback lasts for that call.
 * Threads    A handle may move between threads, and is used by one at a time; a second gets
 *            QM_STATUS_BUSY, and so does a callback that uses its caller's handle. Only qm_session_submit
 *            and qm_session_submit_for may be called from anywhere. Callbacks run on the calling thread,
 *            and must not longjmp; one that throws aborts the process. A session has a thread of its own,
 *            which keeps its links alive and never calls the game, so do not unload the library.
 * Growth     A struct that you fill in begins with its size, and zero is every field's default. A struct
 *            that you are given may get more fields at its end, so lists of them are arrays of pointers.
 *            A program that was built with this header works with every later library.
 * Text       Strings are UTF-8, and end in NUL. That goes for paths too, also on Windows.
 */

#ifndef QUICKMARCH_H
#define QUICKMARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * Stands for no peer and for no seat.
 */
#define QM_NONE (-1)

/**
 * What became of a call. After any but `QM_STATUS_OK`, `qm_error` says more.
 */
typedef enum QmStatus {
    QM_STATUS_OK = 0,
    /**
     * An argument is null, out of range, not UTF-8, or a handle that has been freed.
     */
    QM_STATUS_BAD_ARGUMENT,
    /**
     * The handle is in use by another thread, or by the call that this callback comes from.
     */
    QM_STATUS_BUSY,
    /**
     * The config cannot work, or the address or a server cannot be used.
     */
    QM_STATUS_CANNOT_OPEN,
    /**
     * The call came at the wrong time or from the wrong peer, or is past a limit. The session goes on.
     */
    QM_STATUS_REFUSED,
    /**
     * The session is over.
     */
    QM_STATUS_ENDED,
    /**
     * A callback has failed.
     */
    QM_STATUS_GAME_FAILED,
    /**
     * A file cannot be read or written, or is damaged.
     */
    QM_STATUS_BAD_FILE,
    /**
     * The game's state is not the one that a replay or another copy has.
     */
    QM_STATUS_MISMATCH,
    /**
     * A bug in the library. The handle can only be freed.
     */
    QM_STATUS_INTERNAL,
} QmStatus;

/**
 * Why a tick is run. It differs between peers, so only sound and effects may depend on it.
 */
typedef enum QmTickMode {
    QM_TICK_MODE_LIVE,
    /**
     * Ticks run as fast as they can, and some for the second time.
     */
    QM_TICK_MODE_CATCHING_UP,
    QM_TICK_MODE_REPLAYED,
} QmTickMode;

typedef enum QmChangeKind {
    /**
     * `seat` has lost its holder, for `reason`.
     */
    QM_CHANGE_KIND_DROPPED,
    /**
     * `peer` holds `seat` from now on.
     */
    QM_CHANGE_KIND_HANDED_OVER,
    /**
     * `peer` is back in `seat`.
     */
    QM_CHANGE_KIND_REJOINED,
    /**
     * `peer` has dropped in, and holds `seat`.
     */
    QM_CHANGE_KIND_JOINED,
    /**
     * `peer` has paused the match.
     */
    QM_CHANGE_KIND_PAUSED,
    /**
     * `peer` has ended the pause.
     */
    QM_CHANGE_KIND_RESUMED,
    /**
     * `peer` has chosen `speed_percent`.
     */
    QM_CHANGE_KIND_SPEED,
} QmChangeKind;

/**
 * Why a peer is no longer a member.
 */
typedef enum QmDropReason {
    QM_DROP_REASON_NONE,
    QM_DROP_REASON_LEFT,
    QM_DROP_REASON_SILENT,
    /**
     * Its network was fine, and its game ran no tick for too long.
     */
    QM_DROP_REASON_UNRESPONSIVE,
    /**
     * It has come back as a new process.
     */
    QM_DROP_REASON_RESTARTED,
    QM_DROP_REASON_KICKED,
    QM_DROP_REASON_LOAD_TIMEOUT,
    QM_DROP_REASON_PROTOCOL_VIOLATION,
    QM_DROP_REASON_EJECTED,
    QM_DROP_REASON_DESYNCED,
} QmDropReason;

typedef enum QmMemberKind {
    QM_MEMBER_KIND_PLAYER,
    QM_MEMBER_KIND_SPECTATOR,
    QM_MEMBER_KIND_REFEREE,
} QmMemberKind;

typedef enum QmOccupant {
    QM_OCCUPANT_OPEN,
    QM_OCCUPANT_CLOSED,
    QM_OCCUPANT_PLAYER,
    QM_OCCUPANT_AI,
} QmOccupant;

typedef enum QmMatchResult {
    /**
     * A quorum has confirmed it, and nobody can have been told of another agreed end.
     */
    QM_MATCH_RESULT_AGREED,
    /**
     * Too few have confirmed it. Another side may have played on too.
     */
    QM_MATCH_RESULT_UNCONFIRMED,
    /**
     * The states parted, and nothing could say which was right.
     */
    QM_MATCH_RESULT_VOID,
} QmMatchResult;

/**
 * A later library may have more kinds, so ignore those that you do not know.
 */
typedef enum QmEventKind {
    /**
     * Read the lobby again.
     */
    QM_EVENT_KIND_LOBBY_CHANGED,
    /**
     * `peer` is no longer a member, for `reason`.
     */
    QM_EVENT_KIND_DEPARTED,
    /**
     * `peer` is the host now.
     */
    QM_EVENT_KIND_HOST_CHANGED,
    /**
     * Somebody called `text` wants in, with the credentials in `bytes`, its `identity` or null, and whether it
     * `spectates`. Accept or decline the request `id`.
     */
    QM_EVENT_KIND_JOIN_REQUEST,
    /**
     * The host did not make a change that this peer asked for. `text` says why.
     */
    QM_EVENT_KIND_VETOED,
    /**
     * The room is open, and others can join by its code.
     */
    QM_EVENT_KIND_ROOM_OPENED,
    /**
     * `text` has other news of a room, STUN or TURN server.
     */
    QM_EVENT_KIND_NETWORK,
    /**
     * Build the first state from `setup`, and call `qm_session_loaded`.
     */
    QM_EVENT_KIND_LOADING,
    /**
     * The match has begun.
     */
    QM_EVENT_KIND_STARTED,
    /**
     * `bytes` are what `qm_rejoin` needs after a crash. Store them in place of the last, with `qm_write_ticket`.
     */
    QM_EVENT_KIND_TICKET,
    /**
     * The match was paused or resumed, or its speed has changed. See `pace`.
     */
    QM_EVENT_KIND_PACE,
    /**
     * The game did not permit a request of this peer's.
     */
    QM_EVENT_KIND_DENIED,
    /**
     * `peer` has sent us `bytes`.
     */
    QM_EVENT_KIND_MESSAGE,
    /**
     * `received` of the `total` bytes of a save or a snapshot have arrived.
     */
    QM_EVENT_KIND_DOWNLOAD,
    /**
     * The game has halted for those in `awaited`.
     */
    QM_EVENT_KIND_WAITING,
    QM_EVENT_KIND_WAIT_OVER,
    /**
     * The match no longer waits for `peer`, who plays on with more delay. `text` says why.
     */
    QM_EVENT_KIND_TRAILING,
    /**
     * `peer` no longer trails.
     */
    QM_EVENT_KIND_IN_STEP,
    /**
     * This peer trails, and runs the ticks from `tick` on again, as the others ran them.
     */
    QM_EVENT_KIND_TAKEN_BACK,
    /**
     * Our state after `tick` differs from that of `peer`. For a player, a diagnosis follows.
     */
    QM_EVENT_KIND_DESYNC,
    /**
     * `diagnosis` says who has desynced and where, and `text` says that in one line.
     */
    QM_EVENT_KIND_DIAGNOSED,
    /**
     * `peer` has the right state again, as of `tick`.
     */
    QM_EVENT_KIND_REPAIRED,
    /**
     * `bytes` are a save of `tick`. Store them with `qm_write_save`.
     */
    QM_EVENT_KIND_SAVED,
    /**
     * `text` says why this peer has no save.
     */
    QM_EVENT_KIND_SAVE_FAILED,
    /**
     * The whole replay has been written.
     */
    QM_EVENT_KIND_RECORDED,
    /**
     * `text` says why the recording has stopped. What was written can be played.
     */
    QM_EVENT_KIND_RECORDING_FAILED,
    /**
     * On `tick`, a Rust peer in `seat` gave a command that is not bytes. Every peer has skipped it.
     */
    QM_EVENT_KIND_BAD_COMMAND,
    /**
     * The match has come to its `end`, and the session is back in its lobby. Our commands from `id` on did not run.
     */
    QM_EVENT_KIND_FINISHED,
    /**
     * `bytes` are the result with the players' signatures, for `qm_result_verify`. It comes within three
     * seconds of the end.
     */
    QM_EVENT_KIND_SIGNED,
    /**
     * The others have come to this `end` without us.
     */
    QM_EVENT_KIND_FINISHED_ELSEWHERE,
    /**
     * Too few players answer, and this one waits. It can save, or call `qm_session_play_on`.
     */
    QM_EVENT_KIND_ISOLATED,
    /**
     * This side plays on without a quorum, so its result will be unconfirmed.
     */
    QM_EVENT_KIND_PLAYING_ON,
    QM_EVENT_KIND_QUORUM_RESTORED,
    /**
     * This peer is out of the match, and on its way back.
     */
    QM_EVENT_KIND_REJOINING,
    /**
     * The state has been replaced by that of `tick`.
     */
    QM_EVENT_KIND_RESTORED,
    /**
     * This player has its seats again after `tick`. Its commands from `id` on did not run.
     */
    QM_EVENT_KIND_REJOINED,
    /**
     * The match is over, and this peer did not get to its end. The session is back in its lobby.
     */
    QM_EVENT_KIND_MISSED,
    /**
     * The match was called off while it loaded, as its host `peer` has gone for `reason`.
     */
    QM_EVENT_KIND_ABORTED,
    /**
     * The session is over. `ending` and `text` say why.
     */
    QM_EVENT_KIND_ENDED,
} QmEventKind;

/**
 * Why a session is over.
 */
typedef enum QmEnding {
    QM_ENDING_NONE,
    /**
     * The game has left.
     */
    QM_ENDING_LEFT,
    /**
     * The others went on without this peer, for the event's `reason`.
     */
    QM_ENDING_REMOVED,
    /**
     * The host has gone, for the event's `reason`, and nobody could take its place.
     */
    QM_ENDING_HOST_LOST,
    /**
     * This peer lost the match, and did not find its way back.
     */
    QM_ENDING_LOST_CONTACT,
    /**
     * The password is missing or wrong.
     */
    QM_ENDING_WRONG_PASSWORD,
    /**
     * There is no seat left.
     */
    QM_ENDING_FULL,
    /**
     * The match of this ticket is over.
     */
    QM_ENDING_MATCH_OVER,
    /**
     * This peer did not get in for another reason.
     */
    QM_ENDING_NOT_JOINED,
    /**
     * The game, or its snapshot, has failed.
     */
    QM_ENDING_GAME_FAILED,
} QmEnding;

typedef enum QmWaitReason {
    /**
     * Nothing arrives from it.
     */
    QM_WAIT_REASON_SILENT,
    /**
     * Its datagrams arrive, but late.
     */
    QM_WAIT_REASON_LAG,
    /**
     * Its lag is more than the longest turns can cover.
     */
    QM_WAIT_REASON_LAG_PAST_CEILING,
    /**
     * Its game is not running ticks.
     */
    QM_WAIT_REASON_BUSY,
    /**
     * Its machine takes too long over each tick.
     */
    QM_WAIT_REASON_SLOW,
    /**
     * It is waiting for somebody else.
     */
    QM_WAIT_REASON_WAITING,
} QmWaitReason;

typedef enum QmPhase {
    QM_PHASE_JOINING,
    QM_PHASE_LOBBY,
    QM_PHASE_LOADING,
    QM_PHASE_PLAYING,
    QM_PHASE_SPECTATING,
    /**
     * This player is on its way back into the match, and cannot give commands yet.
     */
    QM_PHASE_REJOINING,
    /**
     * No ticks run, as too few players answer.
     */
    QM_PHASE_ISOLATED,
    /**
     * The last tick has run, and the peers are comparing their checksums.
     */
    QM_PHASE_FINISHING,
    QM_PHASE_ENDED,
} QmPhase;

/**
 * What becomes of a peer that has desynced.
 */
typedef enum QmRecovery {
    /**
     * It gets the right state, and plays on.
     */
    QM_RECOVERY_REPAIR,
    QM_RECOVERY_DROP,
    /**
     * The match ends void.
     */
    QM_RECOVERY_STOP,
} QmRecovery;

/**
 * Keeps a list of the public rooms up to date.
 */
typedef struct QmBrowser QmBrowser;

/**
 * Takes the commands for one tick of a sync test. It is valid only within its callback.
 */
typedef struct QmCommands QmCommands;

/**
 * A search that joins a public room with as many seats, or else hosts one.
 */
typedef struct QmQuickMatch QmQuickMatch;

/**
 * A recorded match, played into a game that the caller owns.
 */
typedef struct QmReplay QmReplay;

/**
 * Owns a `QmProvenResult`.
 */
typedef struct QmResult QmResult;

/**
 * One peer's part in a lobby and its matches.
 */
typedef struct QmSession QmSession;

/**
 * Takes the bytes of a snapshot or of a description. It is valid only within its callback.
 */
typedef struct QmWriter QmWriter;

/**
 * Bytes that their holder does not own. `data` may be null if `size` is 0, and has no alignment.
 */
typedef struct QmBytes {
    const void *data;
    size_t size;
} QmBytes;

typedef struct QmCommand {
    /**
     * The library has checked that the sender holds this seat.
     */
    int32_t seat;
    /**
     * Whatever the sender has submitted, so check it.
     */
    struct QmBytes bytes;
} QmCommand;

/**
 * A change in who holds a seat, or in the match's clock.
 */
typedef struct QmChange {
    enum QmChangeKind kind;
    int32_t seat;
    int32_t peer;
    enum QmDropReason reason;
    uint32_t speed_percent;
} QmChange;

/**
 * All that happens on one tick. It is the same on every peer, but for `mode`.
 */
typedef struct QmTick {
    /**
     * The first is 1.
     */
    uint32_t number;
    enum QmTickMode mode;
    /**
     * In their agreed order.
     */
    const struct QmCommand *const *commands;
    size_t command_count;
    /**
     * They come before the commands.
     */
    const struct QmChange *const *changes;
    size_t change_count;
} QmTick;

/**
 * A request to change the match's clock.
 */
typedef struct QmPetition {
    /**
     * `QM_CHANGE_KIND_PAUSED`, `_RESUMED` or `_SPEED`.
     */
    enum QmChangeKind kind;
    int32_t peer;
    uint32_t speed_percent;
    int32_t paused_by;
    uint32_t paused_for_ms;
} QmPetition;

/**
 * The game's rules and state. The library calls these only from within a function that was given
 * this struct, and keeps nothing of it. Each but `permits` returns false if it fails; see `qm_fail`.
 */
typedef struct QmGame {
    /**
     * `sizeof(QmGame)`.
     */
    size_t size;
    /**
     * Is passed to each callback.
     */
    void *user;
    /**
     * Runs one tick. The result must depend on nothing but the state and the tick.
     */
    bool (*step)(void *user, const struct QmTick *tick);
    /**
     * Writes all of the state with `qm_write`. Checksums are made of these bytes, so they must be the
     * same on every machine: no pointers, and no padding.
     */
    bool (*snapshot)(void *user, struct QmWriter *writer);
    /**
     * Replaces the state with a snapshot. That comes from another peer or a file, so check it. A save or
     * a replay may be from an older `game_version`. Not every call has an event, so rebuild pointers and caches here.
     */
    bool (*restore)(void *user, struct QmBytes snapshot, const char *game_version);
    /**
     * Optional. Writes the state as JSON, so that a desync is named by field, as in `units[12].hp`.
     * Without it, a desync is named by its offset in the snapshot. It is tried once at loading, and no ordinary tick calls it.
     */
    bool (*describe)(void *user, struct QmWriter *writer);
    /**
     * Optional. Whether a peer may pause, resume or change the speed; without it, anybody may. The
     * answer must depend on nothing but the state and the petition.
     */
    bool (*permits)(void *user, const struct QmPetition *petition);
} QmGame;

/**
 * The settings of a session. Start from all zeros: only `size`, `game` and `version` have to be set, and
 * a field that is zero or null has its default. Those marked *host* are taken from the host.
 */
typedef struct QmConfig {
    /**
     * `sizeof(QmConfig)`.
     */
    size_t size;
    /**
     * Peers play together only if they give the same game, version and content hash.
     */
    const char *game;
    const char *version;
    /**
     * Bytes that identify the game's maps and data, such as a hash of them.
     */
    struct QmBytes content_hash;
    const char *player_name;
    /**
     * The file of the player's lasting key, which is made if it is not there.
     */
    const char *identity_file;
    /**
     * What a host asks for, or a joiner gives. It is never sent.
     */
    const char *password;
    /**
     * What a joiner shows to a host that reviews joins.
     */
    struct QmBytes credentials;
    /**
     * Joins only the host that has this key, as `QmRoom` and `QmStats` give it.
     */
    const char *host_key;
    /**
     * Such as `"wss://rooms.example.org"`. A host then gets a room code. No server is contacted unless it
     * is named here.
     */
    const char *room_server;
    /**
     * *Host.* The code to use, in place of a random one.
     */
    const char *room_code;
    /**
     * *Host.* Up to 127 bytes, such as the map, that the list shows of a public room.
     */
    struct QmBytes room_details;
    /**
     * Such as `"stun.example.org:3478"`.
     */
    const char *stun_server;
    /**
     * Such as `"turns:example.org:443"`. It needs a user and a password.
     */
    const char *turn_server;
    const char *turn_user;
    const char *turn_password;
    /**
     * *Host.* The first settings of the match, in up to 4,093 bytes.
     */
    struct QmBytes match_settings;
    /**
     * *Host.* A save, from which the first match goes on.
     */
    struct QmBytes save;
    /**
     * *Host.* From 1 to 32, or with a referee to 128. The default is 2.
     */
    uint32_t seats;
    /**
     * *Host.* How many may watch, up to 31. The default is none.
     */
    uint32_t spectators;
    /**
     * *Host.* How long each tick is held back from spectators.
     */
    uint32_t spectator_delay_ms;
    /**
     * *Host.* Ticks in a second, from 1 to 120. The default is 60.
     */
    uint32_t tick_rate;
    /**
     * *Host.* Keeps turns at this length. By default they follow the network.
     */
    uint32_t fixed_turn_ms;
    /**
     * *Host.* The longest delay that all take on for a minority. The default is 250.
     */
    uint32_t shared_delay_ms;
    /**
     * *Host.* How long the match halts for one player in all, before that one trails. The default is 2,000.
     */
    uint32_t patience_ms;
    /**
     * *Host.* The least speed to which a slow machine can bring the match. The default is 25.
     */
    uint32_t slowest_speed_percent;
    /**
     * *Host.* Checksums the state after every so many ticks. The default is 1.
     */
    uint32_t checksum_every;
    /**
     * *Host.* A `QmRecovery`.
     */
    uint32_t on_desync;
    /**
     * *Host.* How long players have to load. The default is two minutes.
     */
    uint32_t loading_time_ms;
    /**
     * How long a joiner waits for the host's first answer. The default is 10,000.
     */
    uint32_t connect_timeout_ms;
    /**
     * How long a peer may be silent before it counts as gone. The default is 10,000.
     */
    uint32_t silence_timeout_ms;
    /**
     * How long this peer looks for a match that it has lost. The default is three minutes.
     */
    uint32_t rejoin_timeout_ms;
    /**
     * For trying a game alone: each datagram that arrives is held back for so long.
     */
    uint32_t simulated_lag_ms;
    /**
     * It is held back by up to so much more.
     */
    uint32_t simulated_jitter_ms;
    uint32_t simulated_loss_percent;
    /**
     * Joins to watch, before or during a match.
     */
    bool spectate;
    /**
     * *Host.* Lists the room on its room server.
     */
    bool is_public;
    /**
     * *Host.* Waits for `qm_session_start`. By default a match starts when no seat is open and all are ready.
     */
    bool manual_start;
    /**
     * *Host.* Holds each joiner until the game has answered `QM_EVENT_KIND_JOIN_REQUEST`.
     */
    bool review_joins;
    /**
     * *Host.* Lets a new player take an open or an AI's seat in a running match.
     */
    bool drop_in;
    /**
     * *Host.* Runs the game and relays, and takes no seat.
     */
    bool referee;
    /**
     * *Host.* Links the players to the referee alone.
     */
    bool star;
    /**
     * *Host.* The host's state counts as right in a tie. By default the ticks are run again.
     */
    bool trust_host;
    /**
     * Leave it zero. It keeps the struct free of padding at its end, where a later field may come.
     */
    uint32_t reserved;
} QmConfig;

/**
 * To join it, give `qm_join` its `code`, and a config with its `host_key`.
 */
typedef struct QmRoom {
    const char *code;
    const char *host_key;
    const char *host_name;
    struct QmBytes details;
    uint32_t players;
    uint32_t seats;
    bool has_password;
} QmRoom;

/**
 * The open rooms, oldest first.
 */
typedef struct QmRooms {
    const struct QmRoom *const *rooms;
    size_t room_count;
} QmRooms;

typedef struct QmMember {
    int32_t peer;
    /**
     * Or `QM_NONE`.
     */
    int32_t seat;
    const char *name;
    /**
     * Its lasting key, proven, or null if it has none.
     */
    const char *identity;
    enum QmMemberKind kind;
    bool is_ready;
} QmMember;

typedef struct QmSeat {
    enum QmOccupant occupant;
    /**
     * The player, or the peer that runs the AI, or `QM_NONE`.
     */
    int32_t peer;
    /**
     * The game's own, such as a faction.
     */
    struct QmBytes settings;
} QmSeat;

/**
 * Who is here, and what is to be played. A peer is a machine, and a seat is a side in the game.
 */
typedef struct QmLobby {
    int32_t host;
    /**
     * The tick of the save that the match goes on from, or 0.
     */
    uint32_t saved_tick;
    struct QmBytes settings;
    const struct QmMember *const *members;
    size_t member_count;
    /**
     * A seat's id is its index.
     */
    const struct QmSeat *const *seats;
    size_t seat_count;
} QmLobby;

/**
 * A fixed-point number with 32 bits on each side of the point. Add, subtract and compare it as an integer.
 */
typedef int64_t QmFixed;

/**
 * A direction, in 2^32 steps to a turn. It wraps.
 */
typedef uint32_t QmAngle;

typedef struct QmVec2 {
    QmFixed x;
    QmFixed y;
} QmVec2;

/**
 * A random generator, to be kept in the game's state. Set `state` to the match's seed. With a null generator,
 * a function gives 0 and sets `qm_error`.
 */
typedef struct QmRng {
    uint64_t state;
} QmRng;

/**
 * The ids of some peers or seats.
 */
typedef struct QmIds {
    const uint8_t *ids;
    size_t count;
} QmIds;

/**
 * What the first state of a match is built from. All but `own_peer` and `own_seat` is the same on every peer.
 */
typedef struct QmSetup {
    uint64_t seed;
    uint32_t tick_rate;
    int32_t own_peer;
    /**
     * Or `QM_NONE`, for a spectator or a referee.
     */
    int32_t own_seat;
    /**
     * The seats that have a player or an AI.
     */
    struct QmIds played_seats;
    const struct QmLobby *lobby;
} QmSetup;

typedef struct QmReplayInfo {
    const char *game;
    const char *game_version;
    /**
     * Build the game from this, as for a match.
     */
    const struct QmSetup *setup;
    uint32_t first_tick;
    uint32_t last_tick;
    /**
     * It is false if a crash has cut the recording short. What there is can be played.
     */
    bool is_complete;
} QmReplayInfo;

/**
 * How a match has ended.
 */
typedef struct QmEnd {
    enum QmMatchResult result;
    /**
     * The last tick.
     */
    uint32_t tick;
    uint64_t checksum;
    /**
     * The peers that ended on this tick and checksum.
     */
    struct QmIds confirmed_by;
} QmEnd;

typedef struct QmParticipant {
    int32_t peer;
    int32_t seat;
    const char *name;
    /**
     * Or null, if it played with none.
     */
    const char *identity;
    bool has_signed;
    bool has_conceded;
} QmParticipant;

/**
 * What the signatures of a result prove.
 */
typedef struct QmProvenResult {
    /**
     * Its `confirmed_by` are those who have signed.
     */
    const struct QmEnd *end;
    const char *game;
    const char *game_version;
    /**
     * It names the match, so that a ladder can count each once.
     */
    struct QmBytes match_hash;
    struct QmBytes settings;
    /**
     * What `qm_tick_finish` was given.
     */
    struct QmBytes outcome;
    const struct QmParticipant *const *participants;
    size_t participant_count;
    /**
     * Whether the referee that you trust has signed it.
     */
    bool is_refereed;
} QmProvenResult;

/**
 * How the match's clock runs.
 */
typedef struct QmPace {
    /**
     * Or `QM_NONE`, if it is not paused.
     */
    int32_t paused_by;
    uint32_t chosen_percent;
    /**
     * It is less than was chosen if the machine of `slowed_by` cannot keep up.
     */
    uint32_t speed_percent;
    int32_t slowed_by;
} QmPace;

typedef struct QmDifference {
    /**
     * Such as `units[12].hp`.
     */
    const char *path;
    const char *majority_value;
    const char *minority_value;
} QmDifference;

/**
 * Who has desynced, when, and in which fields.
 */
typedef struct QmDiagnosis {
    /**
     * The first checked tick that differs.
     */
    uint32_t tick;
    /**
     * The peers that are wrong.
     */
    struct QmIds minority;
    /**
     * The peers that are right. If nothing could say who is, the host's side.
     */
    struct QmIds majority;
    /**
     * The first fields that differ.
     */
    const struct QmDifference *const *differences;
    size_t difference_count;
    /**
     * On the minority, a file with both states, which `quickmarch desync` reads. Elsewhere it is empty.
     */
    struct QmBytes report;
} QmDiagnosis;

/**
 * A player for whom the match is waiting.
 */
typedef struct QmAwaited {
    int32_t peer;
    enum QmWaitReason reason;
    /**
     * How long until the match goes on without it, or `QM_NONE`.
     */
    int32_t goes_on_in_ms;
} QmAwaited;

/**
 * Something that the game may want to act on or show. Its kind names the fields that are set. The others
 * are `QM_NONE`, zero or null, and `text` is then empty.
 */
typedef struct QmEvent {
    enum QmEventKind kind;
    int32_t peer;
    int32_t seat;
    uint32_t tick;
    enum QmDropReason reason;
    enum QmEnding ending;
    /**
     * The id of a request, or of a command.
     */
    uint64_t id;
    uint64_t received;
    uint64_t total;
    /**
     * English words for a player or a log.
     */
    const char *text;
    const char *identity;
    struct QmBytes bytes;
    const struct QmSetup *setup;
    const struct QmPace *pace;
    const struct QmDiagnosis *diagnosis;
    const struct QmEnd *end;
    const struct QmAwaited *const *awaited;
    size_t awaited_count;
    bool spectates;
} QmEvent;

typedef struct QmLink {
    int32_t peer;
    uint32_t round_trip_ms;
    uint32_t jitter_ms;
    /**
     * From 0 to 1.
     */
    float loss;
    /**
     * Whether another peer or a TURN server passes the packets on.
     */
    bool is_relayed;
} QmLink;

/**
 * Figures for a lobby screen or an overlay.
 */
typedef struct QmStats {
    enum QmPhase phase;
    /**
     * Or `QM_NONE`, while joining and after the end.
     */
    int32_t own_peer;
    /**
     * The last tick that ran.
     */
    uint32_t tick;
    /**
     * A command waits twice this.
     */
    uint32_t turn_length_ms;
    /**
     * That of the last state that was checked.
     */
    uint64_t checksum;
    /**
     * Where the session listens, or null if it is offline.
     */
    const char *local_address;
    /**
     * What others join with, or null if there is no room server.
     */
    const char *room_code;
    /**
     * For a joiner's `host_key`.
     */
    const char *public_key;
    const struct QmPace *pace;
    /**
     * The players for whom the match does not wait.
     */
    struct QmIds trailing;
    const struct QmLink *const *links;
    size_t link_count;
} QmStats;

/**
 * A test that a game is deterministic, with no network. Four copies get the same commands: one of them is
 * restored from its snapshot as it goes, and one runs a second later. They must stay the same.
 */
typedef struct QmSyncTest {
    /**
     * `sizeof(QmSyncTest)`.
     */
    size_t size;
    /**
     * Its callbacks are given a copy in place of its `user`, which goes to those below.
     */
    const struct QmGame *game;
    /**
     * Builds a copy as it is before the first tick, or returns null if that fails.
     */
    void *(*create)(void *user);
    void (*destroy)(void *user, void *copy);
    /**
     * Gives the commands of `tick` with `qm_commands_add`. They need not be deterministic. It must not change `copy`.
     */
    bool (*commands)(void *user, void *copy, uint32_t tick, struct QmCommands *commands);
    /**
     * What `restore` is told. The default is empty.
     */
    const char *game_version;
    /**
     * How many ticks to run, unless the game finishes. The default is 600.
     */
    uint32_t ticks;
    /**
     * How many ticks pass between restores. The default is 1.
     */
    uint32_t restore_every;
} QmSyncTest;

/**
 * The `QmFixed` that is 1.
 */
#define QM_FIXED_ONE 4294967296

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Says why a callback fails, and returns false: `return qm_fail("no such map");`.
 */
bool qm_fail(const char *why);

/**
 * Appends bytes.
 */
enum QmStatus qm_write(struct QmWriter *writer, struct QmBytes bytes);

/**
 * Makes this the last tick. `outcome`, of 0 to 4,093 bytes, says how the match came out, and the players sign it.
 */
enum QmStatus qm_tick_finish(const struct QmTick *tick, struct QmBytes outcome);

/**
 * Takes a seat from its holder as of the next tick, as for cheating.
 */
enum QmStatus qm_tick_eject(const struct QmTick *tick, int32_t seat);

/**
 * Adds a command to the next tick of a sync test.
 */
enum QmStatus qm_commands_add(struct QmCommands *commands, int32_t seat, struct QmBytes command);

/**
 * Writes a ticket, so that a crash leaves the old one or this one. It holds a private key, and on Unix only
 * its owner can read the file.
 */
enum QmStatus qm_write_ticket(struct QmBytes ticket, const char *path);

/**
 * Writes a save, so that a crash or a full disk leaves whatever was there before.
 */
enum QmStatus qm_write_save(struct QmBytes save, const char *path);

/**
 * The checksum that a session would compare for the game's present state.
 */
enum QmStatus qm_checksum(const struct QmGame *game, uint64_t *checksum);

/**
 * Asks the config's room server for the rooms of its game and version.
 */
enum QmStatus qm_browser_open(const struct QmConfig *config, struct QmBrowser **browser);

/**
 * Gives the server's latest answer, or null until there is one. It is valid until the next call of this function.
 * Call it once a frame: it asks again every two seconds, also after a failure.
 */
enum QmStatus qm_browser_rooms(struct QmBrowser *browser, const struct QmRooms **rooms);

enum QmStatus qm_browser_free(struct QmBrowser *browser);

/**
 * Starts to search on the config's room server. If this peer comes to host, it listens at `listen`.
 */
enum QmStatus qm_quick_match_open(const char *listen, const struct QmConfig *config, struct QmQuickMatch **search);

/**
 * Goes on with the search; call it once a frame. `session` is null until this peer is in a lobby with another.
 * The caller owns that session, and frees the search apart from it.
 */
enum QmStatus qm_quick_match_poll(struct QmQuickMatch *search, struct QmSession **session);

enum QmStatus qm_quick_match_free(struct QmQuickMatch *search);

/**
 * Gives the lobby, or null while joining and after the end. It is valid until the next call of this function.
 */
enum QmStatus qm_session_lobby(struct QmSession *session, const struct QmLobby **lobby);

/**
 * Agrees to the present settings, or takes that back. A change of settings or seats takes it back too, and
 * so does a match. A joiner may call this before it is in.
 */
enum QmStatus qm_session_set_ready(struct QmSession *session, bool is_ready);

/**
 * Renames this peer.
 */
enum QmStatus qm_session_set_name(struct QmSession *session, const char *name);

/**
 * *Host.* Replaces the settings of the match.
 */
enum QmStatus qm_session_set_match_settings(struct QmSession *session, struct QmBytes settings);

/**
 * Replaces the settings of a seat. A guest may do that for its own, and else gets `QM_EVENT_KIND_VETOED`.
 */
enum QmStatus qm_session_set_seat_settings(struct QmSession *session, int32_t seat, struct QmBytes settings);

/**
 * Gives a seat to a `QmOccupant`. `peer` is the player, or the peer that is to run the AI, such as this one. A guest may move
 * itself to an open seat.
 */
enum QmStatus qm_session_set_seat(struct QmSession *session,
                                  int32_t seat,
                                  uint32_t occupant,
                                  int32_t peer);

/**
 * *Host.* Swaps two seats.
 */
enum QmStatus qm_session_swap_seats(struct QmSession *session, int32_t seat, int32_t other);

/**
 * *Host.* Says yes to a `QM_EVENT_KIND_JOIN_REQUEST`.
 */
enum QmStatus qm_session_accept(struct QmSession *session, uint64_t request);

/**
 * *Host.* Says no to it. The joiner is shown the reason.
 */
enum QmStatus qm_session_decline(struct QmSession *session, uint64_t request, const char *reason);

/**
 * *Host.* Removes a guest, from the lobby or from a match.
 */
enum QmStatus qm_session_kick(struct QmSession *session, int32_t peer);

/**
 * *Host.* Kicks a guest, and keeps its identity out of this session.
 */
enum QmStatus qm_session_ban(struct QmSession *session, int32_t peer);

/**
 * *Host.* Starts the match with those who are here. All guests must be ready. Open seats stay empty.
 */
enum QmStatus qm_session_start(struct QmSession *session);

QmFixed qm_fixed_from_int(int32_t value);

/**
 * `numerator / denominator`, as by `qm_fixed_div`.
 */
QmFixed qm_fixed_from_ratio(int32_t numerator, int32_t denominator);

/**
 * The greatest whole number that is not above it.
 */
int32_t qm_fixed_floor(QmFixed value);

/**
 * For drawing only.
 */
double qm_fixed_to_double(QmFixed value);

/**
 * Rounds down, and saturates.
 */
QmFixed qm_fixed_mul(QmFixed a, QmFixed b);

/**
 * Rounds toward zero, and saturates. Dividing by zero saturates by the sign of `a`, and leaves 0 as 0.
 */
QmFixed qm_fixed_div(QmFixed a, QmFixed b);

/**
 * That of a negative number is 0.
 */
QmFixed qm_fixed_sqrt(QmFixed value);

QmAngle qm_angle_from_degrees(int32_t degrees);

QmFixed qm_angle_sin(QmAngle angle);

QmFixed qm_angle_cos(QmAngle angle);

/**
 * The vector of length 1 in this direction.
 */
struct QmVec2 qm_vec2_from_angle(QmAngle angle);

/**
 * Its direction, from the x axis toward the y axis.
 */
QmAngle qm_vec2_angle(struct QmVec2 vector);

QmFixed qm_vec2_dot(struct QmVec2 a, struct QmVec2 b);

QmFixed qm_vec2_length(struct QmVec2 vector);

QmFixed qm_vec2_distance(struct QmVec2 a, struct QmVec2 b);

/**
 * Whether they are at most `radius` apart. It takes no square root.
 */
bool qm_vec2_is_within(struct QmVec2 a, QmFixed radius, struct QmVec2 b);

/**
 * The zero vector stays as it is.
 */
struct QmVec2 qm_vec2_normalized(struct QmVec2 vector);

/**
 * It stops on the target.
 */
struct QmVec2 qm_vec2_move_toward(struct QmVec2 from, struct QmVec2 target, QmFixed distance);

struct QmVec2 qm_vec2_rotated(struct QmVec2 vector, QmAngle angle);

/**
 * The next 64 bits.
 */
uint64_t qm_rng_next(struct QmRng *rng);

/**
 * A number from 0 up to, but not including, `bound`. A bound of 0 gives 0.
 */
uint32_t qm_rng_below(struct QmRng *rng, uint32_t bound);

/**
 * A number from `from` up to, but not including, `to`. An empty range gives `from`.
 */
int32_t qm_rng_range(struct QmRng *rng, int32_t from, int32_t to);

/**
 * A number that is at least 0 and less than 1.
 */
QmFixed qm_rng_fraction(struct QmRng *rng);

QmAngle qm_rng_angle(struct QmRng *rng);

/**
 * Says that the game has built the first state for `QM_EVENT_KIND_LOADING`. No tick runs until every player has.
 *
 * It also fails if the match has been called off meanwhile. An event then says why, so go on reading them.
 */
enum QmStatus qm_session_loaded(struct QmSession *session, const struct QmGame *game);

/**
 * Runs the ticks that are due. Call it once a frame, in every phase; it never blocks.
 *
 * It starts no more ticks after `budget_ms`, or with 0 after 25 ms. `ticks` may be null, and gets how many ran.
 * If it fails, the session has ended, and its last events can still be read.
 */
enum QmStatus qm_session_advance(struct QmSession *session,
                                 const struct QmGame *game,
                                 uint32_t budget_ms,
                                 uint32_t *ticks);

/**
 * How much of the time from the last tick to the next has gone, from 0 to 1. Draw each unit this far from
 * its previous place to its present one.
 */
enum QmStatus qm_session_interpolation(struct QmSession *session, float *fraction);

/**
 * Gives a command of just under 256 KiB at most for this peer's player. If this succeeds, the command runs once on every
 * peer, after those before it, unless the match ends first. Any thread and any callback may call it.
 *
 * `id` may be null, and gets the command's number, which counts from 0 in each match.
 */
enum QmStatus qm_session_submit(struct QmSession *session,
                                struct QmBytes command,
                                uint64_t *id);

/**
 * The same for any seat that this peer holds, such as an AI's. `QM_NONE` is its own.
 */
enum QmStatus qm_session_submit_for(struct QmSession *session, int32_t seat, struct QmBytes command, uint64_t *id);

/**
 * Passes a seat that this peer holds to another peer.
 */
enum QmStatus qm_session_hand_over(struct QmSession *session, int32_t seat, int32_t peer);

/**
 * Claims the seat of a dropped player, so that an AI on this peer can play it.
 */
enum QmStatus qm_session_take_over(struct QmSession *session, int32_t seat);

/**
 * Asks to pause. The answer is `QM_EVENT_KIND_PACE` or `QM_EVENT_KIND_DENIED`. Keep advancing during a pause.
 */
enum QmStatus qm_session_pause(struct QmSession *session);

/**
 * Asks to end a pause.
 */
enum QmStatus qm_session_resume(struct QmSession *session);

/**
 * Asks to play at this share of the tick rate, or the nearest from 10 to 800.
 */
enum QmStatus qm_session_set_speed(struct QmSession *session, uint32_t percent);

/**
 * Asks to save. Every player gets `QM_EVENT_KIND_SAVED` for the same tick, or `QM_EVENT_KIND_SAVE_FAILED`.
 */
enum QmStatus qm_session_save(struct QmSession *session);

/**
 * After `QM_EVENT_KIND_ISOLATED`, stops waiting for the others. The result will then be unconfirmed.
 */
enum QmStatus qm_session_play_on(struct QmSession *session);

/**
 * Has every peer wait this long, up to ten minutes, before it goes on without a silent player.
 */
enum QmStatus qm_session_extend_wait(struct QmSession *session, uint32_t ms);

/**
 * Records a replay into a new file, from now to the end of the match. Call it on `QM_EVENT_KIND_LOADING` to
 * get all of it. It never replaces a file, and ends in `QM_EVENT_KIND_RECORDED` or `_RECORDING_FAILED`.
 */
enum QmStatus qm_session_record(struct QmSession *session, const char *path);

/**
 * Ends the replay here.
 */
enum QmStatus qm_session_stop_recording(struct QmSession *session);

/**
 * Opens and checks a replay. `info` is valid until the replay is freed.
 */
enum QmStatus qm_replay_open(const char *path, struct QmReplay **replay, const struct QmReplayInfo **info);

/**
 * Brings the game to its next state; the first call restores the first. `tick` gets its number, or `QM_NONE`
 * at the end. After `QM_STATUS_MISMATCH` the tick has run, and playing can go on.
 */
enum QmStatus qm_replay_step(struct QmReplay *replay, const struct QmGame *game, int64_t *tick);

/**
 * Brings the game to the state after `tick`, or to the nearest one that the replay has. `reached` gets which.
 */
enum QmStatus qm_replay_seek(struct QmReplay *replay, const struct QmGame *game, uint32_t tick, uint32_t *reached);

/**
 * Plays all of the replay, and fails on the first checksum that is not the recorded one.
 */
enum QmStatus qm_replay_verify(struct QmReplay *replay, const struct QmGame *game);

/**
 * Whether playing compares checksums, as it does by default. Turn it off to watch an older version's replay.
 */
enum QmStatus qm_replay_compare_checksums(struct QmReplay *replay, bool compares);

enum QmStatus qm_replay_free(struct QmReplay *replay);

/**
 * Checks the bytes of `QM_EVENT_KIND_SIGNED`, with no network and no game. `referee` is the identity of a referee
 * that you trust, or null. `proven` is valid until `result` is freed; count it only if its end is agreed.
 */
enum QmStatus qm_result_verify(struct QmBytes bytes,
                               const char *referee,
                               struct QmResult **result,
                               const struct QmProvenResult **proven);

enum QmStatus qm_result_free(struct QmResult *result);

/**
 * Opens a lobby at `listen`, such as `"127.0.0.1:7000"`, or `":7000"` for every address. Port 0 picks a free one.
 */
enum QmStatus qm_host(const char *listen, const struct QmConfig *config, struct QmSession **session);

/**
 * Joins the lobby at an address or a host name, or with a room server at a room code. It does not
 * block: the answer is `QM_EVENT_KIND_LOBBY_CHANGED` or `QM_EVENT_KIND_ENDED`.
 */
enum QmStatus qm_join(const char *host, const struct QmConfig *config, struct QmSession **session);

/**
 * Goes back into a running match after a crash, with the last `QM_EVENT_KIND_TICKET`. The game loads
 * as at the start, and its state is then replaced.
 */
enum QmStatus qm_rejoin(struct QmBytes ticket, const struct QmConfig *config, struct QmSession **session);

/**
 * Opens a session for single player, with no socket and no thread. It is a host in every other way.
 */
enum QmStatus qm_offline(const struct QmConfig *config, struct QmSession **session);

/**
 * Ends the session, and tells the others in the background. To leave a running match is to concede it.
 */
enum QmStatus qm_session_leave(struct QmSession *session);

/**
 * Leaves, which concedes a running match, blocks until the others have been told, for three seconds at most, and frees
 * the handle. Call this or `qm_session_disconnect` before the process exits, or they may take the silence for a crash.
 */
enum QmStatus qm_session_close(struct QmSession *session);

/**
 * Like `qm_session_close`, and concedes nothing, so the player can rejoin. It suits a destructor.
 */
enum QmStatus qm_session_disconnect(struct QmSession *session);

/**
 * Frees the handle. The others are told in the background, and no match is conceded.
 */
enum QmStatus qm_session_free(struct QmSession *session);

/**
 * Gives the oldest unread event, or null if there is none. It is valid until the next call of this function.
 */
enum QmStatus qm_session_next_event(struct QmSession *session, const struct QmEvent **event);

/**
 * Blocks until a tick is ready or there is an event, for at most so long. It is for a game with no frames.
 */
enum QmStatus qm_session_wait(struct QmSession *session, uint32_t timeout_ms);

/**
 * Says where the session stands. That is valid until the next call of this function.
 */
enum QmStatus qm_session_stats(struct QmSession *session, const struct QmStats **stats);

/**
 * Sends up to 4,093 bytes, such as a line of chat, to one member, or with `QM_NONE` to all. They arrive outside the
 * simulation, as `QM_EVENT_KIND_MESSAGE`. An unreliable message has up to 1,021 bytes.
 */
enum QmStatus qm_session_send(struct QmSession *session, int32_t peer, struct QmBytes message, bool is_reliable);

/**
 * Replaces the credentials of the config's TURN server. Call it before rented ones expire.
 */
enum QmStatus qm_session_set_turn_credentials(struct QmSession *session,
                                              const char *server,
                                              const char *user,
                                              const char *password);

/**
 * Why this thread's last failed call has failed, in words for a player or a log. It is never null,
 * and is valid until this thread's next failure.
 */
const char *qm_error(void);

/**
 * Runs the test, which takes a little over a second more than its ticks do. It returns `QM_STATUS_MISMATCH` at
 * the first difference, and `qm_error` then names the tick, the fields and the likely cause.
 */
enum QmStatus qm_sync_test(const struct QmSyncTest *test);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* QUICKMARCH_H */
