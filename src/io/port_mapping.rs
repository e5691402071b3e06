//! Has the router forward a port, by PCP (RFC 6887), NAT-PMP (RFC 6886) or UPnP, and keeps it so.

use std::error::Error;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::num::NonZeroU16;
use std::time::Duration;

use crab_nat::{
    InternetProtocol, MappingFailure, PortMapping, PortMappingOptions, PortMappingType,
    TimeoutConfig, natpmp, pcp,
};
use igd_next::aio::Gateway;
use igd_next::aio::tokio::{Tokio, search_gateway};
use igd_next::{AddPortError, PortMappingProtocol, SearchOptions};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::requests::{Outlet, in_words};
use crate::net::{IoReply, is_public};

/// Short, so that the mapping of a game that has crashed soon goes.
const LEASE_SECONDS: u32 = 600;
/// Far within the lease, as a router that has restarted has forgotten the mapping.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// A router answers within milliseconds, or does not speak the protocol.
const TIMEOUTS: TimeoutConfig = TimeoutConfig {
    initial_timeout: Duration::from_millis(250),
    max_retries: 1,
    max_retry_timeout: None,
};
const UPNP_TIME: Duration = Duration::from_secs(3);
const REMOVAL_TIME: Duration = Duration::from_secs(2);
const DESCRIPTION: &str = "quickmarch";

type Failure = Box<dyn Error>;

/// When it is dropped, its thread removes the mapping, replies that it has, and ends.
pub struct PortMapper {
    _stop: watch::Sender<()>,
}

impl PortMapper {
    /// `socket` is the address that the session listens on.
    pub fn start(socket: SocketAddr, outlet: Outlet) -> io::Result<Self> {
        let (stop, mut stopped) = watch::channel(());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut run = async move || {
            if let Some(mapping) = keep_mapped(socket, &mut stopped, &outlet).await {
                _ = timeout(REMOVAL_TIME, mapping.remove()).await;
            }
            outlet.reply(IoReply::Unmapped);
        };
        super::spawn("quickmarch router", move || runtime.block_on(run()))?;
        Ok(Self { _stop: stop })
    }
}

/// Returns the mapping that is left when `stopped` is closed. Nothing that may be making one is cut short.
async fn keep_mapped(
    socket: SocketAddr,
    stopped: &mut watch::Receiver<()>,
    outlet: &Outlet,
) -> Option<Mapping> {
    let (mut held, mut valid_until) = (None, Instant::now());
    loop {
        let pause = match (renew_or_make(socket, &mut held, stopped).await, &held) {
            (Ok(public), Some(mapping)) => {
                valid_until = Instant::now() + mapping.lease();
                outlet.reply(IoReply::Mapped(Ok(public)));
                RENEWAL_INTERVAL.min(mapping.lease() / 2)
            }
            // A renewal may only have been lost.
            _ if Instant::now() < valid_until => RETRY_INTERVAL.min(valid_until - Instant::now()),
            (outcome, _) => {
                outlet.reply(IoReply::Mapped(outcome.map_err(in_words)));
                RETRY_INTERVAL
            }
        };
        if timeout(pause, stopped.changed()).await.is_ok() {
            return held;
        }
    }
}

async fn renew_or_make(
    socket: SocketAddr,
    held: &mut Option<Mapping>,
    stopped: &mut watch::Receiver<()>,
) -> Result<SocketAddr, Failure> {
    let is_renewed = match held {
        Some(mapping) => mapping.renew().await.is_ok(),
        None => false,
    };
    let mapping = match held {
        Some(mapping) if is_renewed => mapping,
        // The machine may be on another network by now. The old one stays if this fails too.
        _ => {
            let new = Mapping::make(socket, stopped).await?;
            held.insert(new)
        }
    };
    let public = mapping.public_address().await?;
    if !is_public(public.ip()) || public.ip().is_unspecified() {
        let ip = public.ip();
        return Err(
            format!("its own address, {ip}, is not public, so it is behind another NAT").into()
        );
    }
    Ok(public)
}

enum Mapping {
    /// By PCP, or by NAT-PMP, which it replaces.
    Pcp(PortMapping),
    Upnp {
        router: Box<Gateway<Tokio>>,
        local: SocketAddr,
        port: u16,
        lease: u32,
    },
}

impl Mapping {
    async fn make(socket: SocketAddr, stopped: &mut watch::Receiver<()>) -> Result<Self, Failure> {
        let (router, own) = find_router(socket.ip())?;
        let port = NonZeroU16::new(socket.port()).ok_or("the socket has no port")?;
        let options = PortMappingOptions {
            external_port: Some(port),
            lifetime_seconds: Some(LEASE_SECONDS),
            timeout_config: Some(TIMEOUTS),
        };
        let udp = InternetProtocol::Udp;
        let by_pcp = match PortMapping::new(router.into(), own, udp, port, options).await {
            Ok(mapping) => return Ok(Self::Pcp(mapping)),
            Err(error) => error,
        };
        // The search goes to the whole network, and only the router may answer it.
        let mut search = SearchOptions::default();
        (search.bind_addr, search.timeout) = ((own, 0).into(), Some(UPNP_TIME));
        search.allowed_gateway_ips = vec![router.into()];
        let found = tokio::select! {
            found = search_gateway(search) => found.ok(),
            _ = stopped.changed() => None,
        };
        let gateway = found.ok_or_else(|| match by_pcp {
            MappingFailure::Pcp(pcp::Failure::Timeout | pcp::Failure::Socket(_))
            | MappingFailure::NatPmp(natpmp::Failure::Timeout | natpmp::Failure::Socket(_)) => {
                "it offers none by PCP, NAT-PMP or UPnP; turn one of them on in its settings, or forward the port by hand".into()
            }
            refusal => format!("it has refused: {refusal}"),
        })?;
        Self::by_upnp(gateway, (own, port.get()).into()).await
    }

    async fn by_upnp(router: Gateway<Tokio>, local: SocketAddr) -> Result<Self, Failure> {
        let (udp, mut port, mut lease) = (PortMappingProtocol::UDP, local.port(), LEASE_SECONDS);
        let mut outcome = router.add_port(udp, port, local, lease, DESCRIPTION).await;
        if let Err(AddPortError::OnlyPermanentLeasesSupported) = outcome {
            lease = 0;
            outcome = router.add_port(udp, port, local, lease, DESCRIPTION).await;
        }
        match outcome {
            // Another machine at home has it.
            Err(AddPortError::PortInUse) => {
                port = router.add_any_port(udp, local, lease, DESCRIPTION).await?
            }
            outcome => outcome?,
        }
        Ok(Self::Upnp { router: Box::new(router), local, port, lease })
    }

    fn lease(&self) -> Duration {
        // The router may have granted less than was asked for.
        let granted =
            if let Self::Pcp(mapping) = self { mapping.lifetime() } else { LEASE_SECONDS };
        Duration::from_secs(granted.clamp(2, LEASE_SECONDS).into())
    }

    async fn renew(&mut self) -> Result<(), Failure> {
        match self {
            Self::Pcp(mapping) => Ok(mapping.renew().await?),
            Self::Upnp { router, local, port, lease } => Ok(router
                .add_port(PortMappingProtocol::UDP, *port, *local, *lease, DESCRIPTION)
                .await?),
        }
    }

    async fn public_address(&self) -> Result<SocketAddr, Failure> {
        Ok(match self {
            Self::Pcp(mapping) => {
                let ip = match mapping.mapping_type() {
                    PortMappingType::Pcp { external_ip, .. } => external_ip.to_canonical(),
                    PortMappingType::NatPmp => {
                        natpmp::external_address(mapping.gateway(), Some(TIMEOUTS)).await?.into()
                    }
                };
                (ip, mapping.external_port().get()).into()
            }
            Self::Upnp { router, port, .. } => (router.get_external_ip().await?, *port).into(),
        })
    }

    /// If it fails, the lease runs out.
    async fn remove(self) {
        match self {
            Self::Pcp(mapping) => drop(mapping.try_drop().await),
            Self::Upnp { router, port, .. } => {
                drop(router.remove_port(PortMappingProtocol::UDP, port).await)
            }
        }
    }
}

/// The default router, and the address at which it sees a socket that is bound to `bound`.
fn find_router(bound: IpAddr) -> Result<(Ipv4Addr, IpAddr), Failure> {
    let none = "this machine has no IPv4 router";
    let gateway = netdev::get_default_gateway().map_err(|_| none)?;
    let router = *gateway.ipv4.first().ok_or(none)?;
    // Connecting a UDP socket only asks the routing table.
    let probe = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    probe.connect((router, crab_nat::GATEWAY_PORT))?;
    let own = probe.local_addr()?.ip();
    if !bound.is_unspecified() && bound != own {
        return Err(
            format!("the session listens on {bound}, and the router knows only {own}").into()
        );
    }
    Ok((router, own))
}
