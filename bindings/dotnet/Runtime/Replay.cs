using System;
using Quickmarch.Interop;
using static Quickmarch.QuickmarchException;

namespace Quickmarch
{
    /// <summary>A recorded match, played into a game that was built from its <see cref="Setup"/>.</summary>
    public sealed unsafe class Replay : IDisposable
    {
        private readonly ReplayHandle _handle;

        /// <summary>Opens and checks the file.</summary>
        public Replay(string path)
        {
            Check(Native.qm_replay_open(path, out _handle, out var info));
            (Game, GameVersion, Setup) = (Views.Text(info->Game), Views.Text(info->GameVersion), Views.Setup(info->Setup));
            (FirstTick, LastTick, IsComplete) = (info->FirstTick, info->LastTick, info->IsComplete != 0);
        }

        /// <summary>The game's name.</summary>
        public string Game { get; }

        /// <summary>The version that recorded it.</summary>
        public string GameVersion { get; }

        /// <summary>The seed, the players and the settings.</summary>
        public MatchSetup Setup { get; }

        /// <summary>That of its first state.</summary>
        public uint FirstTick { get; }

        /// <summary>That of its last.</summary>
        public uint LastTick { get; }

        /// <summary>It is false if a crash has cut the recording short. What there is can be played.</summary>
        public bool IsComplete { get; }

        /// <summary>Brings the game to its next state, and returns its tick, or null at the end. The first call restores the first state.</summary>
        public uint? RunTick(IGame game)
        {
            var table = Callbacks.Lend(game);
            try
            {
                Callbacks.Check(Native.qm_replay_step(_handle, &table, out long tick));
                return tick < 0 ? null : (uint)tick;
            }
            finally
            {
                Callbacks.Return(table);
            }
        }

        /// <summary>Brings the game to the state after this tick, or to the nearest that the replay has, and returns which.</summary>
        public uint Seek(IGame game, uint tick)
        {
            var table = Callbacks.Lend(game);
            try
            {
                Callbacks.Check(Native.qm_replay_seek(_handle, &table, tick, out uint reached));
                return reached;
            }
            finally
            {
                Callbacks.Return(table);
            }
        }

        /// <summary>Plays all of the replay, and throws on the first checksum that is not the recorded one.</summary>
        public void Verify(IGame game)
        {
            var table = Callbacks.Lend(game);
            try
            {
                Callbacks.Check(Native.qm_replay_verify(_handle, &table));
            }
            finally
            {
                Callbacks.Return(table);
            }
        }

        /// <summary>Whether playing compares checksums, as it does by default. Turn it off to watch an older version's replay.</summary>
        public void CompareChecksums(bool compares) => Check(Native.qm_replay_compare_checksums(_handle, compares));

        /// <summary>Closes the file.</summary>
        public void Dispose() => _handle.Dispose();
    }
}
