//! One unreliable WebRTC data channel, to one peer.
//!
//! Each is a whole socket of matchbox's, whose room of two we play. A socket for the real room
//! could not drop a peer, give up a handshake or go back to the server, and it panics on a
//! description that its WebRTC stack refuses.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use futures_util::StreamExt;
use matchbox_socket::async_trait::async_trait;
use matchbox_socket::{
    MessageLoopFuture, Packet, PeerEvent, PeerId, PeerRequest, PeerSignal, PeerState,
    RtcIceServerConfig, SignalingError, Signaller, SignallerBuilder, WebRtcSocket,
};
use serde_json::json;
use uuid::Uuid;

use super::ice::IceServers;
use super::platform;
use super::sdp::quota::Quota;
use super::sdp::{self, Candidate, Description};

const OTHER_END: PeerId = PeerId(Uuid::nil());

pub enum Role<'a> {
    Offerer,
    /// With the offer as it came.
    Answerer(&'a str),
}

pub struct Channel {
    socket: WebRtcSocket,
    /// All of the socket's work. It is gone once it has ended.
    work: Option<MessageLoopFuture>,
    events: UnboundedSender<PeerEvent>,
    steps: UnboundedReceiver<PeerSignal>,
    stage: Stage,
}

enum Stage {
    AwaitingAnswer,
    Described(Quota),
    Opened,
}

impl Channel {
    /// `None` if the offer is unsound, or the platform has no connection to give.
    pub fn new(ice: &IceServers, role: Role) -> Option<Self> {
        let offer = match role {
            Role::Offerer => None,
            Role::Answerer(offer) => Some(sdp::offer(offer)?),
        };
        platform::claim_connection().inspect_err(|why| tracing::warn!(%why, "no channel")).ok()?;
        let ((events, from_us), (to_us, steps)) = (mpsc::unbounded(), mpsc::unbounded());
        let (username, credential) = ice.login.clone().unzip();
        let (socket, work) = WebRtcSocket::builder("")
            // In place of matchbox's own, which are public ones.
            .ice_server(RtcIceServerConfig { urls: ice.urls.clone(), username, credential })
            .signaller_builder(Arc::new(SignalerSlot(Mutex::new(Some(Pipes { from_us, to_us })))))
            .signaling_keep_alive_interval(None)
            .add_unreliable_channel()
            .build();
        let mut channel =
            Self { socket, work: Some(work), events, steps, stage: Stage::AwaitingAnswer };
        match offer {
            Some(offer) => channel.describe(offer, PeerSignal::Offer),
            None => _ = channel.events.unbounded_send(PeerEvent::NewPeer(OTHER_END)),
        }
        Some(channel)
    }

    /// Takes a step of the other end's. One that is unsound or out of turn is ignored.
    pub fn on_step(&mut self, step: PeerSignal) {
        match (step, &self.stage) {
            (PeerSignal::Answer(answer), Stage::AwaitingAnswer) => {
                if let Some(answer) = sdp::answer(&answer) {
                    self.describe(answer, PeerSignal::Answer);
                }
            }
            (PeerSignal::IceCandidate(json), _) => {
                let json: serde_json::Value = serde_json::from_str(&json).unwrap_or_default();
                if let Some(candidate) = json["candidate"].as_str().and_then(sdp::candidate) {
                    self.add_candidate(&candidate);
                }
            }
            _ => {}
        }
    }

    fn describe(&mut self, description: Description, kind: fn(String) -> PeerSignal) {
        self.stage = Stage::Described(Quota::default());
        self.tell(kind(description.text));
        description.candidates.iter().for_each(|candidate| self.add_candidate(candidate));
    }

    fn add_candidate(&mut self, candidate: &Candidate) {
        if let Stage::Described(quota) = &mut self.stage
            && quota.admit(candidate)
        {
            let json = json!({ "candidate": candidate.text, "sdpMid": "0", "sdpMLineIndex": 0 });
            self.tell(PeerSignal::IceCandidate(json.to_string()));
        }
    }

    fn tell(&self, data: PeerSignal) {
        _ = self.events.unbounded_send(PeerEvent::Signal { sender: OTHER_END, data });
    }

    /// A step for the other end.
    pub fn next_step(&mut self, context: &mut Context) -> Option<PeerSignal> {
        ready(self.steps.poll_next_unpin(context))
    }

    pub fn has_opened(&self) -> bool {
        matches!(self.stage, Stage::Opened)
    }

    /// Lets the socket work, and returns whether it is still of use.
    pub fn drive(&mut self, context: &mut Context) -> bool {
        // The native socket panics if, for one, the other end hangs up in mid-handshake.
        self.work.take_if(|work| {
            let polled = catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(context)));
            !matches!(polled, Ok(Poll::Pending))
        });
        let Ok(changes) = self.socket.try_update_peers() else { return false };
        if !changes.is_empty() {
            self.stage = Stage::Opened;
        }
        self.work.is_some() && changes.iter().all(|&(_, state)| state == PeerState::Connected)
    }

    pub fn send(&mut self, datagram: Packet) {
        // Its `send` panics once the socket's work has ended.
        _ = self.socket.channel_mut(0).try_send(datagram, OTHER_END);
    }

    pub fn receive(&mut self, context: &mut Context) -> Option<Packet> {
        ready(self.socket.channel_mut(0).poll_next_unpin(context)).map(|(_, datagram)| datagram)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // matchbox never closes a browser's connection, and panics if it opens for nobody.
        if cfg!(target_family = "wasm") && !self.has_opened() {
            std::mem::forget(self.work.take());
        }
    }
}

fn ready<T>(next: Poll<Option<T>>) -> Option<T> {
    if let Poll::Ready(next) = next { next } else { None }
}

/// What the socket takes for its connection to a server.
#[derive(Debug)]
struct Pipes {
    from_us: UnboundedReceiver<PeerEvent>,
    to_us: UnboundedSender<PeerSignal>,
}

#[cfg_attr(target_family = "wasm", async_trait(?Send))]
#[cfg_attr(not(target_family = "wasm"), async_trait)]
impl Signaller for Pipes {
    async fn send(&mut self, request: PeerRequest) -> Result<(), SignalingError> {
        if let PeerRequest::Signal { data, .. } = request {
            _ = self.to_us.unbounded_send(data);
        }
        Ok(())
    }

    async fn next_message(&mut self) -> Result<PeerEvent, SignalingError> {
        match self.from_us.next().await {
            Some(event) => Ok(event),
            None => pending().await,
        }
    }
}

#[derive(Debug)]
struct SignalerSlot(Mutex<Option<Pipes>>);

#[cfg_attr(target_family = "wasm", async_trait(?Send))]
#[cfg_attr(not(target_family = "wasm"), async_trait)]
impl SignallerBuilder for SignalerSlot {
    async fn new_signaller(
        &self,
        _attempts: Option<u16>,
        _room_url: String,
    ) -> Result<Box<dyn Signaller>, SignalingError> {
        let pipes = self.0.lock().ok().and_then(|mut pipes| pipes.take());
        Ok(Box::new(pipes.expect("a socket asks for its signaller once")))
    }
}
