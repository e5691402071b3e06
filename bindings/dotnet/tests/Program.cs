// Its arguments are a room server and quickmarch.h. It writes its files into the current directory.
using System;
using System.IO;
using System.Linq;
using System.Text.RegularExpressions;
using Quickmarch;

internal static class Program
{
    private static void Main(string[] args)
    {
        EnumsAndStructsAreThoseOfTheHeader(File.ReadAllText(args[1]));
        Numbers();
        Mistakes();
        SyncTest();
        ALobbyWithAPasswordAReviewAndAnAi();
        PausesSavesAndASpectatorUnderLag();
        ADesyncARejoinAResultAndAReplay();
        Rooms(args[0]);
        Console.WriteLine("the C# tests have passed");
    }

    private static void EnumsAndStructsAreThoseOfTheHeader(string header)
    {
        header = Regex.Replace(header, @"/\*.*?\*/", "", RegexOptions.Singleline);
        var types = typeof(Session).Assembly.GetTypes();
        var declared = Regex.Matches(header, @"typedef (enum|struct) Qm(\w+) \{(.*?)\}", RegexOptions.Singleline);
        Check.That(declared.Count > 30);
        foreach (Match it in declared.Where(it => it.Groups[2].Value is not ("Vec2" or "Rng")))
        {
            var (isEnum, name, body) = (it.Groups[1].Value == "enum", it.Groups[2].Value, it.Groups[3].Value);
            var type = types.Single(type => type.Name == (isEnum ? name : "Qm" + name) && type.IsEnum == isEnum);
            var ours = isEnum ? Enum.GetNames(type).Select(variant => "Qm" + name + variant) : type.GetFields().Select(field => field.Name);
            var theirs = Regex.Matches(body, isEnum ? @"(QM_\w+)" : @"(\w+)(;|\)\()").Select(found => found.Groups[1].Value.Replace("_", ""));
            Check.That(ours.SequenceEqual(theirs, StringComparer.OrdinalIgnoreCase), name);
        }
    }

    private static void Numbers()
    {
        var corner = new Vec2(3, 4);
        Check.That(corner.Length() == 5 && ((Fixed)25).Sqrt() == 5 && Fixed.Ratio(-1, 2).Floor() == -1);
        Check.That(default(Vec2).MoveToward(corner, Fixed.Ratio(5, 2)) == corner * Fixed.Ratio(1, 2));
        Check.That(corner.Rotated(Angle.FromDegrees(90)) == new Vec2(-4, 3) && corner.IsWithin(5, default) && !corner.IsWithin(4, default));
        var rng = new Rng(0);
        // SplitMix64's published first outputs.
        Check.That(rng.Next() == 0xe220a8397b1dcdaf && rng.Next() == 0x6e789e6aa1b965f4);
    }

    private static void Mistakes()
    {
        Check.That(Check.Throws<QuickmarchException>(() => Session.Offline(Peer.Config with { TickRate = 500 }), "from 1 to 120").Status == Status.CannotOpen);
        Check.Throws<ArgumentOutOfRangeException>(() => Session.Offline(Peer.Config with { Seats = 0 }), "1 or more");
        Check.Throws<ArgumentException>(() => Session.Offline(Peer.Config with { Password = "a\0b" }), "NUL");
        Check.Throws<QuickmarchException>(() => Session.Host(null!, Peer.Config), "`listen` is null");
        Check.Throws<QuickmarchException>(() => Session.Rejoin(new byte[9], Peer.Config), "not a rejoin ticket");

        var alone = new Peer(Session.Offline(Peer.Config with { Seats = 1 }));
        Check.That(!alone.Session.TrySubmit(new byte[1]));
        Peer.Start(alone);
        GC.Collect();
        alone.Order('?');
        Check.That(Check.Throws<FormatException>(() => Peer.Until(() => false), "out of arrows").StackTrace!.Contains("RunTick"));
        Check.That(alone.Next<SessionEvent.Ended>().Ending == Ending.GameFailed);
        alone.Dispose();
        alone.Dispose();
        Check.Throws<ObjectDisposedException>(() => alone.Session.Advance(alone.Game), "");
    }

    private static void SyncTest()
    {
        static void Run(char second) =>
            Determinism.SyncTest(() => new Units(), (_, _) => new[] { (0, new[] { (byte)'h' }), (1, new[] { (byte)second }) }, 20);
        Run('h');
        Check.Throws<QuickmarchException>(() => Run('r'), "after tick 2. units[0].hp is 3 here, 2 there");
        Check.Throws<FormatException>(() => Run('?'), "out of arrows");
    }

    private static void ALobbyWithAPasswordAReviewAndAnAi()
    {
        var locked = Peer.Config with { Password = "open sesame" };
        using var host = Peer.Host(locked with { Seats = 3, ReviewJoins = true, ManualStart = true, MatchSettings = new byte[] { 9 } });
        using var stranger = host.Invite(Peer.Config);
        Check.That(stranger.Next<SessionEvent.Ended>().Ending == Ending.WrongPassword);
        using var guest = host.Invite(locked with { PlayerName = "Ærø", Credentials = new byte[] { 4 } });
        var request = host.Next<SessionEvent.JoinRequest>();
        Check.That(request.Name == "Ærø" && request.Credentials.Single() == 4 && !request.Spectates, request);
        host.Session.Accept(request.Request);
        guest.Next<SessionEvent.LobbyChanged>();
        Check.That(guest.Session.GetLobby()!.Settings.Single() == 9);
        guest.Session.SetMatchSettings(new byte[] { 1 });
        guest.Next<SessionEvent.Vetoed>();
        host.Session.SetSeat(2, Occupant.Ai, host.Session.GetStats().OwnPeer);
        guest.Session.SetSeatSettings(1, new byte[] { 5 });
        Peer.Until(() => guest.Session.GetLobby()!.Seats[1].Settings.Length == 1);
        guest.Session.Send(new byte[] { 6 });
        Check.That(host.Next<SessionEvent.Message>().Bytes.Single() == 6);
        guest.Session.SetReady(true);
        Peer.Until(() => host.Session.GetLobby()!.Members[1].IsReady);
        host.Session.Start();
        host.Next<SessionEvent.Started>();
        host.Session.Submit(new[] { (byte)'h' }, seat: 2);
        Peer.Until(() => guest.Game.Hp[2] == 1);
        guest.Order('c');
        Check.That(guest.Next<SessionEvent.Ended>().Reason == DropReason.Ejected);
    }

    private static MatchEnd Finish(params Peer[] peers)
    {
        peers[0].Order('f');
        var ends = peers.Select(peer => peer.Next<SessionEvent.Finished>().End).ToList();
        Check.That(ends.All(end => end.Result == MatchResult.Agreed && end.Checksum == ends[0].Checksum));
        return ends[0];
    }

    private static void PausesSavesAndASpectatorUnderLag()
    {
        using var host = Peer.Host(Peer.Config with { Spectators = 1, SimulatedLag = TimeSpan.FromMilliseconds(40) });
        using var guest = host.Invite(Peer.Config);
        Peer.Start(host, guest);
        Check.That(guest.Session.GetStats().Links.Single().RoundTrip.TotalMilliseconds >= 39);
        guest.Session.Pause();
        Check.That(host.Next<SessionEvent.PaceChanged>().Pace.PausedBy == guest.Session.GetStats().OwnPeer);
        host.Session.Resume();
        host.Order('b');
        guest.Order('h');
        Peer.Until(() => guest.Game.Hp[4] == 1 && guest.Game.Hp[1] == 1);
        guest.Session.Pause();
        guest.Next<SessionEvent.Denied>();
        using var spectator = host.Invite(Peer.Config with { Spectate = true });
        guest.Session.Save();
        Files.WriteSave(host.Next<SessionEvent.Saved>().Bytes, "match.save");
        spectator.Next<SessionEvent.Restored>();
        Finish(host, guest, spectator);

        using var resumer = Peer.Host(Peer.Config with { Save = File.ReadAllBytes("match.save") });
        using var returner = resumer.Invite(Peer.Config);
        Peer.Start(resumer, returner);
        Check.That(returner.Game.Hp[1] == 1);
    }

    private static void ADesyncARejoinAResultAndAReplay()
    {
        using var host = Peer.Host(Peer.Config with { Seats = 3 });
        host.RecordsTo = "match.replay";
        using Peer guest = host.Invite(Peer.Config), third = host.Invite(Peer.Config);
        Peer.Start(host, guest, third);
        Peer.Until(() => guest.Session.GetStats().Tick > 5);
        host.Order('h');
        guest.Game.Hp[3] = 99;
        Check.That(host.Next<SessionEvent.Diagnosed>().Diagnosis.Differences.Single() == new Difference("units[3].hp", "0", "99"));
        guest.Next<SessionEvent.Repaired>();

        Files.WriteTicket(third.Next<SessionEvent.Ticket>().Bytes, "match.ticket");
        using var returner = new Peer(Session.Rejoin(File.ReadAllBytes("match.ticket"), Peer.Config));
        returner.Next<SessionEvent.Rejoined>();
        Peer.Until(() => host.Game.Changes.Any(change => change.Kind == ChangeKind.Rejoined));
        var end = Finish(host, guest, returner);

        byte[] result = host.Next<SessionEvent.ResultSigned>().Bytes;
        var proven = Files.VerifyResult(result);
        Check.That(proven.End.Checksum == end.Checksum && proven.Outcome.Single() == 7 && proven.Participants.Count == 3, proven);
        result[40] ^= 1;
        Check.Throws<QuickmarchException>(() => Files.VerifyResult(result), "");

        host.Next<SessionEvent.Recorded>();
        using var replay = new Replay("match.replay");
        var viewer = new Units();
        replay.Verify(viewer);
        replay.Seek(viewer, end.Tick - 1);
        Check.That(replay.RunTick(viewer) == replay.LastTick && Determinism.Checksum(viewer) == end.Checksum && replay.RunTick(viewer) == null);
        viewer.Hidden = 1;
        Check.That(Check.Throws<QuickmarchException>(() => replay.Verify(viewer), "checksum").Status == Status.Mismatch);
    }

    private static void Rooms(string server)
    {
        var config = Peer.Config with { RoomServer = server };
        using var host = Peer.Host(config with { IsPublic = true, RoomDetails = new byte[] { 3 } });
        using var browser = new Browser(config);
        Peer.Until(() => browser.GetRooms()?.Count == 1);
        var room = browser.GetRooms()![0];
        Check.That(room.Code == host.Session.GetStats().RoomCode && room.Details.Single() == 3, room);
        using var search = new QuickMatch("127.0.0.1:0", config);
        Session? found = null;
        Peer.Until(() => (found = search.Poll()) != null);
        using var guest = new Peer(found!);
        Peer.Start(host, guest);
    }
}
