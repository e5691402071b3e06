using System;
using Quickmarch.Interop;
using static Quickmarch.QuickmarchException;

namespace Quickmarch
{
    public sealed unsafe partial class Session
    {
        /// <summary>
        /// Says that the game has built its first state. No tick runs until every player has.
        /// It returns false if no match is loading, as when the host has just gone; an event then says why.
        /// </summary>
        public bool Loaded(IGame game)
        {
            var table = Callbacks.Lend(game);
            try
            {
                var status = Native.qm_session_loaded(_handle, &table);
                Callbacks.Check(status is Status.Ended or Status.Refused ? Status.Ok : status);
                return status == Status.Ok;
            }
            finally
            {
                Callbacks.Return(table);
            }
        }

        /// <summary>
        /// Runs the ticks that are due, and returns how many. It starts no more after the budget, which is 25 ms by default.
        /// It never blocks, and the end of the session is an event and no exception.
        /// </summary>
        public int Advance(IGame game, TimeSpan budget = default)
        {
            var table = Callbacks.Lend(game);
            try
            {
                var status = Native.qm_session_advance(_handle, &table, NativeConfig.Millis(budget), out uint ticks);
                Callbacks.Check(status is Status.Ended or Status.GameFailed ? Status.Ok : status);
                return (int)ticks;
            }
            finally
            {
                Callbacks.Return(table);
            }
        }

        /// <summary>How much of the time from the last tick to the next has gone, from 0 to 1, for drawing.</summary>
        public float GetInterpolation()
        {
            Check(Native.qm_session_interpolation(_handle, out float fraction));
            return fraction;
        }

        /// <summary>Gives a command for this player, or for another seat that this peer holds, and returns its number. It runs once on every peer.</summary>
        public ulong Submit(ReadOnlySpan<byte> command, int? seat = null)
        {
            fixed (byte* data = &Views.First(command))
            {
                Check(Native.qm_session_submit_for(_handle, seat ?? -1, Views.Bytes(data, command.Length), out ulong id));
                return id;
            }
        }

        /// <summary>The same, but returns false if the command is refused, as it is outside a match and during a rejoin.</summary>
        public bool TrySubmit(ReadOnlySpan<byte> command, int? seat = null)
        {
            fixed (byte* data = &Views.First(command))
            {
                var status = Native.qm_session_submit_for(_handle, seat ?? -1, Views.Bytes(data, command.Length), out _);
                Check(status == Status.Refused ? Status.Ok : status);
                return status == Status.Ok;
            }
        }

        /// <summary>Passes a seat that this peer holds to another peer.</summary>
        public void HandOver(int seat, int peer) => Check(Native.qm_session_hand_over(_handle, seat, peer));

        /// <summary>Claims the seat of a dropped player, so that an AI on this peer can play it.</summary>
        public void TakeOver(int seat) => Check(Native.qm_session_take_over(_handle, seat));

        /// <summary>Asks to pause. The answer is an event. Keep advancing during a pause.</summary>
        public void Pause() => Check(Native.qm_session_pause(_handle));

        /// <summary>Asks to end a pause.</summary>
        public void Resume() => Check(Native.qm_session_resume(_handle));

        /// <summary>Asks to play at this share of the tick rate, or the nearest from 10 to 800.</summary>
        public void SetSpeed(int percent) => Check(Native.qm_session_set_speed(_handle, (uint)Math.Max(percent, 0)));

        /// <summary>Asks to save. Every player gets the save of the same tick as an event.</summary>
        public void Save() => Check(Native.qm_session_save(_handle));

        /// <summary>While isolated, stops waiting for the others. The result will then be unconfirmed.</summary>
        public void PlayOn() => Check(Native.qm_session_play_on(_handle));

        /// <summary>Has every peer wait this long, up to ten minutes, before it goes on without a silent player.</summary>
        public void ExtendWait(TimeSpan by) => Check(Native.qm_session_extend_wait(_handle, NativeConfig.Millis(by)));

        /// <summary>Records a replay into a new file, from now to the end. Call it while loading to get all. It never replaces a file.</summary>
        public void Record(string path) => Check(Native.qm_session_record(_handle, path));

        /// <summary>Ends the replay here.</summary>
        public void StopRecording() => Check(Native.qm_session_stop_recording(_handle));
    }
}
