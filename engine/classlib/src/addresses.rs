//! `InetAddress` and socket addresses, as a person would write them.

use std::net::{IpAddr, Ipv4Addr};

use jweft_model::Result;

use crate::ObjectRef;

/// The most characters of a host's name, or of a socket's path.
const LONGEST: usize = 255;

impl ObjectRef<'_> {
    /// An `InetAddress` with a port: `10.0.0.7:5432`, or `db/10.0.0.7:5432` if it was looked up by name.
    pub fn host_and_port(self, port: i64) -> Result<String> {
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
        let numeric = std::net::SocketAddr::new(address, port as u16);
        Ok(
            match holder
                .get("originalHostName")?
                .map(|name| name.start(LONGEST))
                .transpose()?
            {
                Some(name) if !name.is_empty() && name.parse() != Ok(address) => {
                    format!("{name}/{numeric}")
                }
                _ => numeric.to_string(),
            },
        )
    }

    /// An `InetSocketAddress`, or the path of a `UnixDomainSocketAddress`.
    pub fn socket_address(self) -> Result<Option<String>> {
        if let Some(path) = self.get("path")? {
            let Some(bytes) = path.get("path")? else {
                return Ok(None);
            };
            let heap = self.objects().heap;
            let mut text = vec![0; (heap.array(bytes.object())?.length as usize).min(LONGEST)];
            if &*bytes.class_name()? == "[B" && !text.is_empty() {
                heap.elements(bytes.object(), 0, &mut text)?;
            }
            return Ok(Some(String::from_utf8_lossy(&text).into_owned()));
        }
        let holder = self.field("holder")?.required()?;
        let port = holder.field("port")?.int()?;
        holder
            .get("addr")?
            .map(|host| host.host_and_port(port))
            .transpose()
    }
}
