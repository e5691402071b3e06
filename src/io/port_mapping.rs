//! Has the router forward a port, by PCP (RFC 6887), NAT-PMP (RFC 6886) or UPnP, and keeps it so.

use std::error::Error;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::num::NonZeroU16;
use std::time::Duration;

use crab_nat::{InternetProtocol, PortMapping, PortMappingOptions, PortMappingType, TimeoutConfig};
use igd_next::aio::Gateway;
use igd_next::aio::tokio::{Tokio, search_gateway};
use igd_next::{AddPortError, PortMappingProtocol, SearchOptions};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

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
    _stop: oneshot::Sender<()>,
}

impl PortMapper {
    /// `socket` is the address that the session listens on.
    pub fn start(socket: SocketAddr, outlet: Outlet) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let run = async move || {
            let mut mapping = None;
            tokio::select! {
                _ = stopped => {}
                () = keep_mapped(socket, &mut mapping, &outlet) => {}
            }
            if let Some(mapping) = mapping {
                _ = timeout(REMOVAL_TIME, mapping.remove()).await;
            }
            outlet.reply(IoReply::Unmapped);
        };
        super::spawn("quickmarch router", move || runtime.block_on(run()))?;
        Ok(Self { _stop: stop })
    }
}

async fn keep_mapped(socket: SocketAddr, held: &mut Option<Mapping>, outlet: &Outlet) {
    loop {
        let outcome = renew_or_make(socket, held).await;
        let pause = match (&outcome, &held) {
            (Ok(_), Some(mapping)) => mapping.renewal_interval(),
            _ => RETRY_INTERVAL,
        };
        outlet.reply(IoReply::Mapped(outcome.map_err(in_words)));
        sleep(pause).await;
    }
}

async fn renew_or_make(
    socket: SocketAddr,
    held: &mut Option<Mapping>,
) -> Result<SocketAddr, Failure> {
    // If that fails, the machine may be on another network by now.
    if let Some(mapping) = held
        && mapping.renew().await.is_err()
    {
        *held = None;
    }
    let mapping = match held {
        Some(mapping) => mapping,
        None => held.insert(Mapping::make(socket).await?),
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
    async fn make(socket: SocketAddr) -> Result<Self, Failure> {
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
        let Ok(gateway) = search_gateway(search).await else {
            tracing::debug!(error = %by_pcp, "no port by PCP or NAT-PMP");
            let advice = "turn one of them on in its settings, or forward the port by hand";
            return Err(format!("it offers none by PCP, NAT-PMP or UPnP; {advice}").into());
        };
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

    fn renewal_interval(&self) -> Duration {
        match self {
            // The router may have granted less than was asked for.
            Self::Pcp(mapping) => {
                RENEWAL_INTERVAL.min(Duration::from_secs((mapping.lifetime() / 2).max(1).into()))
            }
            Self::Upnp { .. } => RENEWAL_INTERVAL,
        }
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
                        crab_nat::natpmp::external_address(mapping.gateway(), Some(TIMEOUTS))
                            .await?
                            .into()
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
