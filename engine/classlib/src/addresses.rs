//! `InetAddress` and socket addresses, as a person would write them.

use std::net::{IpAddr, Ipv4Addr};

use jweft_model::Result;

use crate::ObjectRef;

/// The most characters of a host's name, or of a socket's path.
const LONGEST: usize = 255;

/// One end of a socket.
pub struct Endpoint {
    /// `10.0.0.7:5432`, or a path.
    pub address: String,
    /// The name by which the host was looked up.
    pub host: Option<String>,
}

impl ObjectRef<'_> {
    /// An `InetAddress` with a port.
    pub fn host_and_port(self, port: i64) -> Result<Endpoint> {
        let holder = self.field("holder")?.required()?;
        let address = match self.get("holder6")? {
            Some(holder) => {
                let (array, mut bytes) = (holder.field("ipaddress")?.required()?.object(), [0; 16]);
                if self.objects().heap.array(array)?.length == 16 {
                    self.objects().heap.elements(array, 0, &mut bytes)?;
                }
                IpAddr::from(bytes)
            }
            None => Ipv4Addr::from(holder.field("address")?.int()? as u32).into(),
        };
        let host = holder
            .get("originalHostName")?
            .map(|name| name.start(LONGEST))
            .transpose()?;
        Ok(Endpoint {
            address: std::net::SocketAddr::new(address, port as u16).to_string(),
            host: host.filter(|name| {
                !name.is_empty() && name.parse() != Ok(address) && name != "localhost"
            }),
        })
    }

    /// An `InetSocketAddress`, or the path of a `UnixDomainSocketAddress`.
    pub fn socket_address(self) -> Result<Option<Endpoint>> {
        if let Some(path) = self.get("path")? {
            let Some(bytes) = path.get("path")? else {
                return Ok(None);
            };
            let heap = self.objects().heap;
            let mut text = vec![0; (heap.array(bytes.object())?.length as usize).min(LONGEST)];
            if &*bytes.class_name()? == "[B" && !text.is_empty() {
                heap.elements(bytes.object(), 0, &mut text)?;
            }
            return Ok(Some(Endpoint {
                address: String::from_utf8_lossy(&text).into_owned(),
                host: None,
            }));
        }
        let holder = self.field("holder")?.required()?;
        let port = holder.field("port")?.int()?;
        holder
            .get("addr")?
            .map(|host| host.host_and_port(port))
            .transpose()
    }
}
