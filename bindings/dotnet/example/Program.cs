// A whole networked game. Run it with `host 127.0.0.1:7000`, and with `join 127.0.0.1:7000`.
using System;
using Quickmarch;

internal sealed class TugOfWar : IGame
{
    private int _rope;

    public void RunTick(Tick tick)
    {
        foreach (var command in tick.Commands)
        {
            if (command.Bytes.Length == sizeof(int)) // it comes from the network, and could be anything
            {
                int pull = Math.Clamp(BitConverter.ToInt32(command.Bytes), 0, 5);
                _rope += command.Seat == 0 ? pull : -pull;
            }
        }
        if (Math.Abs(_rope) >= 500)
        {
            tick.Finish();
        }
    }

    public void Snapshot(SnapshotWriter writer) => writer.Write(BitConverter.GetBytes(_rope));

    public void Restore(ReadOnlySpan<byte> snapshot, string gameVersion) => _rope = BitConverter.ToInt32(snapshot);

    private static void Main(string[] args)
    {
        var (game, config, hosts) = (new TugOfWar(), new Config("tug of war", "1.0"), args[0] == "host");
        using var session = hosts ? Session.Host(args[1], config) : Session.Join(args[1], config);
        session.SetReady(true);
        while (true)
        {
            session.Wait(TimeSpan.FromSeconds(1)); // a game with a window draws a frame here
            foreach (var next in session.Events())
            {
                switch (next)
                {
                    case SessionEvent.Loading:
                        session.Loaded(game);
                        break;
                    case SessionEvent.Finished(var end, _):
                        string result = end.Result == MatchResult.Agreed ? "agreed" : "not agreed";
                        Console.WriteLine($"rope at {game._rope}, {result}, checksum {end.Checksum:x16}");
                        return;
                    case SessionEvent.Ended ended:
                        Console.WriteLine(ended.Text);
                        return;
                }
            }
            if (session.Advance(game) > 0)
            {
                session.TrySubmit(BitConverter.GetBytes(hosts ? 5 : 1));
            }
        }
    }
}
