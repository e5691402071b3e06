using System.Collections.Generic;

namespace Quickmarch
{
    /// <summary>Something that the game may want to act on or show. Switch on its type.</summary>
    public abstract record SessionEvent
    {
        /// <summary>Read <see cref="Session.GetLobby"/> again.</summary>
        public sealed record LobbyChanged : SessionEvent;

        /// <summary>A peer is no longer a member.</summary>
        public sealed record Departed(int Peer, DropReason Reason) : SessionEvent;

        /// <summary>Another peer, which may be this one, is the host now.</summary>
        public sealed record HostChanged(int Peer) : SessionEvent;

        /// <summary>Somebody wants in. Call <see cref="Session.Accept"/> or <see cref="Session.Decline"/>.</summary>
        public sealed record JoinRequest(ulong Request, string Name, string? Identity, byte[] Credentials, bool Spectates) : SessionEvent;

        /// <summary>The host did not make a change that this peer asked for.</summary>
        public sealed record Vetoed(string Reason) : SessionEvent;

        /// <summary>Others can now join by the code in <see cref="Session.GetStats"/>.</summary>
        public sealed record RoomOpened : SessionEvent;

        /// <summary>Something has happened with a room, STUN or TURN server.</summary>
        public sealed record Network(string Text) : SessionEvent;

        /// <summary>Build the first state, and call <see cref="Session.Loaded"/>.</summary>
        public sealed record Loading(MatchSetup Setup) : SessionEvent;

        /// <summary>The match has begun.</summary>
        public sealed record Started : SessionEvent;

        /// <summary>What a rejoin needs after a crash. Store it in place of the last, with <see cref="Files.WriteTicket"/>.</summary>
        public sealed record Ticket(byte[] Bytes) : SessionEvent;

        /// <summary>The match was paused or resumed, or its speed has changed.</summary>
        public sealed record PaceChanged(Pace Pace) : SessionEvent;

        /// <summary>The game did not permit a request of this peer's.</summary>
        public sealed record Denied : SessionEvent;

        /// <summary>Another member has sent us this.</summary>
        public sealed record Message(int Peer, byte[] Bytes) : SessionEvent;

        /// <summary>So many bytes of a save or a snapshot have arrived.</summary>
        public sealed record Download(ulong Received, ulong Total) : SessionEvent;

        /// <summary>The game has halted for these players.</summary>
        public sealed record Waiting(IReadOnlyList<Awaited> Awaited) : SessionEvent;

        /// <summary>The game runs again.</summary>
        public sealed record WaitOver : SessionEvent;

        /// <summary>The match no longer waits for a player, who plays on with more delay.</summary>
        public sealed record Trailing(int Peer, string Reason) : SessionEvent;

        /// <summary>That player no longer trails.</summary>
        public sealed record InStep(int Peer) : SessionEvent;

        /// <summary>This peer trails, and runs the ticks from this one on again, as the others ran them.</summary>
        public sealed record TakenBack(uint Tick) : SessionEvent;

        /// <summary>Our state differs from a peer's. For a player, a diagnosis follows.</summary>
        public sealed record Desync(int Peer, uint Tick) : SessionEvent;

        /// <summary>The players have found out who has desynced, and where.</summary>
        public sealed record Diagnosed(Diagnosis Diagnosis) : SessionEvent;

        /// <summary>A player that had desynced has the right state again.</summary>
        public sealed record Repaired(int Peer, uint Tick) : SessionEvent;

        /// <summary>Store this save with <see cref="Files.WriteSave"/>.</summary>
        public sealed record Saved(byte[] Bytes, uint Tick) : SessionEvent;

        /// <summary>The match was to be saved, and this peer has no save of it.</summary>
        public sealed record SaveFailed(string Reason) : SessionEvent;

        /// <summary>The whole replay has been written.</summary>
        public sealed record Recorded : SessionEvent;

        /// <summary>The recording has stopped. What was written can be played.</summary>
        public sealed record RecordingFailed(string Reason) : SessionEvent;

        /// <summary>A Rust peer gave a command that is not bytes. Every peer has skipped it.</summary>
        public sealed record BadCommand(int Seat, uint Tick) : SessionEvent;

        /// <summary>The match is over, and the session is back in its lobby. Our commands from <c>FirstUnrun</c> on did not run.</summary>
        public sealed record Finished(MatchEnd End, ulong FirstUnrun) : SessionEvent;

        /// <summary>The result with the signatures, for <see cref="Files.VerifyResult"/>. It comes within three seconds of the end.</summary>
        public sealed record ResultSigned(byte[] Bytes) : SessionEvent;

        /// <summary>The others have ended the match without this peer.</summary>
        public sealed record FinishedElsewhere(MatchEnd End) : SessionEvent;

        /// <summary>Too few players answer, and this one waits. It can save, or play on.</summary>
        public sealed record Isolated : SessionEvent;

        /// <summary>This side plays on without a quorum, so its result will be unconfirmed.</summary>
        public sealed record PlayingOn : SessionEvent;

        /// <summary>It has a quorum again.</summary>
        public sealed record QuorumRestored : SessionEvent;

        /// <summary>This peer is out of the match, and on its way back.</summary>
        public sealed record Rejoining : SessionEvent;

        /// <summary>The game's state has been replaced by that of this tick.</summary>
        public sealed record Restored(uint Tick) : SessionEvent;

        /// <summary>This player has its seats again. Its commands from <c>FirstUnrun</c> on did not run.</summary>
        public sealed record Rejoined(uint Tick, ulong FirstUnrun) : SessionEvent;

        /// <summary>The match is over, and this peer did not get to its end. The session is back in its lobby.</summary>
        public sealed record Missed : SessionEvent;

        /// <summary>The match was called off while it loaded, as its host has gone.</summary>
        public sealed record Aborted(int Peer, DropReason Reason) : SessionEvent;

        /// <summary>The session is over, or never began. The text is for the player.</summary>
        public sealed record Ended(Ending Ending, DropReason Reason, string Text) : SessionEvent;
    }
}
