using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Text;
using Quickmarch.Interop;
using static Quickmarch.QuickmarchException;

namespace Quickmarch
{
    /// <summary>Checks that a game is deterministic, with no network.</summary>
    public static unsafe class Determinism
    {
        private static readonly QmSyncTest s_callbacks = new()
        {
            Size = (UIntPtr)sizeof(QmSyncTest),
            Create = Callbacks.Keep<Creator>(Create),
            Destroy = Callbacks.Keep<Destroyer>(Destroy),
            Commands = Callbacks.Keep<Commander>(Command),
        };

        [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
        private delegate IntPtr Creator(IntPtr user);

        [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
        private delegate void Destroyer(IntPtr user, IntPtr copy);

        [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
        private delegate byte Commander(IntPtr user, IntPtr copy, uint tick, IntPtr commands);

        /// <summary>The checksum that a session would compare for the game's present state.</summary>
        public static ulong Checksum(IGame game)
        {
            var table = Callbacks.Lend(game);
            try
            {
                Callbacks.Check(Native.qm_checksum(&table, out ulong checksum));
                return checksum;
            }
            finally
            {
                Callbacks.Return(table);
            }
        }

        /// <summary>
        /// Gives the same commands to four copies of a game: one of them is restored from its snapshot as it goes, and one
        /// runs a second later. It throws at the first difference, and names the tick, the fields and the likely cause.
        /// The commands of each tick may use any randomness.
        /// </summary>
        public static void SyncTest<TGame>(
            Func<TGame> build, Func<TGame, uint, IEnumerable<(int Seat, byte[] Command)>> commands, int ticks = 600, string gameVersion = "")
            where TGame : class, IGame
        {
            var test = s_callbacks;
            test.Ticks = ticks > 0 ? (uint)ticks : throw new ArgumentOutOfRangeException(nameof(ticks));
            fixed (byte* version = Encoding.UTF8.GetBytes(gameVersion + '\0'))
            {
                var table = Callbacks.Table(build(), new Script(build, (game, tick) => commands((TGame)game, tick)));
                test.Game = &table;
                test.GameVersion = (IntPtr)version;
                try
                {
                    Callbacks.Check(Native.qm_sync_test(&test));
                }
                finally
                {
                    Callbacks.Return(table);
                }
            }
        }

        [MonoPInvokeCallback(typeof(Creator))]
        private static IntPtr Create(IntPtr user)
        {
            try
            {
                return GCHandle.ToIntPtr(GCHandle.Alloc(Callbacks.Target<Script>(user).Build()));
            }
            catch (Exception exception)
            {
                return (IntPtr)Callbacks.Fail(exception);
            }
        }

        [MonoPInvokeCallback(typeof(Destroyer))]
        private static void Destroy(IntPtr user, IntPtr copy) => GCHandle.FromIntPtr(copy).Free();

        [MonoPInvokeCallback(typeof(Commander))]
        private static byte Command(IntPtr user, IntPtr copy, uint tick, IntPtr commands)
        {
            try
            {
                foreach (var (seat, command) in Callbacks.Target<Script>(user).Commands(Callbacks.Target<IGame>(copy), tick))
                {
                    fixed (byte* data = command)
                    {
                        Check(Native.qm_commands_add(commands, seat, Views.Bytes(data, command.Length)));
                    }
                }
                return 1;
            }
            catch (Exception exception)
            {
                return Callbacks.Fail(exception);
            }
        }

        private sealed record Script(Func<IGame> Build, Func<IGame, uint, IEnumerable<(int Seat, byte[] Command)>> Commands);
    }
}
