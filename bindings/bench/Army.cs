// The benchmark of army.rs.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.InteropServices;
using Quickmarch;

internal sealed class Army : IGame
{
    private const int Frames = 1000;
    private readonly (int X, int Y, int Hp, int Target)[] _units = new (int, int, int, int)[1000];

    public void RunTick(Tick tick)
    {
        foreach (var command in tick.Commands)
        {
            _units[tick.Number % 1000].X += command.Bytes[0];
        }
    }

    public void Snapshot(SnapshotWriter writer) => writer.Write(MemoryMarshal.AsBytes(_units.AsSpan()));

    public void Restore(ReadOnlySpan<byte> snapshot, string gameVersion) => snapshot.CopyTo(MemoryMarshal.AsBytes(_units.AsSpan()));

    private static void Main()
    {
        var (army, frames, command) = (new Army(), new List<long>(Frames), new byte[] { 1 });
        using var session = Session.Offline(new Config("army", "1") { Seats = 1, TickRate = 120 });
        session.SetReady(true);
        for (var next = session.NextEvent(); next is not SessionEvent.Started; next = session.NextEvent())
        {
            if (next is SessionEvent.Loading)
            {
                session.Loaded(army);
            }
        }
        session.SetSpeed(400);
        while (frames.Count < Frames)
        {
            session.Wait(TimeSpan.FromSeconds(1));
            long began = Stopwatch.GetTimestamp();
            int ticks = session.Advance(army);
            while (session.NextEvent() != null) { }
            session.Submit(command);
            if (ticks == 1)
            {
                frames.Add(Stopwatch.GetTimestamp() - began);
            }
        }
        frames.Sort();
        Console.WriteLine(frames[Frames / 2] * 1_000_000_000 / Stopwatch.Frequency);
    }
}
