//! `serve`: the room and STUN server, with its list of public matches.

use std::convert::Infallible;
use std::net::IpAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use quickmarch::server::{Server, Settings};

use crate::Refusal;
use crate::args::seconds;
use crate::output::Output;

#[derive(Args)]
pub struct Serve {
    /// The address or port to listen on: TCP for rooms, and UDP for STUN
    #[arg(long, value_name = "ADDR", default_value = ":3536")]
    listen: String,
    /// STUN's second UDP port [default: the one after the first]
    #[arg(long, value_name = "PORT")]
    other_port: Option<u16>,
    /// The address that STUN gives as its own, for a server behind a one-to-one NAT
    #[arg(long, value_name = "IP")]
    public_ip: Option<IpAddr>,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// Rooms that have somebody in them
    #[arg(long, value_name = "N", default_value_t = default(|it| it.rooms))]
    max_rooms: NonZeroUsize,
    /// Peers in one room
    #[arg(long, value_name = "N", default_value_t = default(|it| it.peers_per_room))]
    max_peers_per_room: NonZeroUsize,
    /// TCP connections in all
    #[arg(long, value_name = "N", default_value_t = default(|it| it.connections))]
    max_connections: NonZeroUsize,
    /// TCP connections from one IPv4 address or IPv6 /64
    #[arg(long, value_name = "N", default_value_t = default(|it| it.connections_per_ip))]
    max_connections_per_ip: NonZeroUsize,
    /// The size of one message
    #[arg(long, value_name = "BYTES", default_value_t = default(|it| it.message_bytes))]
    max_message_bytes: NonZeroUsize,
    /// What may wait for one peer to read it
    #[arg(long, value_name = "BYTES", default_value_t = default(|it| it.queue_bytes))]
    max_queue_bytes: NonZeroUsize,
    /// Messages read from one peer in a second
    #[arg(long, value_name = "N", default_value_t = Settings::default().messages_per_second)]
    message_rate: NonZeroU32,
    /// STUN replies in a second
    #[arg(long, value_name = "N", default_value_t = Settings::default().stun_per_second)]
    stun_rate: NonZeroU32,
    /// STUN replies to one IPv4 address or IPv6 /64 in a second
    #[arg(long, value_name = "N", default_value_t = Settings::default().stun_per_ip_per_second)]
    stun_rate_per_ip: NonZeroU32,
    /// How long a connection may take to enter a room [default: 10]
    #[arg(long, value_name = "S", value_parser = seconds)]
    handshake_timeout: Option<Duration>,
    /// How long a peer may say nothing; clients speak every 10 s [default: 60]
    #[arg(long, value_name = "S", value_parser = seconds)]
    idle_timeout: Option<Duration>,
}

fn default(field: fn(Settings) -> usize) -> NonZeroUsize {
    NonZeroUsize::new(field(Settings::default())).expect("the defaults let somebody in")
}

impl Serve {
    fn settings(&self) -> Settings {
        let (mut settings, limits) = (Settings::default(), &self.limits);
        settings.other_port = self.other_port;
        settings.public_ip = self.public_ip;
        settings.rooms = limits.max_rooms.get();
        settings.peers_per_room = limits.max_peers_per_room.get();
        settings.connections = limits.max_connections.get();
        settings.connections_per_ip = limits.max_connections_per_ip.get();
        settings.message_bytes = limits.max_message_bytes.get();
        settings.queue_bytes = limits.max_queue_bytes.get();
        settings.messages_per_second = limits.message_rate;
        settings.stun_per_second = limits.stun_rate;
        settings.stun_per_ip_per_second = limits.stun_rate_per_ip;
        settings.handshake_timeout = limits.handshake_timeout.unwrap_or(settings.handshake_timeout);
        settings.idle_timeout = limits.idle_timeout.unwrap_or(settings.idle_timeout);
        settings
    }
}

/// Returns only if the server cannot start.
pub fn run(args: &Serve, output: Output) -> ExitCode {
    let Err(refusal) = serve(args, output);
    output.refuse(&refusal.to_string())
}

fn serve(args: &Serve, output: Output) -> Result<Infallible, Refusal> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let server = Server::bind(&args.listen, args.settings())?;
    let (address, other) = (server.local_address(), server.other_address());
    output.print_json(&serde_json::json!({ "listening": address, "other_address": other }));
    output.say(&format!("listening on {address}"));
    output.say(&format!(
        "rooms on TCP port {0}, STUN on UDP ports {0} and {1}",
        address.port(),
        other.port()
    ));
    Ok(runtime.block_on(server.run())?)
}
