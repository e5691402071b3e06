using System;
using System.Runtime.InteropServices;

namespace Quickmarch.Interop
{
    internal abstract class Handle : SafeHandle
    {
        protected Handle() : base(IntPtr.Zero, ownsHandle: true) { }

        public override bool IsInvalid => handle == IntPtr.Zero;
    }

    internal sealed class SessionHandle : Handle
    {
        private bool _isDisposed;

        protected override void Dispose(bool disposing)
        {
            _isDisposed = disposing;
            base.Dispose(disposing);
        }

        // The finalizer's thread must not wait for goodbyes.
        protected override bool ReleaseHandle() =>
            (_isDisposed ? Native.qm_session_disconnect(handle) : Native.qm_session_free(handle)) == Status.Ok;
    }

    internal sealed class ReplayHandle : Handle
    {
        protected override bool ReleaseHandle() => Native.qm_replay_free(handle) == Status.Ok;
    }

    internal sealed class BrowserHandle : Handle
    {
        protected override bool ReleaseHandle() => Native.qm_browser_free(handle) == Status.Ok;
    }

    internal sealed class QuickMatchHandle : Handle
    {
        protected override bool ReleaseHandle() => Native.qm_quick_match_free(handle) == Status.Ok;
    }

    internal sealed class ResultHandle : Handle
    {
        protected override bool ReleaseHandle() => Native.qm_result_free(handle) == Status.Ok;
    }
}
