using System;
using System.Runtime.InteropServices;

namespace Quickmarch.Interop
{
    // Copies what the library lends into managed values.
    internal static unsafe class Views
    {
        public static QmBytes Bytes(byte* data, int size) => new() { Data = (IntPtr)data, Size = (UIntPtr)size };

        // Mono 6 cannot pin a read-only span in the usual way.
        public static ref byte First(ReadOnlySpan<byte> bytes) => ref MemoryMarshal.GetReference(bytes);

        public static ReadOnlySpan<byte> Span(QmBytes bytes) => new((void*)bytes.Data, checked((int)bytes.Size));

        public static byte[] Copy(QmBytes bytes) => Span(bytes).ToArray();

        public static string? OptionalText(IntPtr text) => Marshal.PtrToStringUTF8(text);

        public static string Text(IntPtr text) => OptionalText(text) ?? "";

        public static int? Id(int id) => id < 0 ? null : id;

        public static TimeSpan Millis(uint millis) => TimeSpan.FromMilliseconds(millis);

        public static int[] Ids(QmIds ids) => List(ids.Count, index => (int)ids.Ids[index]);

        public static T[] List<T>(UIntPtr count, Func<int, T> item)
        {
            var items = new T[(int)count];
            for (int index = 0; index < items.Length; index++)
            {
                items[index] = item(index);
            }
            return items;
        }

        public static Lobby Lobby(QmLobby* lobby) => new(
            lobby->Host,
            Copy(lobby->Settings),
            List(lobby->MemberCount, index => Member(lobby->Members[index])),
            List(lobby->SeatCount, index => Seat(lobby->Seats[index])),
            lobby->SavedTick);

        private static Member Member(QmMember* it) =>
            new(it->Peer, Id(it->Seat), Text(it->Name), OptionalText(it->Identity), it->Kind, it->IsReady != 0);

        private static Seat Seat(QmSeat* it) => new(it->Occupant, Id(it->Peer), Copy(it->Settings));

        public static MatchSetup Setup(QmSetup* it) =>
            new(it->Seed, (int)it->TickRate, it->OwnPeer, Id(it->OwnSeat), Ids(it->PlayedSeats), Lobby(it->Lobby));

        public static Pace Pace(QmPace* it) =>
            new(Id(it->PausedBy), (int)it->ChosenPercent, (int)it->SpeedPercent, Id(it->SlowedBy));

        public static MatchEnd End(QmEnd* it) => new(it->Result, it->Tick, it->Checksum, Ids(it->ConfirmedBy));

        public static Stats Stats(QmStats* it) => new(
            it->Phase,
            Id(it->OwnPeer),
            it->Tick,
            Millis(it->TurnLengthMs),
            it->Checksum,
            OptionalText(it->LocalAddress),
            OptionalText(it->RoomCode),
            Text(it->PublicKey),
            Pace(it->Pace),
            Ids(it->Trailing),
            List(it->LinkCount, index => Link(it->Links[index])));

        private static Link Link(QmLink* it) =>
            new(it->Peer, Millis(it->RoundTripMs), Millis(it->JitterMs), it->Loss, it->IsRelayed != 0);

        public static Room Room(QmRoom* it) => new(
            Text(it->Code), Text(it->HostKey), Text(it->HostName), Copy(it->Details), (int)it->Players, (int)it->Seats, it->HasPassword != 0);

        public static ProvenResult Proven(QmProvenResult* it) => new(
            End(it->End),
            Text(it->Game),
            Text(it->GameVersion),
            Copy(it->MatchHash),
            Copy(it->Settings),
            Copy(it->Outcome),
            List(it->ParticipantCount, index => Participant(it->Participants[index])),
            it->IsRefereed != 0);

        private static Participant Participant(QmParticipant* it) =>
            new(it->Peer, Id(it->Seat), Text(it->Name), OptionalText(it->Identity), it->HasSigned != 0, it->HasConceded != 0);

        private static Awaited Awaited(QmAwaited* it) =>
            new(it->Peer, it->Reason, it->GoesOnInMs < 0 ? null : Millis((uint)it->GoesOnInMs));

        private static Diagnosis Diagnosis(QmDiagnosis* it, string text) => new(
            text,
            it->Tick,
            Ids(it->Minority),
            Ids(it->Majority),
            List(it->DifferenceCount, index => Difference(it->Differences[index])),
            Copy(it->Report));

        private static Difference Difference(QmDifference* it) =>
            new(Text(it->Path), Text(it->MajorityValue), Text(it->MinorityValue));

        // There is none for a kind that only a later library has.
        public static SessionEvent? Event(QmEvent* it) => it->Kind switch
        {
            EventKind.LobbyChanged => new SessionEvent.LobbyChanged(),
            EventKind.Departed => new SessionEvent.Departed(it->Peer, it->Reason),
            EventKind.HostChanged => new SessionEvent.HostChanged(it->Peer),
            EventKind.JoinRequest => new SessionEvent.JoinRequest(it->Id, Text(it->Text), OptionalText(it->Identity), Copy(it->Bytes), it->Spectates != 0),
            EventKind.Vetoed => new SessionEvent.Vetoed(Text(it->Text)),
            EventKind.RoomOpened => new SessionEvent.RoomOpened(),
            EventKind.Network => new SessionEvent.Network(Text(it->Text)),
            EventKind.Loading => new SessionEvent.Loading(Setup(it->Setup)),
            EventKind.Started => new SessionEvent.Started(),
            EventKind.Ticket => new SessionEvent.Ticket(Copy(it->Bytes)),
            EventKind.Pace => new SessionEvent.PaceChanged(Pace(it->Pace)),
            EventKind.Denied => new SessionEvent.Denied(),
            EventKind.Message => new SessionEvent.Message(it->Peer, Copy(it->Bytes)),
            EventKind.Download => new SessionEvent.Download(it->Received, it->Total),
            EventKind.Waiting => new SessionEvent.Waiting(List(it->AwaitedCount, index => Awaited(it->Awaited[index]))),
            EventKind.WaitOver => new SessionEvent.WaitOver(),
            EventKind.Trailing => new SessionEvent.Trailing(it->Peer, Text(it->Text)),
            EventKind.InStep => new SessionEvent.InStep(it->Peer),
            EventKind.TakenBack => new SessionEvent.TakenBack(it->Tick),
            EventKind.Desync => new SessionEvent.Desync(it->Peer, it->Tick),
            EventKind.Diagnosed => new SessionEvent.Diagnosed(Diagnosis(it->Diagnosis, Text(it->Text))),
            EventKind.Repaired => new SessionEvent.Repaired(it->Peer, it->Tick),
            EventKind.Saved => new SessionEvent.Saved(Copy(it->Bytes), it->Tick),
            EventKind.SaveFailed => new SessionEvent.SaveFailed(Text(it->Text)),
            EventKind.Recorded => new SessionEvent.Recorded(),
            EventKind.RecordingFailed => new SessionEvent.RecordingFailed(Text(it->Text)),
            EventKind.BadCommand => new SessionEvent.BadCommand(it->Seat, it->Tick),
            EventKind.Finished => new SessionEvent.Finished(End(it->End), it->Id),
            EventKind.Signed => new SessionEvent.ResultSigned(Copy(it->Bytes)),
            EventKind.FinishedElsewhere => new SessionEvent.FinishedElsewhere(End(it->End)),
            EventKind.Isolated => new SessionEvent.Isolated(),
            EventKind.PlayingOn => new SessionEvent.PlayingOn(),
            EventKind.QuorumRestored => new SessionEvent.QuorumRestored(),
            EventKind.Rejoining => new SessionEvent.Rejoining(),
            EventKind.Restored => new SessionEvent.Restored(it->Tick),
            EventKind.Rejoined => new SessionEvent.Rejoined(it->Tick, it->Id),
            EventKind.Missed => new SessionEvent.Missed(),
            EventKind.Aborted => new SessionEvent.Aborted(it->Peer, it->Reason),
            EventKind.Ended => new SessionEvent.Ended(it->Ending, it->Reason, Text(it->Text)),
            _ => null,
        };
    }
}
