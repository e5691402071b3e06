using System;

namespace Quickmarch
{
    /// <summary>The settings of a session. Peers play together only if they give the same game and version. A null has its default.</summary>
    public sealed record Config(string Game, string Version)
    {
        /// <summary>Bytes that identify the game's maps and data. Peers play together only if they give the same.</summary>
        public byte[]? ContentHash { get; init; }

        /// <summary>The name that the others see.</summary>
        public string? PlayerName { get; init; }

        /// <summary>The file of the player's lasting key, which is made if it is not there.</summary>
        public string? IdentityFile { get; init; }

        /// <summary>What a host asks for, or a joiner gives. It is never sent.</summary>
        public string? Password { get; init; }

        /// <summary>What a joiner shows to a host that reviews joins.</summary>
        public byte[]? Credentials { get; init; }

        /// <summary>Joins only the host that has this key.</summary>
        public string? HostKey { get; init; }

        /// <summary>Joins to watch, before or during a match.</summary>
        public bool Spectate { get; init; }

        /// <summary>Such as <c>wss://rooms.example.org</c>. No server is contacted unless it is named here.</summary>
        public string? RoomServer { get; init; }

        /// <summary>Host: the code to use, in place of a random one.</summary>
        public string? RoomCode { get; init; }

        /// <summary>Host: lists the room on its room server.</summary>
        public bool IsPublic { get; init; }

        /// <summary>Host: up to 127 bytes that the list shows of a public room.</summary>
        public byte[]? RoomDetails { get; init; }

        /// <summary>Such as <c>stun.example.org:3478</c>.</summary>
        public string? StunServer { get; init; }

        /// <summary>Such as <c>turns:example.org:443</c>.</summary>
        public string? TurnServer { get; init; }

        /// <summary>The user name for the TURN server.</summary>
        public string? TurnUser { get; init; }

        /// <summary>The password for the TURN server.</summary>
        public string? TurnPassword { get; init; }

        /// <summary>Host: the first settings of the match, in up to 4,093 bytes.</summary>
        public byte[]? MatchSettings { get; init; }

        /// <summary>Host: a save, from which the first match goes on.</summary>
        public byte[]? Save { get; init; }

        /// <summary>Host: from 1 to 32, or with a referee to 128. The default is 2.</summary>
        public int? Seats { get; init; }

        /// <summary>Host: how many may watch, up to 31.</summary>
        public int Spectators { get; init; }

        /// <summary>Host: how long each tick is held back from spectators.</summary>
        public TimeSpan SpectatorDelay { get; init; }

        /// <summary>Host: ticks in a second, from 1 to 120. The default is 60.</summary>
        public int? TickRate { get; init; }

        /// <summary>Host: keeps turns at this length. By default they follow the network.</summary>
        public TimeSpan? FixedTurn { get; init; }

        /// <summary>Host: the longest delay that all take on for a minority. The default is 250 ms.</summary>
        public TimeSpan? SharedDelay { get; init; }

        /// <summary>Host: how long the match halts for one player in all, before that one trails. The default is 2 s.</summary>
        public TimeSpan? Patience { get; init; }

        /// <summary>Host: the least speed to which a slow machine can bring the match. The default is 25.</summary>
        public int? SlowestSpeedPercent { get; init; }

        /// <summary>Host: checksums the state after every so many ticks. The default is 1.</summary>
        public int? ChecksumEvery { get; init; }

        /// <summary>Host: what becomes of a peer that has desynced.</summary>
        public Recovery OnDesync { get; init; }

        /// <summary>Host: how long players have to load. The default is two minutes.</summary>
        public TimeSpan? LoadingTime { get; init; }

        /// <summary>Host: waits for <see cref="Session.Start"/>. By default a match starts when no seat is open and all are ready.</summary>
        public bool ManualStart { get; init; }

        /// <summary>Host: holds each joiner until the game has answered its request.</summary>
        public bool ReviewJoins { get; init; }

        /// <summary>Host: lets a new player take an open or an AI's seat in a running match.</summary>
        public bool DropIn { get; init; }

        /// <summary>Host: runs the game and relays, and takes no seat.</summary>
        public bool Referee { get; init; }

        /// <summary>Host: links the players to the referee alone.</summary>
        public bool Star { get; init; }

        /// <summary>Host: its state counts as right in a tie. By default the ticks are run again.</summary>
        public bool TrustHost { get; init; }

        /// <summary>How long a joiner waits for the host's first answer. The default is 10 s.</summary>
        public TimeSpan? ConnectTimeout { get; init; }

        /// <summary>How long a peer may be silent before it counts as gone. The default is 10 s.</summary>
        public TimeSpan? SilenceTimeout { get; init; }

        /// <summary>How long this peer looks for a match that it has lost. The default is three minutes.</summary>
        public TimeSpan? RejoinTimeout { get; init; }

        /// <summary>For trying a game alone: each datagram that arrives is held back for so long.</summary>
        public TimeSpan SimulatedLag { get; init; }

        /// <summary>It is held back by up to so much more.</summary>
        public TimeSpan SimulatedJitter { get; init; }

        /// <summary>So many in a hundred are lost.</summary>
        public int SimulatedLossPercent { get; init; }

        /// <summary>It leaves out the passwords.</summary>
        public override string ToString() => $"Config {{ Game = {Game}, Version = {Version} }}";
    }
}
