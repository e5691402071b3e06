//! Carries out a [`Dial`]: whom the mesh calls, greets and links to.

use super::address::Path;
use super::handshake::{Callee, HostPaths};
use super::slots::Slot;
use super::{Candidate, Contact, IoRequest, Mesh};
use crate::ids::PeerId;
use crate::limits::MAX_PEERS;
use crate::net::Dial;
use crate::time::Moment;

impl Mesh {
    pub fn dial(&mut self, now: Moment, command: Dial) {
        if let Dial::Adopt(_, peer, _) | Dial::Introduce { peer, .. } = command {
            self.close(now, peer.into());
        }
        let Self { slots, handshaker, shared, room, .. } = self;
        match command {
            Dial::SetOwnId(id) => shared.send_queue.own_id = Some(id),
            Dial::SetSpectators(spectators) => self.spectators = spectators,
            Dial::LookUpHost(name) => {
                shared.servers.request(IoRequest::LookUp(name.clone()));
                self.host_name = Some(name);
            }
            Dial::CallHost(addresses) => {
                let paths = addresses.into_iter().map(Path::direct).collect();
                let paths = HostPaths { paths, reserve: Vec::new(), keys: Vec::new() };
                handshaker.call_host(now, paths, slots, shared);
            }
            Dial::CallAny(members) => {
                handshaker.call_host(now, paths_to(&members, &shared.own_candidates), slots, shared)
            }
            Dial::CallInRoom { name, keys, gives_up_at } => {
                room.visit(now, name, keys, gives_up_at, shared)
            }
            Dial::StopCalling => {
                slots.end_calls(|callee| matches!(callee, Callee::Host(_)));
                room.end_visit();
            }
            Dial::HostRoom(name, claim) => room.host(name, handshaker.key_pair.public(), claim),
            Dial::StopHostingRoom => room.stop_hosting(),
            Dial::Adopt(stranger, peer, candidates) => {
                if let Some(connection) = slots.to_mut(stranger.into()) {
                    connection.become_member(peer, &candidates, shared);
                    connection.router.invite(now);
                }
            }
            Dial::Introduce { peer, contact, via } => {
                handshaker.expected.insert(peer, contact);
                if let Some(introducer) = via {
                    handshaker.call(now, Callee::Member { peer, introducer }, slots, shared);
                }
            }
            Dial::CutOff(stranger) => {
                for slot in slots.iter_mut() {
                    if let Slot::Connected(connection) = slot
                        && connection.remote == stranger.into()
                    {
                        connection.say_goodbye(now, &mut shared.send_queue);
                        *slot = Slot::Free;
                    }
                }
            }
            Dial::CloseMembers => {
                (0..).take(MAX_PEERS).for_each(|peer| self.close(now, PeerId(peer).into()))
            }
        }
    }
}

/// A call has room for only so many paths, so each member gets an equal share.
fn paths_to(members: &[Contact], own: &[Candidate]) -> HostPaths {
    let share = (HostPaths::MOST * 2 / 3 / members.len().max(1)).max(1);
    let (relayed, direct): (Vec<&Candidate>, _) = members
        .iter()
        .flat_map(|member| member.candidates.iter().take(share))
        .filter(|candidate| candidate.is_plausible(own))
        .partition(|candidate| candidate.relayed);
    let [paths, reserve] =
        [direct, relayed].map(|all| all.iter().map(|one| Path::direct(one.address)).collect());
    HostPaths { paths, reserve, keys: members.iter().map(|member| member.key).collect() }
}
