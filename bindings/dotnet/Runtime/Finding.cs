using System;
using System.Collections.Generic;
using Quickmarch.Interop;
using static Quickmarch.QuickmarchException;

namespace Quickmarch
{
    /// <summary>Keeps a list of the public rooms on the config's room server up to date.</summary>
    public sealed unsafe class Browser : IDisposable
    {
        private readonly BrowserHandle _handle;

        /// <summary>Asks for the rooms of the config's game and version.</summary>
        public Browser(Config config) => _handle = NativeConfig.Open<BrowserHandle>(config, Native.qm_browser_open);

        /// <summary>The server's latest answer, or null until there is one. Call it once a frame, also after it has thrown.</summary>
        public IReadOnlyList<Room>? GetRooms()
        {
            Check(Native.qm_browser_rooms(_handle, out var rooms));
            var read = rooms == null ? null : Read(rooms);
            GC.KeepAlive(_handle);
            return read;
        }

        /// <summary>Hangs up.</summary>
        public void Dispose() => _handle.Dispose();

        private static Room[] Read(QmRooms* rooms) => Views.List(rooms->RoomCount, index => Views.Room(rooms->Rooms[index]));
    }

    /// <summary>A search that joins a public room with as many seats, or else hosts one.</summary>
    public sealed unsafe class QuickMatch : IDisposable
    {
        private readonly QuickMatchHandle _handle;

        /// <summary>Starts to search on the config's room server. If this peer comes to host, it listens at this address.</summary>
        public QuickMatch(string listen, Config config) => _handle = NativeConfig.Open(
            config, (QmConfig* native, out QuickMatchHandle opened) => Native.qm_quick_match_open(listen, native, out opened));

        /// <summary>Goes on with the search; call it once a frame. It gives a session once this peer is in a lobby with another.</summary>
        public Session? Poll()
        {
            var status = Native.qm_quick_match_poll(_handle, out var found);
            if (!found.IsInvalid)
            {
                return new Session(found);
            }
            found.Dispose();
            Check(status);
            return null;
        }

        /// <summary>Ends the search. A session that it has given goes on.</summary>
        public void Dispose() => _handle.Dispose();
    }
}
