//! The fixed limits. Each is above what real games bring, and passing one is a clear error.

/// Machines in one session.
pub const MAX_PEERS: usize = MAX_STAR_SEATS + MAX_SPECTATORS + 1;
/// Seats in one match, for players and AIs together, if all players are linked to each other.
pub const MAX_SEATS: usize = 32;
/// Seats in one match whose players are [linked to a referee alone](crate::Config::star).
pub const MAX_STAR_SEATS: usize = 128;
/// Ticks in one second.
pub const MAX_TICK_RATE: u32 = 120;
/// Bytes in one UDP payload. It passes any IPv6 path, and nearly any IPv4 one, unfragmented.
pub const MAX_DATAGRAM_BYTES: usize = 1200;
/// Bytes in one encoded command.
pub const MAX_COMMAND_BYTES: usize = 256 * 1024;
/// Bytes in the commands that one peer has submitted and that have not run yet.
pub const MAX_PENDING_BYTES: usize = 1024 * 1024;
/// Commands that one peer has submitted and that have not run yet.
pub const MAX_PENDING_COMMANDS: usize = 8192;
/// Bytes in a [`Payload`](crate::Payload): settings, credentials or a message.
pub const MAX_PAYLOAD_BYTES: usize = 4096;
/// Bytes in a name, a version, or the reason for a refusal.
pub const MAX_TEXT_BYTES: usize = 128;
/// Levels of nesting in a decoded value. Each struct, enum, option and collection is one.
pub const MAX_NESTING: usize = 128;
/// Spectators in one session.
pub const MAX_SPECTATORS: usize = 31;
/// Bytes in a snapshot of the game's state.
pub const MAX_SNAPSHOT_BYTES: usize = 512 * 1024 * 1024;
/// Bytes in a file that the host shares.
pub const MAX_FILE_BYTES: usize = 512 * 1024 * 1024;
/// Files that the host shares at one time.
pub const MAX_FILES: usize = 32;
/// Bytes in an encoded [unreliable](crate::Delivery::Unreliable) message.
pub const MAX_UNRELIABLE_BYTES: usize = 1024;

/// The size of a [signed result](crate::SignedResult). It has room for the largest match, with the
/// largest settings on every seat.
pub const MAX_RESULT_BYTES: usize = 1024 * 1024;
