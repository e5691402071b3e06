//! A diagnosis in words that a player can act on.

use std::fmt::{self, Display, Formatter};

use super::diagnosis::{Diagnosis, Nat, Outlook, Problem};
use crate::net::is_public;

impl Display for Diagnosis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let local: Vec<_> = self.local.iter().map(ToString::to_string).collect();
        let local = if local.is_empty() { "none".into() } else { local.join(", ") };
        let public = self.public.map_or("unknown".into(), |public| public.to_string());
        writeln!(f, "Local addresses: {local}")?;
        writeln!(f, "Public address: {public}")?;
        if let Some(mapped) = self.mapped {
            writeln!(f, "Port mapping: the router forwards {mapped}")?;
        }
        writeln!(f, "NAT: {}", self.nat)?;
        writeln!(f, "Hosting by address: {}", self.advice_by_address())?;
        write!(f, "Hosting by room code: {}", self.advice_by_room_code())?;
        self.problems.iter().try_for_each(|problem| write!(f, "\nProblem: {problem}"))
    }
}

impl Diagnosis {
    fn is_blocked(&self) -> bool {
        self.problems.contains(&Problem::UdpBlocked)
    }

    fn what_would_tell(&self) -> &'static str {
        match self.public {
            None => "unknown. It takes a STUN server that answers to tell.",
            Some(seen) if !is_public(seen.ip()) => {
                "unknown. The server is inside this network; test with one on the internet."
            }
            Some(_) => {
                "unknown. To tell, test with a STUN and a TURN server at different addresses."
            }
        }
    }

    fn advice_by_address(&self) -> String {
        let port = self.local.first().map(|local| format!("UDP port {}", local.port()));
        let port = port.unwrap_or("the game's UDP port".into());
        if let (Outlook::Works, Some(mapped)) = (self.by_address, self.mapped) {
            return format!("works with port mapping. Players join at {mapped}.");
        }
        match (self.by_address, self.public) {
            (Outlook::Works, Some(public)) if self.nat == Nat::None => {
                format!("works. Players join at {public}.")
            }
            (Outlook::Works, Some(public)) => format!(
                "works. Players join at {public}. Unless that port is forwarded, host with a STUN \
                 server, which keeps it open."
            ),
            (Outlook::Fails, _) if self.is_blocked() => "will not work without UDP.".into(),
            (Outlook::Fails, _) if self.nat == Nat::None => {
                format!("will not work. Allow {port} in the firewall, or use a room code.")
            }
            (Outlook::Fails, _) => format!(
                "works only on the local network. Forward {port} to this machine on the router \
                 and allow it in the firewall, or use a room code."
            ),
            _ => self.what_would_tell().into(),
        }
    }

    fn advice_by_room_code(&self) -> &'static str {
        let is_unreachable = |problem: &Problem| matches!(problem, Problem::RoomServer { .. });
        match self.by_room_code {
            Outlook::Works if self.turn_over_tcp => {
                "works. The TURN server is reached over TCP, which is slower when packets are lost."
            }
            Outlook::Works => "works.",
            Outlook::SomePlayers if self.nat == Nat::Symmetric => {
                "works only for players whose own NAT is open, and most are not. Set a working \
                 TURN server, or let somebody else host."
            }
            Outlook::SomePlayers => {
                "works for most players, but not for those behind a symmetric NAT, as on many \
                 mobile networks. Set a working TURN server to let them in too."
            }
            Outlook::Fails if self.is_blocked() && !self.turn_over_tcp => {
                "will not work without UDP, or a TURN server that takes TCP or TLS."
            }
            Outlook::Fails if self.problems.iter().any(is_unreachable) => {
                "will not work until the room server can be reached."
            }
            Outlook::Fails => "needs a room server, and none is set.",
            Outlook::Unknown => self.what_would_tell(),
        }
    }
}

impl Display for Nat {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "unknown",
            Self::None => "none between this machine and the server",
            Self::FullCone => "full cone, or a forwarded port (open: anybody can reach you)",
            Self::Restricted => {
                "restricted cone (moderate: it lets in machines that you have called)"
            }
            Self::PortRestricted => "port-restricted cone (moderate: it lets in only replies)",
            Self::Cone => "a cone of some kind (open or moderate: your public port stays the same)",
            Self::Symmetric => "symmetric (strict: your public port differs for each player)",
        })
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::UdpBlocked => f.write_str(
                "no STUN or TURN server answers over UDP, so this network probably blocks it; check \
                 the servers' addresses, and allow UDP if you can",
            ),
            Self::ServerSilent { server } => {
                write!(f, "the server at {server} does not answer; check its address")
            }
            Self::TurnCredentials => f.write_str("the TURN user name or password is wrong"),
            Self::TurnRefused { code: Some(code) } => write!(
                f,
                "the TURN server refused a relay with error {code}; check its quota and its settings"
            ),
            Self::TurnRefused { code: None } => {
                f.write_str("the TURN server gives no relay; check that it offers more than STUN")
            }
            Self::RelayBlocked { relay } => write!(
                f,
                "nothing passes through the TURN relay at {relay}; check that the server knows its \
                 public address, and that no firewall closes its relay ports"
            ),
            Self::RoomServer { reason } => {
                write!(f, "cannot reach the room server: {reason}; check its URL and that it runs")
            }
            Self::ServerName { name } => write!(f, "cannot find the server {name:?}; check its spelling"),
            Self::TurnUnreachable { server, reason } => write!(f, "cannot connect to the TURN server at {server}: {reason}"),
            Self::PortMapping { reason } => write!(f, "the router forwards no port: {reason}"),
        }
    }
}
