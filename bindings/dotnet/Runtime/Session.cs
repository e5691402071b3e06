using System;
using System.Collections.Generic;
using Quickmarch.Interop;
using static Quickmarch.QuickmarchException;

namespace Quickmarch
{
    /// <summary>
    /// One peer's part in a lobby and its matches. Once a frame, call <see cref="Advance"/> and read <see cref="Events"/>.
    /// One thread at a time may use it, but any thread may submit. A call that is refused throws a <see cref="QuickmarchException"/>.
    /// </summary>
    public sealed partial class Session : IDisposable
    {
        private readonly SessionHandle _handle;

        internal Session(SessionHandle handle) => _handle = handle;

        /// <summary>Opens a lobby at an address such as <c>127.0.0.1:7000</c>, or at <c>:7000</c> for every address.</summary>
        public static unsafe Session Host(string listen, Config config) =>
            Open(config, (QmConfig* native, out SessionHandle opened) => Native.qm_host(listen, native, out opened));

        /// <summary>Joins at an address or a host name, or with a room server at a room code. The answer is an event.</summary>
        public static unsafe Session Join(string host, Config config) =>
            Open(config, (QmConfig* native, out SessionHandle opened) => Native.qm_join(host, native, out opened));

        /// <summary>Goes back into a running match after a crash. The game loads as at the start, and is then restored.</summary>
        public static unsafe Session Rejoin(byte[] ticket, Config config) => Open(config, (QmConfig* native, out SessionHandle opened) =>
        {
            fixed (byte* data = &Views.First(ticket))
            {
                return Native.qm_rejoin(Views.Bytes(data, ticket?.Length ?? 0), native, out opened);
            }
        });

        /// <summary>Opens a session for single player, with no socket and no thread. It is a host in every other way.</summary>
        public static unsafe Session Offline(Config config) => Open(config, Native.qm_offline);

        private static Session Open(Config config, NativeConfig.Opener<SessionHandle> open) => new(NativeConfig.Open(config, open));

        /// <summary>Takes the oldest unread event, if there is one. It allocates nothing while there is none.</summary>
        public unsafe SessionEvent? NextEvent()
        {
            while (true)
            {
                Check(Native.qm_session_next_event(_handle, out var next));
                var read = next == null ? null : Views.Event(next);
                // The finalizer would free what is being read.
                GC.KeepAlive(_handle);
                if (next == null || read != null)
                {
                    return read;
                }
            }
        }

        /// <summary>What has happened since the last call. The session may be used, or disposed of, while going through these.</summary>
        public IEnumerable<SessionEvent> Events()
        {
            while (!_handle.IsClosed && NextEvent() is SessionEvent next)
            {
                yield return next;
            }
        }

        /// <summary>Where the session stands.</summary>
        public unsafe Stats GetStats()
        {
            Check(Native.qm_session_stats(_handle, out var stats));
            var read = Views.Stats(stats);
            GC.KeepAlive(_handle);
            return read;
        }

        /// <summary>Blocks until a tick is ready or there is an event, for at most so long. It is for a game with no frames.</summary>
        public void Wait(TimeSpan timeout) => Check(Native.qm_session_wait(_handle, NativeConfig.Millis(timeout)));

        /// <summary>Sends up to 4,093 bytes, such as a line of chat, to all members or to one. They arrive outside the game.</summary>
        public unsafe void Send(ReadOnlySpan<byte> message, int? peer = null, bool isReliable = true)
        {
            fixed (byte* data = &Views.First(message))
            {
                Check(Native.qm_session_send(_handle, peer ?? -1, Views.Bytes(data, message.Length), isReliable));
            }
        }

        /// <summary>Replaces the credentials of the config's TURN server, before rented ones expire.</summary>
        public void SetTurnCredentials(string server, string user, string password) => Check(Native.qm_session_set_turn_credentials(_handle, server, user, password));

        /// <summary>Ends the session, and tells the others in the background. To leave a running match is to concede it.</summary>
        public void Leave() => Check(Native.qm_session_leave(_handle));

        /// <summary>Ends the session, and blocks until the others have been told: for a round trip, or three seconds at most. It concedes nothing.</summary>
        public void Dispose() => _handle.Dispose();
    }
}
