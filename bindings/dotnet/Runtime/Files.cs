using System;
using Quickmarch.Interop;
using static Quickmarch.QuickmarchException;

namespace Quickmarch
{
    /// <summary>Tickets, saves and signed results.</summary>
    public static unsafe class Files
    {
        /// <summary>Writes a ticket, so that a crash leaves the old one or this one. It holds a private key.</summary>
        public static void WriteTicket(ReadOnlySpan<byte> ticket, string path)
        {
            fixed (byte* data = &Views.First(ticket))
            {
                Check(Native.qm_write_ticket(Views.Bytes(data, ticket.Length), path));
            }
        }

        /// <summary>Writes a save, so that a crash or a full disk leaves whatever was there before.</summary>
        public static void WriteSave(ReadOnlySpan<byte> save, string path)
        {
            fixed (byte* data = &Views.First(save))
            {
                Check(Native.qm_write_save(Views.Bytes(data, save.Length), path));
            }
        }

        /// <summary>Checks a signed result, with no network and no game. The referee is the identity of one that you trust.</summary>
        public static ProvenResult VerifyResult(ReadOnlySpan<byte> result, string? referee = null)
        {
            fixed (byte* data = &Views.First(result))
            {
                Check(Native.qm_result_verify(Views.Bytes(data, result.Length), referee, out var owner, out var proven));
                using (owner)
                {
                    return Views.Proven(proven);
                }
            }
        }
    }
}
