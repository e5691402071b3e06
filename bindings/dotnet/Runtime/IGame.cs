using System;
using Quickmarch.Interop;

namespace Quickmarch
{
    /// <summary>The rules and the state of a game. An exception from any of it comes out of the call that ran it.</summary>
    public interface IGame
    {
        /// <summary>Runs one tick. The result must depend on nothing but the state and the tick.</summary>
        void RunTick(Tick tick);

        /// <summary>Writes all of the state. Checksums are made of these bytes, so they must be the same on every machine.</summary>
        void Snapshot(SnapshotWriter writer);

        /// <summary>Replaces the state. The bytes come from another peer or a file, maybe of an older version, so check them.</summary>
        void Restore(ReadOnlySpan<byte> snapshot, string gameVersion);
    }

    /// <summary>A game whose desyncs are named by field, as in <c>units[12].hp</c>, and not by an offset in its snapshot.</summary>
    public interface IDescribedGame : IGame
    {
        /// <summary>The state as JSON. No ordinary tick calls this.</summary>
        string Describe();
    }

    /// <summary>A game in which not everybody may always pause, resume or change the speed.</summary>
    public interface IPermittingGame : IGame
    {
        /// <summary>The answer must depend on nothing but the state and the petition.</summary>
        bool Permits(Petition petition);
    }

    /// <summary>Takes the bytes of a snapshot.</summary>
    public readonly ref struct SnapshotWriter
    {
        private readonly IntPtr _writer;

        internal SnapshotWriter(IntPtr writer) => _writer = writer;

        /// <summary>Appends bytes. A few large pieces are quicker than many small ones.</summary>
        public unsafe void Write(ReadOnlySpan<byte> bytes)
        {
            fixed (byte* data = &Views.First(bytes))
            {
                QuickmarchException.Check(Native.qm_write(_writer, Views.Bytes(data, bytes.Length)));
            }
        }
    }
}
