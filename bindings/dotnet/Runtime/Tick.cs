using System;
using System.Collections.Generic;
using Quickmarch.Interop;

namespace Quickmarch
{
    /// <summary>All that happens on one tick. It is the same on every peer, but for <see cref="Mode"/>.</summary>
    public readonly unsafe ref struct Tick
    {
        // As a ref struct, this cannot outlive the callback for which the pointer is valid.
        private readonly QmTick* _tick;

        internal Tick(QmTick* tick) => _tick = tick;

        /// <summary>The first is 1.</summary>
        public uint Number => _tick->Number;

        /// <summary>Why the tick is run.</summary>
        public TickMode Mode => _tick->Mode;

        /// <summary>The commands in their agreed order, for <c>foreach</c>.</summary>
        public Commands Commands => new(_tick);

        /// <summary>What changes before the commands.</summary>
        public IReadOnlyList<Change> Changes => _tick->ChangeCount == UIntPtr.Zero ? Array.Empty<Change>() : ReadChanges(_tick);

        /// <summary>Makes this the last tick. The outcome says how the match came out, and the players sign it.</summary>
        public void Finish(ReadOnlySpan<byte> outcome = default)
        {
            fixed (byte* data = &Views.First(outcome))
            {
                QuickmarchException.Check(Native.qm_tick_finish(_tick, Views.Bytes(data, outcome.Length)));
            }
        }

        /// <summary>Takes a seat from its holder as of the next tick, as for cheating.</summary>
        public void Eject(int seat) => QuickmarchException.Check(Native.qm_tick_eject(_tick, seat));

        private static Change[] ReadChanges(QmTick* tick) => Views.List(tick->ChangeCount, index =>
        {
            var it = tick->Changes[index];
            return new Change(it->Kind, Views.Id(it->Seat), Views.Id(it->Peer), it->Reason, (int)it->SpeedPercent);
        });
    }

    /// <summary>What one seat has ordered.</summary>
    public readonly ref struct Command
    {
        internal Command(int seat, ReadOnlySpan<byte> bytes)
        {
            Seat = seat;
            Bytes = bytes;
        }

        /// <summary>The library has checked that the sender holds this seat.</summary>
        public int Seat { get; }

        /// <summary>Whatever the sender has submitted, so check it.</summary>
        public ReadOnlySpan<byte> Bytes { get; }
    }

    /// <summary>Goes through the commands of a tick, and allocates nothing.</summary>
    public unsafe ref struct Commands
    {
        private readonly QmTick* _tick;
        private int _index;

        internal Commands(QmTick* tick)
        {
            _tick = tick;
            _index = -1;
        }

        /// <summary>How many there are.</summary>
        public readonly int Count => (int)_tick->CommandCount;

        /// <summary>The present one.</summary>
        public readonly Command Current => _index >= 0 && _index < Count
            ? new(_tick->Commands[_index]->Seat, Views.Span(_tick->Commands[_index]->Bytes))
            : throw new InvalidOperationException("there is no present command");

        /// <summary>For <c>foreach</c>.</summary>
        public readonly Commands GetEnumerator() => this;

        /// <summary>Moves to the next one, if there is one.</summary>
        public bool MoveNext() => ++_index < Count;
    }
}
