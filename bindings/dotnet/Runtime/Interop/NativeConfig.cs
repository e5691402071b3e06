using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using System.Text;

namespace Quickmarch.Interop
{
    // Lends a config to the library for one call.
    internal sealed unsafe class NativeConfig
    {
        private readonly List<GCHandle> _pins = new();

        public delegate Status Opener<T>(QmConfig* config, out T opened);

        public static T Open<T>(Config config, Opener<T> open)
        {
            var lender = new NativeConfig();
            try
            {
                var native = lender.Convert(config ?? throw new ArgumentNullException(nameof(config)));
                QuickmarchException.Check(open(&native, out T opened));
                return opened;
            }
            finally
            {
                lender._pins.ForEach(pin => pin.Free());
            }
        }

        private QmConfig Convert(Config config) => new()
        {
            Size = (UIntPtr)sizeof(QmConfig),
            Game = Text(config.Game),
            Version = Text(config.Version),
            ContentHash = Bytes(config.ContentHash),
            PlayerName = Text(config.PlayerName),
            IdentityFile = Text(config.IdentityFile),
            Password = Text(config.Password),
            Credentials = Bytes(config.Credentials),
            HostKey = Text(config.HostKey),
            Spectate = Flag(config.Spectate),
            RoomServer = Text(config.RoomServer),
            RoomCode = Text(config.RoomCode),
            IsPublic = Flag(config.IsPublic),
            RoomDetails = Bytes(config.RoomDetails),
            StunServer = Text(config.StunServer),
            TurnServer = Text(config.TurnServer),
            TurnUser = Text(config.TurnUser),
            TurnPassword = Text(config.TurnPassword),
            MatchSettings = Bytes(config.MatchSettings),
            Save = Bytes(config.Save),
            Seats = Positive(config.Seats, nameof(config.Seats)),
            Spectators = checked((uint)config.Spectators),
            SpectatorDelayMs = Millis(config.SpectatorDelay),
            TickRate = Positive(config.TickRate, nameof(config.TickRate)),
            FixedTurnMs = Timeout(config.FixedTurn),
            SharedDelayMs = Timeout(config.SharedDelay),
            PatienceMs = Timeout(config.Patience),
            SlowestSpeedPercent = Positive(config.SlowestSpeedPercent, nameof(config.SlowestSpeedPercent)),
            ChecksumEvery = Positive(config.ChecksumEvery, nameof(config.ChecksumEvery)),
            OnDesync = (uint)config.OnDesync,
            LoadingTimeMs = Timeout(config.LoadingTime),
            ManualStart = Flag(config.ManualStart),
            ReviewJoins = Flag(config.ReviewJoins),
            DropIn = Flag(config.DropIn),
            Referee = Flag(config.Referee),
            Star = Flag(config.Star),
            TrustHost = Flag(config.TrustHost),
            ConnectTimeoutMs = Timeout(config.ConnectTimeout),
            SilenceTimeoutMs = Timeout(config.SilenceTimeout),
            RejoinTimeoutMs = Timeout(config.RejoinTimeout),
            SimulatedLagMs = Millis(config.SimulatedLag),
            SimulatedJitterMs = Millis(config.SimulatedJitter),
            SimulatedLossPercent = checked((uint)config.SimulatedLossPercent),
        };

        private IntPtr Pin(byte[] bytes)
        {
            var pin = GCHandle.Alloc(bytes, GCHandleType.Pinned);
            _pins.Add(pin);
            return pin.AddrOfPinnedObject();
        }

        private QmBytes Bytes(byte[]? bytes) => bytes == null ? default : Views.Bytes((byte*)Pin(bytes), bytes.Length);

        private IntPtr Text(string? text) => text switch
        {
            null => IntPtr.Zero,
            _ when text.Contains('\0') => throw new ArgumentException("a text in the config has a NUL", nameof(text)),
            _ => Pin(Encoding.UTF8.GetBytes(text + '\0')),
        };

        private static byte Flag(bool flag) => flag ? (byte)1 : (byte)0;

        public static uint Millis(TimeSpan span) => (uint)Math.Clamp(Math.Ceiling(span.TotalMilliseconds), 0, uint.MaxValue);

        // To the library, zero means the default.
        private static uint Timeout(TimeSpan? span) => span is TimeSpan given ? Math.Max(Millis(given), 1) : 0;

        private static uint Positive(int? number, string name) =>
            number <= 0 ? throw new ArgumentOutOfRangeException(name, number, "it must be 1 or more") : (uint)(number ?? 0);
    }
}
