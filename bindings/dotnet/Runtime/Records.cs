using System;
using System.Collections.Generic;

namespace Quickmarch
{
    /// <summary>Who is here, and what is to be played. A peer is a machine, and a seat is a side, numbered by its index.</summary>
    public sealed record Lobby(int Host, byte[] Settings, IReadOnlyList<Member> Members, IReadOnlyList<Seat> Seats, uint SavedTick);

    /// <summary>One peer in a lobby. Its identity, if it has one, is proven.</summary>
    public sealed record Member(int Peer, int? Seat, string Name, string? Identity, MemberKind Kind, bool IsReady);

    /// <summary>One side in a match. The peer is the player, or runs the AI.</summary>
    public sealed record Seat(Occupant Occupant, int? Peer, byte[] Settings);

    /// <summary>What the first state is built from. All but <c>OwnPeer</c> and <c>OwnSeat</c> is the same on every peer.</summary>
    public sealed record MatchSetup(ulong Seed, int TickRate, int OwnPeer, int? OwnSeat, IReadOnlyList<int> PlayedSeats, Lobby Lobby);

    /// <summary>A change in who holds a seat, or in the match's clock.</summary>
    public sealed record Change(ChangeKind Kind, int? Seat, int? Peer, DropReason Reason, int SpeedPercent);

    /// <summary>A request to pause, to resume or for another speed.</summary>
    public sealed record Petition(ChangeKind Kind, int Peer, int SpeedPercent, int? PausedBy, TimeSpan PausedFor);

    /// <summary>How the match's clock runs. It is slower than was chosen if a machine cannot keep up.</summary>
    public sealed record Pace(int? PausedBy, int ChosenPercent, int SpeedPercent, int? SlowedBy);

    /// <summary>A player for whom the match is waiting, and how long until it goes on without.</summary>
    public sealed record Awaited(int Peer, WaitReason Reason, TimeSpan? GoesOnIn);

    /// <summary>Figures for a lobby screen or an overlay. A command waits for two turns.</summary>
    public sealed record Stats(Phase Phase, int? OwnPeer, uint Tick, TimeSpan TurnLength, ulong Checksum, string? LocalAddress, string? RoomCode,
        string PublicKey, Pace Pace, IReadOnlyList<int> Trailing, IReadOnlyList<Link> Links);

    /// <summary>The link to one peer. Its loss is from 0 to 1.</summary>
    public sealed record Link(int Peer, TimeSpan RoundTrip, TimeSpan Jitter, float Loss, bool IsRelayed);

    /// <summary>Who has desynced, when, and in which fields. Only the minority has a report, a file with both states.</summary>
    public sealed record Diagnosis(string Text, uint Tick, IReadOnlyList<int> Minority, IReadOnlyList<int> Majority, IReadOnlyList<Difference> Differences, byte[] Report);

    /// <summary>One field that differs, such as <c>units[12].hp</c>.</summary>
    public sealed record Difference(string Path, string MajorityValue, string MinorityValue);

    /// <summary>How a match has ended.</summary>
    public sealed record MatchEnd(MatchResult Result, uint Tick, ulong Checksum, IReadOnlyList<int> ConfirmedBy);

    /// <summary>What the signatures of a result prove. Count it only if its end is agreed.</summary>
    public sealed record ProvenResult(MatchEnd End, string Game, string GameVersion, byte[] MatchHash, byte[] Settings, byte[] Outcome,
        IReadOnlyList<Participant> Participants, bool IsRefereed);

    /// <summary>One peer of a signed result.</summary>
    public sealed record Participant(int Peer, int? Seat, string Name, string? Identity, bool HasSigned, bool HasConceded);

    /// <summary>A public room. Join its code, with its key in <see cref="Config.HostKey"/>.</summary>
    public sealed record Room(string Code, string HostKey, string HostName, byte[] Details, int Players, int Seats, bool HasPassword);
}
