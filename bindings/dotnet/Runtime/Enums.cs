namespace Quickmarch
{
    /// <summary>What became of a call.</summary>
    public enum Status
    {
        /// <summary>It has succeeded.</summary>
        Ok,
        /// <summary>An argument is out of range or malformed.</summary>
        BadArgument,
        /// <summary>The object is in use by another thread, or by the call that runs this tick.</summary>
        Busy,
        /// <summary>The config cannot work, or the address or a server cannot be used.</summary>
        CannotOpen,
        /// <summary>The call came at the wrong time or from the wrong peer, or is past a limit. The session goes on.</summary>
        Refused,
        /// <summary>The session is over.</summary>
        Ended,
        /// <summary>The game has failed.</summary>
        GameFailed,
        /// <summary>A file cannot be read or written, or is damaged.</summary>
        BadFile,
        /// <summary>The game's state is not the one that a replay or another copy has.</summary>
        Mismatch,
        /// <summary>A bug in the library.</summary>
        Internal,
    }

    /// <summary>Why a tick is run. It differs between peers, so only sound and effects may depend on it.</summary>
    public enum TickMode
    {
        /// <summary>It is on time.</summary>
        Live,
        /// <summary>Ticks run as fast as they can, and some for the second time.</summary>
        CatchingUp,
        /// <summary>It comes from a replay.</summary>
        Replayed,
    }

    /// <summary>What changes about a seat or the match's clock.</summary>
    public enum ChangeKind
    {
        /// <summary>The seat has lost its holder.</summary>
        Dropped,
        /// <summary>The peer holds the seat from now on.</summary>
        HandedOver,
        /// <summary>The peer is back in the seat.</summary>
        Rejoined,
        /// <summary>The peer has dropped in, and holds the seat.</summary>
        Joined,
        /// <summary>The peer pauses the match.</summary>
        Paused,
        /// <summary>The peer ends the pause.</summary>
        Resumed,
        /// <summary>The peer chooses a speed.</summary>
        Speed,
    }

    /// <summary>Why a peer is no longer a member.</summary>
    public enum DropReason
    {
        /// <summary>It has not been dropped.</summary>
        None,
        /// <summary>It left of its own accord.</summary>
        Left,
        /// <summary>Nothing was heard from it for too long.</summary>
        Silent,
        /// <summary>Its game ran no tick for too long.</summary>
        Unresponsive,
        /// <summary>It has come back as a new process.</summary>
        Restarted,
        /// <summary>The host removed it.</summary>
        Kicked,
        /// <summary>It did not load in time.</summary>
        LoadTimeout,
        /// <summary>It broke the protocol.</summary>
        ProtocolViolation,
        /// <summary>The rules ejected it.</summary>
        Ejected,
        /// <summary>It has desynced, and was not repaired.</summary>
        Desynced,
    }

    /// <summary>Why a session is over.</summary>
    public enum Ending
    {
        /// <summary>It is not.</summary>
        None,
        /// <summary>The game has left.</summary>
        Left,
        /// <summary>The others went on without this peer.</summary>
        Removed,
        /// <summary>The host has gone, and nobody could take its place.</summary>
        HostLost,
        /// <summary>This peer lost the match, and did not find its way back.</summary>
        LostContact,
        /// <summary>The password is missing or wrong.</summary>
        WrongPassword,
        /// <summary>There is no seat left.</summary>
        Full,
        /// <summary>The match of this ticket is over.</summary>
        MatchOver,
        /// <summary>This peer did not get in for another reason.</summary>
        NotJoined,
        /// <summary>The game, or its snapshot, has failed.</summary>
        GameFailed,
    }

    /// <summary>What a member is here for.</summary>
    public enum MemberKind
    {
        /// <summary>It has a seat.</summary>
        Player,
        /// <summary>It watches.</summary>
        Spectator,
        /// <summary>It runs the game and relays, with no seat.</summary>
        Referee,
    }

    /// <summary>Who has a seat.</summary>
    public enum Occupant
    {
        /// <summary>A joiner may take it.</summary>
        Open,
        /// <summary>It stays empty.</summary>
        Closed,
        /// <summary>A player.</summary>
        Player,
        /// <summary>An AI, which runs on some peer.</summary>
        Ai,
    }

    /// <summary>How far the end of a match can be relied on.</summary>
    public enum MatchResult
    {
        /// <summary>A quorum has confirmed it.</summary>
        Agreed,
        /// <summary>Too few have confirmed it. Another side may have played on too.</summary>
        Unconfirmed,
        /// <summary>The states parted, and nothing could say which was right.</summary>
        Void,
    }

    /// <summary>Where a session stands.</summary>
    public enum Phase
    {
        /// <summary>The host has not let us in yet.</summary>
        Joining,
        /// <summary>Before a match, or between two.</summary>
        Lobby,
        /// <summary>Somebody is still loading.</summary>
        Loading,
        /// <summary>Ticks run.</summary>
        Playing,
        /// <summary>Ticks run as the host passes them on.</summary>
        Spectating,
        /// <summary>This player is on its way back, and cannot give commands yet.</summary>
        Rejoining,
        /// <summary>No ticks run, as too few players answer.</summary>
        Isolated,
        /// <summary>The peers are comparing their last checksums.</summary>
        Finishing,
        /// <summary>The session is over.</summary>
        Ended,
    }

    /// <summary>Why a player's commands are late.</summary>
    public enum WaitReason
    {
        /// <summary>Nothing arrives from it.</summary>
        Silent,
        /// <summary>Its datagrams arrive, but late.</summary>
        Lag,
        /// <summary>Its lag is more than the longest turns can cover.</summary>
        LagPastCeiling,
        /// <summary>Its game is not running ticks.</summary>
        Busy,
        /// <summary>Its machine takes too long over each tick.</summary>
        Slow,
        /// <summary>It is waiting for somebody else.</summary>
        Waiting,
    }

    /// <summary>What becomes of a peer that has desynced.</summary>
    public enum Recovery
    {
        /// <summary>It gets the right state, and plays on.</summary>
        Repair,
        /// <summary>It is dropped.</summary>
        Drop,
        /// <summary>The match ends void.</summary>
        Stop,
    }
}
