// The game of herd.rs. Its arguments are the host's address, and a ticket file with which it rejoins if that is there.
using System;
using System.IO;
using System.Runtime.InteropServices;
using Quickmarch;

internal sealed class Herd : IGame
{
    private const uint TicksAfterRejoin = 60;
    private readonly Unit[] _units = new Unit[16];
    private Rng _rng;
    private uint _lastTick, _orders;

    public void RunTick(Tick tick)
    {
        foreach (var change in tick.Changes)
        {
            _lastTick = change.Kind == ChangeKind.Rejoined ? tick.Number + TicksAfterRejoin : _lastTick;
        }
        foreach (var command in tick.Commands)
        {
            if (command.Bytes.Length == 3 && command.Bytes[0] < 4)
            {
                ref var unit = ref _units[(command.Seat * 4) + command.Bytes[0]];
                unit.X += command.Bytes[1];
                unit.Y += command.Bytes[2];
                _orders |= 1u << command.Seat;
            }
        }
        _units[_rng.Below(_units.Length)].Hp++;
        if (tick.Number == _lastTick)
        {
            tick.Finish();
        }
    }

    public void Snapshot(SnapshotWriter writer)
    {
        writer.Write(BitConverter.GetBytes(_rng.State));
        writer.Write(BitConverter.GetBytes(_lastTick));
        writer.Write(BitConverter.GetBytes(_orders));
        writer.Write(MemoryMarshal.AsBytes(_units.AsSpan()));
    }

    public void Restore(ReadOnlySpan<byte> snapshot, string gameVersion)
    {
        _rng = new Rng(BitConverter.ToUInt64(snapshot));
        (_lastTick, _orders) = (BitConverter.ToUInt32(snapshot[8..]), BitConverter.ToUInt32(snapshot[12..]));
        snapshot[16..].CopyTo(MemoryMarshal.AsBytes(_units.AsSpan()));
    }

    private static void Main(string[] args)
    {
        var (herd, config, rejoins) = (new Herd(), new Config("herd", "1"), File.Exists(args[1]));
        using var session = rejoins ? Session.Rejoin(File.ReadAllBytes(args[1]), config) : Session.Join(args[0], config);
        if (!rejoins)
        {
            session.SetReady(true);
        }
        while (true)
        {
            session.Wait(TimeSpan.FromSeconds(1));
            foreach (var next in session.Events())
            {
                switch (next)
                {
                    case SessionEvent.Loading(var setup):
                        herd._rng = new Rng(setup.Seed);
                        session.Loaded(herd);
                        break;
                    case SessionEvent.Ticket(var ticket):
                        Files.WriteTicket(ticket, args[1]);
                        break;
                    case SessionEvent.Rejoined rejoined:
                        Console.WriteLine($"rejoined after tick {rejoined.Tick}");
                        break;
                    case SessionEvent.Finished(var end, _):
                        Console.WriteLine($"C#, {(end.Result == MatchResult.Agreed ? "agreed" : "not agreed")}, checksum {end.Checksum:x16}");
                        return;
                    case SessionEvent.Ended ended:
                        throw new IOException(ended.Text);
                }
            }
            if (session.Advance(herd) > 0)
            {
                session.TrySubmit(new byte[] { 2, 5, 6 });
            }
        }
    }

    private struct Unit
    {
        public int X, Y, Hp;
    }
}
