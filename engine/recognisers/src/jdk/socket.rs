//! Sockets, by their peers. A virtual thread that the poller will wake has the same frames as one that blocks.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Action, Facts, ResourceKind};

use crate::recogniser::{Found, Recogniser, Waiter};

/// The classes whose methods block.
const METHODS_OF: [&str; 6] = [
    "java.net.AbstractPlainSocketImpl",
    "java.net.SocketInputStream",
    "java.net.SocketOutputStream",
    "sun.nio.ch.DatagramChannelImpl",
    "sun.nio.ch.NioSocketImpl",
    "sun.nio.ch.SocketChannelImpl",
];
/// The classes whose objects know the peer.
const SOCKETS: [&str; 5] = [
    "java.net.SocketImpl",
    "java.net.SocketInputStream",
    "java.net.SocketOutputStream",
    "sun.nio.ch.DatagramChannelImpl",
    "sun.nio.ch.SocketChannelImpl",
];
/// The most characters of a host's name.
const LONGEST_HOST: usize = 255;

pub struct Socket;

fn action(method: &Method) -> Option<Action> {
    if method.class.starts_with("java.net.Inet") && &*method.name == "lookupAllHostAddr" {
        return Some(Action::Resolve);
    }
    if !METHODS_OF.contains(&&*method.class) {
        return None;
    }
    let actions = [
        ("read", Action::Read),
        ("receive", Action::Read),
        ("write", Action::Write),
        ("send", Action::Write),
        ("connect", Action::Connect),
    ];
    let name = method.name.to_ascii_lowercase();
    actions.iter().find(|it| name.contains(it.0)).map(|it| it.1)
}

/// Adds the peer of a `Socket`, a `SocketImpl`, a stream of one, or a channel.
pub fn add_peer(socket: ObjectRef, facts: &mut Facts) -> Result<()> {
    let socket = socket.get("impl")?.unwrap_or(socket);
    // A socket that could use a proxy wraps the real one.
    let socket = socket.get("delegate")?.unwrap_or(socket);
    let peer = match (socket.get("remoteAddress")?, socket.get("address")?) {
        (Some(address), _) => address.socket_address()?,
        (_, Some(host)) => Some(host.host_and_port(socket.field("port")?.int()?)?),
        _ => None,
    };
    if let Some(peer) = peer {
        (facts.peer, facts.name) = (Some(peer.address), peer.host);
    }
    Ok(())
}

impl Recogniser for Socket {
    fn knows(&self, method: &Method) -> bool {
        action(method).is_some()
    }

    fn blocks_in_native(&self) -> bool {
        true
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        let action = waiter.method().and_then(|method| action(&method));
        let mut facts = Facts {
            action,
            ..Facts::default()
        };
        if action == Some(Action::Resolve) {
            let host = waiter.find(&["java.lang.String"])?;
            facts.name = host.map(|host| host.start(LONGEST_HOST)).transpose()?;
        } else if let Some(socket) = waiter.find(&SOCKETS)? {
            add_peer(socket, &mut facts)?;
        }
        Ok(Some(Found::Outside(ResourceKind::Socket, facts.into())))
    }
}
