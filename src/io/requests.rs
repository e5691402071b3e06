//! Does what the mesh asks for besides datagrams. All of it may block, so each job has a thread.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};

use super::alarm::Ring;
#[cfg(feature = "port-mapping")]
use super::port_mapping::PortMapper;
use super::turn_stream::TurnStream;
use super::{resolve, spawn};
use crate::net::{Address, IoReply, IoRequest};
use crate::text::Text;

/// While so many wait for the engine, the connections are not read.
const WAITING_MESSAGES: usize = 1024;

/// How a job's thread reaches the engine.
#[derive(Clone)]
pub struct Outlet {
    replies: Sender<IoReply>,
    messages: SyncSender<(Address, Vec<u8>)>,
    ring: Option<Ring>,
}

impl Outlet {
    pub fn reply(&self, reply: IoReply) {
        _ = self.replies.send(reply);
        self.ring.iter().for_each(|ring| ring());
    }

    pub fn deliver(&self, stream: Address, message: Vec<u8>) {
        _ = self.messages.send((stream, message));
        self.ring.iter().for_each(|ring| ring());
    }
}

/// An error as a player may be shown it. It may quote a server.
pub fn in_words(error: impl std::fmt::Display) -> String {
    Text::from(error.to_string()).into()
}

pub struct Requests {
    #[cfg_attr(not(feature = "port-mapping"), allow(dead_code))]
    bound: IpAddr,
    outlet: Outlet,
    replies: Receiver<IoReply>,
    messages: Receiver<(Address, Vec<u8>)>,
    streams: BTreeMap<Address, TurnStream>,
    #[cfg(feature = "port-mapping")]
    port_mapper: Option<PortMapper>,
}

impl Requests {
    /// `bound` is the address of the session's socket.
    pub fn new(bound: IpAddr, ring: Option<Ring>) -> Self {
        let (reply, replies) = mpsc::channel();
        let (deliver, messages) = mpsc::sync_channel(WAITING_MESSAGES);
        Self {
            bound,
            outlet: Outlet { replies: reply, messages: deliver, ring },
            replies,
            messages,
            streams: BTreeMap::new(),
            #[cfg(feature = "port-mapping")]
            port_mapper: None,
        }
    }

    pub fn start(&mut self, request: IoRequest) {
        let outlet = self.outlet.clone();
        match request {
            IoRequest::LookUp(host) => {
                let name = host.clone();
                let look_up = move || {
                    let outcome = resolve::look_up(&name).map_err(in_words);
                    outlet.reply(IoReply::LookedUp(name, outcome));
                };
                if let Err(error) = spawn("quickmarch lookup", look_up) {
                    self.outlet.reply(IoReply::LookedUp(host, Err(in_words(error))));
                }
            }
            IoRequest::Connect { stream, to, tls_name } => {
                match TurnStream::open(stream, to, tls_name, outlet) {
                    Ok(open) => drop(self.streams.insert(stream, open)),
                    Err(error) => self.outlet.reply(IoReply::Disconnected(stream, in_words(error))),
                }
            }
            IoRequest::Disconnect(stream) => drop(self.streams.remove(&stream)),
            #[cfg(feature = "port-mapping")]
            IoRequest::MapPort(port) => {
                match PortMapper::start((self.bound, port).into(), outlet) {
                    Ok(mapper) => self.port_mapper = Some(mapper),
                    Err(error) => self.outlet.reply(IoReply::Mapped(Err(in_words(error)))),
                }
            }
            // Its thread replies, once it has removed the mapping.
            #[cfg(feature = "port-mapping")]
            IoRequest::UnmapPort if self.port_mapper.take().is_some() => {}
            #[cfg(not(feature = "port-mapping"))]
            IoRequest::MapPort(_port) => unreachable!("only that feature lets a config ask for it"),
            IoRequest::UnmapPort => outlet.reply(IoReply::Unmapped),
        }
    }

    pub fn poll_reply(&mut self) -> Option<IoReply> {
        self.replies.try_recv().ok()
    }

    pub fn send(&self, stream: Address, message: &[u8]) {
        self.streams.get(&stream).inspect(|stream| stream.send(message));
    }

    pub fn receive(&mut self) -> Option<(Address, Vec<u8>)> {
        self.messages.try_recv().ok()
    }
}
