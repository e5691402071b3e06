using System;
using Quickmarch.Interop;

namespace Quickmarch
{
    /// <summary>A call has failed. The message is for a player or a log.</summary>
    public sealed class QuickmarchException : Exception
    {
        private QuickmarchException(Status status) : base(Views.Text(Native.qm_error())) => Status = status;

        /// <summary>The kind of failure.</summary>
        public Status Status { get; }

        internal static void Check(Status status)
        {
            if (status != Status.Ok)
            {
                throw new QuickmarchException(status);
            }
        }
    }
}
