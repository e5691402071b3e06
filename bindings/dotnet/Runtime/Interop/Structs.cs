// The structs of quickmarch.h, field for field. A C bool is a byte.
using System;
using System.Runtime.InteropServices;

namespace Quickmarch.Interop
{
    internal enum EventKind
    {
        LobbyChanged,
        Departed,
        HostChanged,
        JoinRequest,
        Vetoed,
        RoomOpened,
        Network,
        Loading,
        Started,
        Ticket,
        Pace,
        Denied,
        Message,
        Download,
        Waiting,
        WaitOver,
        Trailing,
        InStep,
        TakenBack,
        Desync,
        Diagnosed,
        Repaired,
        Saved,
        SaveFailed,
        Recorded,
        RecordingFailed,
        BadCommand,
        Finished,
        Signed,
        FinishedElsewhere,
        Isolated,
        PlayingOn,
        QuorumRestored,
        Rejoining,
        Restored,
        Rejoined,
        Missed,
        Aborted,
        Ended,
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmBytes
    {
        public IntPtr Data;
        public UIntPtr Size;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmCommand
    {
        public int Seat;
        public QmBytes Bytes;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmChange
    {
        public ChangeKind Kind;
        public int Seat;
        public int Peer;
        public DropReason Reason;
        public uint SpeedPercent;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmTick
    {
        public uint Number;
        public TickMode Mode;
        public QmCommand** Commands;
        public UIntPtr CommandCount;
        public QmChange** Changes;
        public UIntPtr ChangeCount;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmPetition
    {
        public ChangeKind Kind;
        public int Peer;
        public uint SpeedPercent;
        public int PausedBy;
        public uint PausedForMs;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmGame
    {
        public UIntPtr Size;
        public IntPtr User;
        public IntPtr Step;
        public IntPtr Snapshot;
        public IntPtr Restore;
        public IntPtr Describe;
        public IntPtr Permits;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmConfig
    {
        public UIntPtr Size;
        public IntPtr Game;
        public IntPtr Version;
        public QmBytes ContentHash;
        public IntPtr PlayerName;
        public IntPtr IdentityFile;
        public IntPtr Password;
        public QmBytes Credentials;
        public IntPtr HostKey;
        public IntPtr RoomServer;
        public IntPtr RoomCode;
        public QmBytes RoomDetails;
        public IntPtr StunServer;
        public IntPtr TurnServer;
        public IntPtr TurnUser;
        public IntPtr TurnPassword;
        public QmBytes MatchSettings;
        public QmBytes Save;
        public uint Seats;
        public uint Spectators;
        public uint SpectatorDelayMs;
        public uint TickRate;
        public uint FixedTurnMs;
        public uint SharedDelayMs;
        public uint PatienceMs;
        public uint SlowestSpeedPercent;
        public uint ChecksumEvery;
        public uint OnDesync;
        public uint LoadingTimeMs;
        public uint ConnectTimeoutMs;
        public uint SilenceTimeoutMs;
        public uint RejoinTimeoutMs;
        public uint SimulatedLagMs;
        public uint SimulatedJitterMs;
        public uint SimulatedLossPercent;
        public byte Spectate;
        public byte IsPublic;
        public byte ManualStart;
        public byte ReviewJoins;
        public byte DropIn;
        public byte Referee;
        public byte Star;
        public byte TrustHost;
        public uint Reserved;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmRoom
    {
        public IntPtr Code;
        public IntPtr HostKey;
        public IntPtr HostName;
        public QmBytes Details;
        public uint Players;
        public uint Seats;
        public byte HasPassword;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmRooms
    {
        public QmRoom** Rooms;
        public UIntPtr RoomCount;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmMember
    {
        public int Peer;
        public int Seat;
        public IntPtr Name;
        public IntPtr Identity;
        public MemberKind Kind;
        public byte IsReady;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmSeat
    {
        public Occupant Occupant;
        public int Peer;
        public QmBytes Settings;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmLobby
    {
        public int Host;
        public uint SavedTick;
        public QmBytes Settings;
        public QmMember** Members;
        public UIntPtr MemberCount;
        public QmSeat** Seats;
        public UIntPtr SeatCount;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmIds
    {
        public byte* Ids;
        public UIntPtr Count;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmSetup
    {
        public ulong Seed;
        public uint TickRate;
        public int OwnPeer;
        public int OwnSeat;
        public QmIds PlayedSeats;
        public QmLobby* Lobby;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmReplayInfo
    {
        public IntPtr Game;
        public IntPtr GameVersion;
        public QmSetup* Setup;
        public uint FirstTick;
        public uint LastTick;
        public byte IsComplete;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmEnd
    {
        public MatchResult Result;
        public uint Tick;
        public ulong Checksum;
        public QmIds ConfirmedBy;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmParticipant
    {
        public int Peer;
        public int Seat;
        public IntPtr Name;
        public IntPtr Identity;
        public byte HasSigned;
        public byte HasConceded;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmProvenResult
    {
        public QmEnd* End;
        public IntPtr Game;
        public IntPtr GameVersion;
        public QmBytes MatchHash;
        public QmBytes Settings;
        public QmBytes Outcome;
        public QmParticipant** Participants;
        public UIntPtr ParticipantCount;
        public byte IsRefereed;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmPace
    {
        public int PausedBy;
        public uint ChosenPercent;
        public uint SpeedPercent;
        public int SlowedBy;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmDifference
    {
        public IntPtr Path;
        public IntPtr MajorityValue;
        public IntPtr MinorityValue;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmDiagnosis
    {
        public uint Tick;
        public QmIds Minority;
        public QmIds Majority;
        public QmDifference** Differences;
        public UIntPtr DifferenceCount;
        public QmBytes Report;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmAwaited
    {
        public int Peer;
        public WaitReason Reason;
        public int GoesOnInMs;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmEvent
    {
        public EventKind Kind;
        public int Peer;
        public int Seat;
        public uint Tick;
        public DropReason Reason;
        public Ending Ending;
        public ulong Id;
        public ulong Received;
        public ulong Total;
        public IntPtr Text;
        public IntPtr Identity;
        public QmBytes Bytes;
        public QmSetup* Setup;
        public QmPace* Pace;
        public QmDiagnosis* Diagnosis;
        public QmEnd* End;
        public QmAwaited** Awaited;
        public UIntPtr AwaitedCount;
        public byte Spectates;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal struct QmLink
    {
        public int Peer;
        public uint RoundTripMs;
        public uint JitterMs;
        public float Loss;
        public byte IsRelayed;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmStats
    {
        public Phase Phase;
        public int OwnPeer;
        public uint Tick;
        public uint TurnLengthMs;
        public ulong Checksum;
        public IntPtr LocalAddress;
        public IntPtr RoomCode;
        public IntPtr PublicKey;
        public QmPace* Pace;
        public QmIds Trailing;
        public QmLink** Links;
        public UIntPtr LinkCount;
    }

    [StructLayout(LayoutKind.Sequential)]
    internal unsafe struct QmSyncTest
    {
        public UIntPtr Size;
        public QmGame* Game;
        public IntPtr Create;
        public IntPtr Destroy;
        public IntPtr Commands;
        public IntPtr GameVersion;
        public uint Ticks;
        public uint RestoreEvery;
    }
}
