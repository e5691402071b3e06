/* The numbers, and the sync test. */
#include "harness.h"

static void numbers(void) {
    const QmVec2 corner = {qm_fixed_from_int(3), qm_fixed_from_int(4)};
    CHECK(qm_vec2_length(corner) == 5 * QM_FIXED_ONE && qm_fixed_sqrt(25 * QM_FIXED_ONE) == 5 * QM_FIXED_ONE);
    CHECK(qm_vec2_move_toward((QmVec2){0, 0}, corner, qm_fixed_from_ratio(5, 2)).y == 2 * QM_FIXED_ONE);
    CHECK(qm_vec2_rotated(corner, qm_angle_from_degrees(90)).x == -4 * QM_FIXED_ONE);
    CHECK(qm_fixed_floor(qm_fixed_from_ratio(-1, 2)) == -1 && qm_fixed_to_double(QM_FIXED_ONE / 4) == 0.25);
    CHECK(qm_fixed_mul(INT64_MAX, INT64_MAX) == INT64_MAX && qm_fixed_div(-1, 0) == INT64_MIN);
    CHECK(qm_fixed_sqrt(-1) == 0 && qm_fixed_floor(INT64_MIN) == INT32_MIN);
    QmRng rng = {0};
    /* SplitMix64's published first outputs. */
    CHECK(qm_rng_next(&rng) == 0xe220a8397b1dcdaf);
    CHECK(qm_rng_next(&rng) == 0x6e789e6aa1b965f4);
}

static int copies;

static void *create(void *user) {
    (void)user;
    copies++;
    return calloc(1, sizeof(Peer));
}

static void destroy(void *user, void *copy) {
    (void)user;
    copies--;
    free(copy);
}

static bool hit(void *user, void *copy, uint32_t tick, QmCommands *commands) {
    (void)user;
    (void)copy;
    return qm_commands_add(commands, (int32_t)(tick % UNITS), text("h")) == QM_STATUS_OK;
}

static bool step_with_a_cache(void *copy, const QmTick *tick) {
    const bool has_run = game_of(NULL).step(copy, tick);
    ((Peer *)copy)->hidden++;
    return has_run;
}

void test_determinism(void) {
    numbers();
    QmGame game = game_of(NULL);
    const QmSyncTest test = {sizeof test, &game, create, destroy, hit, "1", 20, 0};
    OK(qm_sync_test(&test));
    game.step = step_with_a_cache;
    FAILS(qm_sync_test(&test), QM_STATUS_MISMATCH, "after tick 2. units[2].hp is 2 here, 1 there. Only a restored");
    CHECK(copies == 0);
}
