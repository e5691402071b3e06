using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;
using Quickmarch;

// A command is one letter.
internal sealed class Units : IDescribedGame, IPermittingGame
{
    public int[] Hp { get; } = new int[5];

    public int Hidden { get; set; }

    public List<Change> Changes { get; } = new();

    public void RunTick(Tick tick)
    {
        Changes.AddRange(tick.Changes);
        foreach (var command in tick.Commands)
        {
            switch ((char)command.Bytes.ToArray()[0])
            {
                case 'h': Hp[command.Seat] += 1 + Hidden; break;
                case 'r': Hidden++; break;
                case 'b': Hp[4] = 1; break;
                case 'f': tick.Finish(new byte[] { 7 }); break;
                case 'c': tick.Eject(command.Seat); break;
                default: throw new FormatException("out of arrows");
            }
        }
    }

    public void Snapshot(SnapshotWriter writer) => writer.Write(MemoryMarshal.AsBytes(new Span<int>(Hp)));

    public void Restore(ReadOnlySpan<byte> snapshot, string gameVersion) => snapshot.CopyTo(MemoryMarshal.AsBytes(new Span<int>(Hp)));

    public string Describe() => "{\"units\": [" + string.Join(",", Hp.Select(hp => $"{{\"hp\": {hp}}}")) + "]}";

    public bool Permits(Petition petition) => petition.Kind != ChangeKind.Paused || Hp[4] == 0;
}

// All peers that are open run their frames together.
internal sealed class Peer : IDisposable
{
    private static readonly List<Peer> s_open = new();
    private readonly List<SessionEvent> _unseen = new();

    public Peer(Session session)
    {
        Session = session;
        s_open.Add(this);
    }

    public static Config Config { get; } = new("tests", "1");

    public Session Session { get; }

    public Units Game { get; } = new();

    public string? RecordsTo { get; set; }

    public static Peer Host(Config config) => new(Session.Host("127.0.0.1:0", config));

    public static void Until(Func<bool> condition)
    {
        for (int frame = 0; !condition(); frame++)
        {
            Check.That(frame < 20_000);
            Thread.Sleep(2);
            s_open.ForEach(peer => peer.RunFrame());
        }
    }

    public static void Start(params Peer[] peers)
    {
        Until(() => peers.All(peer => peer.Session.GetLobby()?.Members.Count == peers.Length));
        Array.ForEach(peers, peer => peer.Session.SetReady(true));
        Array.ForEach(peers, peer => peer.Next<SessionEvent.Started>());
    }

    public Peer Invite(Config config) => new(Session.Join(Session.GetStats().LocalAddress!, config));

    public void Order(char command) => Session.Submit(new[] { (byte)command });

    public T Next<T>() where T : SessionEvent
    {
        Until(() => _unseen.OfType<T>().Any());
        var found = _unseen.OfType<T>().Last();
        _unseen.RemoveAll(seen => seen is T);
        return found;
    }

    public void Dispose()
    {
        s_open.Remove(this);
        Session.Dispose();
    }

    private void RunFrame()
    {
        Session.Advance(Game);
        foreach (var next in Session.Events())
        {
            _unseen.Add(next);
            if (next is SessionEvent.Loading)
            {
                if (RecordsTo != null)
                {
                    Session.Record(RecordsTo);
                }
                Session.Loaded(Game);
            }
        }
    }
}

internal static class Check
{
    public static void That(bool holds, object? seen = null)
    {
        if (!holds)
        {
            throw new InvalidOperationException($"a check has failed: {seen}");
        }
    }

    public static T Throws<T>(Action action, string words) where T : Exception
    {
        try
        {
            action();
        }
        catch (T exception)
        {
            That(exception.Message.Contains(words), exception.Message);
            return exception;
        }
        throw new InvalidOperationException($"nothing was thrown, where \"{words}\" was due");
    }
}
