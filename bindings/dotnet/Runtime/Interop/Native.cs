// The functions of quickmarch.h. Unsafe code only reads what they lend, within the time that the header allows.
using System;
using System.Runtime.InteropServices;

namespace Quickmarch.Interop
{
    internal static unsafe class Native
    {
        private const string Library = "quickmarch_c";
        private const CallingConvention C = CallingConvention.Cdecl;
        private const UnmanagedType Utf8 = UnmanagedType.LPUTF8Str;

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_write(IntPtr writer, QmBytes bytes);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_tick_finish(QmTick* tick, QmBytes outcome);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_tick_eject(QmTick* tick, int seat);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_commands_add(IntPtr commands, int seat, QmBytes command);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_write_ticket(QmBytes ticket, [MarshalAs(Utf8)] string path);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_write_save(QmBytes save, [MarshalAs(Utf8)] string path);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_checksum(QmGame* game, out ulong checksum);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_browser_open(QmConfig* config, out BrowserHandle browser);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_browser_rooms(BrowserHandle browser, out QmRooms* rooms);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_browser_free(IntPtr browser);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_quick_match_open([MarshalAs(Utf8)] string listen, QmConfig* config, out QuickMatchHandle search);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_quick_match_poll(QuickMatchHandle search, out SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_quick_match_free(IntPtr search);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_lobby(SessionHandle session, out QmLobby* lobby);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_set_ready(SessionHandle session, [MarshalAs(UnmanagedType.U1)] bool isReady);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_set_name(SessionHandle session, [MarshalAs(Utf8)] string name);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_set_match_settings(SessionHandle session, QmBytes settings);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_set_seat_settings(SessionHandle session, int seat, QmBytes settings);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_set_seat(SessionHandle session, int seat, uint occupant, int peer);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_swap_seats(SessionHandle session, int seat, int other);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_accept(SessionHandle session, ulong request);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_decline(SessionHandle session, ulong request, [MarshalAs(Utf8)] string reason);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_kick(SessionHandle session, int peer);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_ban(SessionHandle session, int peer);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_start(SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_fixed_mul(long a, long b);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_fixed_div(long a, long b);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_fixed_sqrt(long value);

        [DllImport(Library, CallingConvention = C)]
        public static extern uint qm_angle_from_degrees(int degrees);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_angle_sin(uint angle);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_angle_cos(uint angle);

        [DllImport(Library, CallingConvention = C)]
        public static extern Vec2 qm_vec2_from_angle(uint angle);

        [DllImport(Library, CallingConvention = C)]
        public static extern uint qm_vec2_angle(Vec2 vector);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_vec2_dot(Vec2 a, Vec2 b);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_vec2_length(Vec2 vector);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_vec2_distance(Vec2 a, Vec2 b);

        [DllImport(Library, CallingConvention = C)]
        [return: MarshalAs(UnmanagedType.U1)]
        public static extern bool qm_vec2_is_within(Vec2 a, long radius, Vec2 b);

        [DllImport(Library, CallingConvention = C)]
        public static extern Vec2 qm_vec2_normalized(Vec2 vector);

        [DllImport(Library, CallingConvention = C)]
        public static extern Vec2 qm_vec2_move_toward(Vec2 from, Vec2 target, long distance);

        [DllImport(Library, CallingConvention = C)]
        public static extern Vec2 qm_vec2_rotated(Vec2 vector, uint angle);

        [DllImport(Library, CallingConvention = C)]
        public static extern ulong qm_rng_next(ref ulong state);

        [DllImport(Library, CallingConvention = C)]
        public static extern uint qm_rng_below(ref ulong state, uint bound);

        [DllImport(Library, CallingConvention = C)]
        public static extern int qm_rng_range(ref ulong state, int from, int to);

        [DllImport(Library, CallingConvention = C)]
        public static extern long qm_rng_fraction(ref ulong state);

        [DllImport(Library, CallingConvention = C)]
        public static extern uint qm_rng_angle(ref ulong state);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_loaded(SessionHandle session, QmGame* game);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_advance(SessionHandle session, QmGame* game, uint budgetMs, out uint ticks);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_interpolation(SessionHandle session, out float fraction);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_submit_for(SessionHandle session, int seat, QmBytes command, out ulong id);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_hand_over(SessionHandle session, int seat, int peer);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_take_over(SessionHandle session, int seat);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_pause(SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_resume(SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_set_speed(SessionHandle session, uint percent);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_save(SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_play_on(SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_extend_wait(SessionHandle session, uint ms);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_record(SessionHandle session, [MarshalAs(Utf8)] string path);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_stop_recording(SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_replay_open([MarshalAs(Utf8)] string path, out ReplayHandle replay, out QmReplayInfo* info);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_replay_step(ReplayHandle replay, QmGame* game, out long tick);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_replay_seek(ReplayHandle replay, QmGame* game, uint tick, out uint reached);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_replay_verify(ReplayHandle replay, QmGame* game);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_replay_compare_checksums(ReplayHandle replay, [MarshalAs(UnmanagedType.U1)] bool compares);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_replay_free(IntPtr replay);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_result_verify(QmBytes bytes, [MarshalAs(Utf8)] string? referee, out ResultHandle result, out QmProvenResult* proven);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_result_free(IntPtr result);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_host([MarshalAs(Utf8)] string listen, QmConfig* config, out SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_join([MarshalAs(Utf8)] string host, QmConfig* config, out SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_rejoin(QmBytes ticket, QmConfig* config, out SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_offline(QmConfig* config, out SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_leave(SessionHandle session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_disconnect(IntPtr session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_free(IntPtr session);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_next_event(SessionHandle session, out QmEvent* next);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_wait(SessionHandle session, uint timeoutMs);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_stats(SessionHandle session, out QmStats* stats);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_send(SessionHandle session, int peer, QmBytes message, [MarshalAs(UnmanagedType.U1)] bool isReliable);

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_session_set_turn_credentials(SessionHandle session, [MarshalAs(Utf8)] string server, [MarshalAs(Utf8)] string user, [MarshalAs(Utf8)] string password);

        [DllImport(Library, CallingConvention = C)]
        public static extern IntPtr qm_error();

        [DllImport(Library, CallingConvention = C)]
        public static extern Status qm_sync_test(QmSyncTest* test);
    }
}
