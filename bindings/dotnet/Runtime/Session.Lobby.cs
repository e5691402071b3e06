using System;
using Quickmarch.Interop;
using static Quickmarch.QuickmarchException;

namespace Quickmarch
{
    public sealed unsafe partial class Session
    {
        /// <summary>The lobby as this peer knows it. It is null while joining, and after the end.</summary>
        public Lobby? GetLobby()
        {
            Check(Native.qm_session_lobby(_handle, out var lobby));
            var read = lobby == null ? null : Views.Lobby(lobby);
            GC.KeepAlive(_handle);
            return read;
        }

        /// <summary>Agrees to the present settings, or takes that back. A change of settings or seats takes it back too, and so does a match.</summary>
        public void SetReady(bool isReady) => Check(Native.qm_session_set_ready(_handle, isReady));

        /// <summary>Renames this peer.</summary>
        public void SetName(string name) => Check(Native.qm_session_set_name(_handle, name));

        /// <summary>Host: replaces the settings of the match.</summary>
        public void SetMatchSettings(ReadOnlySpan<byte> settings)
        {
            fixed (byte* data = &Views.First(settings))
            {
                Check(Native.qm_session_set_match_settings(_handle, Views.Bytes(data, settings.Length)));
            }
        }

        /// <summary>Replaces the settings of a seat. A guest may do that for its own.</summary>
        public void SetSeatSettings(int seat, ReadOnlySpan<byte> settings)
        {
            fixed (byte* data = &Views.First(settings))
            {
                Check(Native.qm_session_set_seat_settings(_handle, seat, Views.Bytes(data, settings.Length)));
            }
        }

        /// <summary>Gives a seat away. The peer is the player, or is to run the AI. A guest may move itself to an open seat.</summary>
        public void SetSeat(int seat, Occupant occupant, int? peer = null) => Check(Native.qm_session_set_seat(_handle, seat, (uint)occupant, peer ?? -1));

        /// <summary>Host: swaps two seats.</summary>
        public void SwapSeats(int seat, int other) => Check(Native.qm_session_swap_seats(_handle, seat, other));

        /// <summary>Host: says yes to a request to join.</summary>
        public void Accept(ulong request) => Check(Native.qm_session_accept(_handle, request));

        /// <summary>Host: says no to it. The joiner is shown the reason.</summary>
        public void Decline(ulong request, string reason) => Check(Native.qm_session_decline(_handle, request, reason));

        /// <summary>Host: removes a guest, from the lobby or from a match.</summary>
        public void Kick(int peer) => Check(Native.qm_session_kick(_handle, peer));

        /// <summary>Host: kicks a guest, and keeps its identity out of this session.</summary>
        public void Ban(int peer) => Check(Native.qm_session_ban(_handle, peer));

        /// <summary>Host: starts the match with those who are here. All guests must be ready.</summary>
        public void Start() => Check(Native.qm_session_start(_handle));
    }
}
