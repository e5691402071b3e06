using System;
using System.Collections.Generic;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using System.Text;

namespace Quickmarch.Interop
{
    // Lends a game to the library. The callbacks are static, as ahead-of-time compilation needs.
    internal static unsafe class Callbacks
    {
        [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
        private delegate byte WithPointer(IntPtr user, IntPtr argument);

        [UnmanagedFunctionPointer(CallingConvention.Cdecl)]
        private delegate byte WithSnapshot(IntPtr user, QmBytes snapshot, IntPtr gameVersion);

        // A delegate has to outlive its pointer.
        private static readonly List<Delegate> s_kept = new();
        private static readonly IntPtr s_describe = Keep<WithPointer>(Describe);
        private static readonly IntPtr s_permits = Keep<WithPointer>(Permits);
        private static readonly QmGame s_required = new()
        {
            Size = (UIntPtr)sizeof(QmGame),
            Step = Keep<WithPointer>(Step),
            Snapshot = Keep<WithPointer>(Snapshot),
            Restore = Keep<WithSnapshot>(Restore),
        };

        // An exception cannot pass through the library, so it waits here until the call has returned.
        [ThreadStatic]
        private static ExceptionDispatchInfo? t_thrown;

        public static IntPtr Keep<T>(T callback) where T : Delegate
        {
            s_kept.Add(callback);
            return Marshal.GetFunctionPointerForDelegate(callback);
        }

        public static QmGame Lend(IGame game) => Table(game ?? throw new ArgumentNullException(nameof(game)), game);

        // Pass the result to Return when the call is over.
        public static QmGame Table(IGame kind, object user)
        {
            var table = s_required;
            table.User = GCHandle.ToIntPtr(GCHandle.Alloc(user));
            table.Describe = kind is IDescribedGame ? s_describe : IntPtr.Zero;
            table.Permits = kind is IPermittingGame ? s_permits : IntPtr.Zero;
            return table;
        }

        public static void Return(in QmGame table) => GCHandle.FromIntPtr(table.User).Free();

        // The game's own exception says more than the status that it has led to.
        public static void Check(Status status)
        {
            var thrown = t_thrown;
            t_thrown = null;
            thrown?.Throw();
            QuickmarchException.Check(status);
        }

        public static T Target<T>(IntPtr user) => (T)GCHandle.FromIntPtr(user).Target;

        public static byte Fail(Exception exception)
        {
            t_thrown ??= ExceptionDispatchInfo.Capture(exception);
            return 0;
        }

        [MonoPInvokeCallback(typeof(WithPointer))]
        private static byte Step(IntPtr user, IntPtr tick)
        {
            try
            {
                Target<IGame>(user).RunTick(new Tick((QmTick*)tick));
                return 1;
            }
            catch (Exception exception)
            {
                return Fail(exception);
            }
        }

        [MonoPInvokeCallback(typeof(WithPointer))]
        private static byte Snapshot(IntPtr user, IntPtr writer)
        {
            try
            {
                Target<IGame>(user).Snapshot(new SnapshotWriter(writer));
                return 1;
            }
            catch (Exception exception)
            {
                return Fail(exception);
            }
        }

        [MonoPInvokeCallback(typeof(WithSnapshot))]
        private static byte Restore(IntPtr user, QmBytes snapshot, IntPtr gameVersion)
        {
            try
            {
                Target<IGame>(user).Restore(Views.Span(snapshot), Views.Text(gameVersion));
                return 1;
            }
            catch (Exception exception)
            {
                return Fail(exception);
            }
        }

        [MonoPInvokeCallback(typeof(WithPointer))]
        private static byte Describe(IntPtr user, IntPtr writer)
        {
            try
            {
                new SnapshotWriter(writer).Write(Encoding.UTF8.GetBytes(Target<IDescribedGame>(user).Describe()));
                return 1;
            }
            catch (Exception exception)
            {
                return Fail(exception);
            }
        }

        [MonoPInvokeCallback(typeof(WithPointer))]
        private static byte Permits(IntPtr user, IntPtr petition)
        {
            try
            {
                var it = (QmPetition*)petition;
                var asked = new Petition(it->Kind, it->Peer, (int)it->SpeedPercent, Views.Id(it->PausedBy), Views.Millis(it->PausedForMs));
                return Target<IPermittingGame>(user).Permits(asked) ? (byte)1 : (byte)0;
            }
            catch (Exception exception)
            {
                return Fail(exception);
            }
        }
    }
}
