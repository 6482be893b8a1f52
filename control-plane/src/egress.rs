//! Where a webhook may lead: to the public internet, and to what an administrator has allowed besides.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use harness_proto::{Code, Error, Result, text::web_address};
use if_addrs::IfAddr;
use ipnet::IpNet;
use reqwest::{
    Client, ClientBuilder, Proxy, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};
use tokio::{net::lookup_host, time::timeout};

/// How long [`Egress::check`] waits for a name. A person may be waiting too.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(3);

/// IANA's special-purpose ranges that are not globally reachable, and multicast.
const NOT_PUBLIC: [&str; 22] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    // Azure's host agent, which is private in all but its number.
    "168.63.129.16/32",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    // All of IPv6 but 2000::/3, its global unicast range.
    "::/3",
    "4000::/2",
    "8000::/1",
    // Teredo and 6to4, which tunnel to any IPv4 address, and documentation.
    "2001::/23",
    "2002::/16",
    "2001:db8::/32",
    "3fff::/20",
];

/// One address, or a CIDR range.
#[derive(Clone, Copy, Debug)]
pub struct AddressRange(IpNet);

impl FromStr for AddressRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let range = text.parse().or_else(|_| text.parse().map(|address| destination(address).into()));
        range.map(Self).map_err(|_| {
            Code::InvalidArgument.because(
                format!("{text:?} is not an IP address or a CIDR range"),
                "Give HARNESS_WEBHOOK_ALLOW (--webhook-allow) such as 10.1.2.3 or 10.1.0.0/16.",
            )
        })
    }
}

/// A replica's rule for webhooks. By default it allows public addresses alone.
#[derive(Clone, Default)]
pub struct Egress {
    allowed: Vec<AddressRange>,
    proxy: Option<Proxy>,
}

impl Egress {
    pub fn new(allowed: Vec<AddressRange>, proxy: Option<&str>) -> Result<Self> {
        let parse = |url| {
            web_address(url).and_then(|url| Proxy::all(url).ok()).ok_or_else(|| {
                Code::InvalidArgument.because(
                    "the proxy for webhooks is not an HTTP(S) URL",
                    "Give --webhook-proxy one such as http://proxy.example:3128.",
                )
            })
        };
        Ok(Self { allowed, proxy: proxy.map(parse).transpose()? })
    }

    /// A client that connects only to the addresses that it has just judged, so a name cannot change in between.
    /// It follows no redirect, and ignores the environment's proxies, which would resolve names for themselves.
    /// A URL with an address in it is never resolved: [`Self::check`] each one too.
    pub(crate) fn client(&self) -> ClientBuilder {
        let builder = Client::builder().redirect(Policy::none()).no_proxy();
        match &self.proxy {
            Some(proxy) => builder.proxy(proxy.clone()),
            None => builder.dns_resolver(self.clone()),
        }
    }

    /// Refuses a URL that is known to lead nowhere permitted. A name that does not resolve now may do so later.
    pub(crate) async fn check(&self, url: &Url) -> Result<()> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if let Ok(address) = host.parse() {
            return self.permitted(vec![SocketAddr::new(address, 0)]).map(drop);
        }
        let found = match timeout(LOOKUP_PATIENCE, lookup_host((host, 0))).await {
            Ok(Ok(found)) => found.collect(),
            _ => return Ok(()),
        };
        self.permitted(found).map(drop)
    }

    /// Those of a host's addresses that may be used, or a refusal if none may.
    fn permitted(&self, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>> {
        let (attached, first) = (attached_networks()?, found.first().copied());
        found.retain(|it| self.permits(it.ip(), &attached));
        match first {
            Some(first) if found.is_empty() => Err(refusal(destination(first.ip()))),
            _ => Ok(found),
        }
    }

    fn permits(&self, address: IpAddr, attached: &[IpNet]) -> bool {
        let address = destination(address);
        let mut closed = NOT_PUBLIC.iter().filter_map(|it| it.parse().ok()).chain(attached.iter().copied());
        self.allowed.iter().any(|it| it.0.contains(&address))
            || !closed.any(|it: IpNet| it.contains(&address))
    }
}

impl Resolve for Egress {
    fn resolve(&self, name: Name) -> Resolving {
        let egress = self.clone();
        Box::pin(async move {
            let found = lookup_host((name.as_str(), 0)).await?.collect();
            let permitted = egress.permitted(found).map_err(|error| explain(&error))?;
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}

/// A refusal in one line, as `notify list` shows it.
pub fn explain(error: &Error) -> String {
    format!("{}. {}", error.message, error.next_step)
}

fn refusal(address: IpAddr) -> Error {
    Code::NotAuthorized.because(
        format!("the webhook leads to {address}, which is not public, or is on the control plane's own network"),
        format!(
            "An administrator can allow it by starting the control plane with HARNESS_WEBHOOK_ALLOW={address} \
             (--webhook-allow)."
        ),
    )
}

/// The IPv4 address that a mapped or NAT64 one stands for.
fn destination(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(six) if six.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(six.to_bits() as u32).into()
        }
        other => other.to_canonical(),
    }
}

/// This machine and its neighbours can have public addresses, as is usual with IPv6, and still be behind a firewall.
fn attached_networks() -> Result<Vec<IpNet>> {
    let interfaces = if_addrs::get_if_addrs().map_err(|error| {
        Code::Internal.because(
            format!("the control plane cannot list its own networks, to keep webhooks out of them: {error}"),
            "Let it open netlink sockets: under systemd, add AF_NETLINK to RestrictAddressFamilies.",
        )
    })?;
    let network = |interface: if_addrs::Interface| {
        let length = match &interface.addr {
            IfAddr::V4(it) => it.prefixlen,
            IfAddr::V6(it) => it.prefixlen,
        };
        // An interface with no mask is not attached to the whole internet.
        IpNet::new(interface.ip(), length).ok().filter(|_| length > 0).unwrap_or(interface.ip().into())
    };
    Ok(interfaces.into_iter().map(network).collect())
}

#[cfg(test)]
mod tests {
    use harness_proto::text::root_cause;

    use super::*;

    fn permitted<'a>(allowed: &str, attached: &str, addresses: &'a str) -> Vec<&'a str> {
        let egress =
            Egress::new(allowed.split_whitespace().map(|it| it.parse().unwrap()).collect(), None).unwrap();
        let attached: Vec<IpNet> = attached.split_whitespace().map(|it| it.parse().unwrap()).collect();
        addresses.split_whitespace().filter(|it| egress.permits(it.parse().unwrap(), &attached)).collect()
    }

    #[test]
    fn only_public_addresses_are_permitted_by_default() {
        assert!(NOT_PUBLIC.iter().all(|it| it.parse::<IpNet>().is_ok()));
        let closed = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.9 168.63.129.16 \
                      169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 \
                      240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fc00::1 fd00:ec2::254 ff02::1 \
                      ::ffff:127.0.0.1 ::ffff:0:10.0.0.1 ::10.0.0.1 64:ff9b::169.254.169.254 64:ff9b:1::8.8.8.8 \
                      2002:7f00:1:: 2001::1 2001:db8::1";
        assert_eq!(permitted("", "", closed), [""; 0]);
        let open = "1.1.1.1 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255 2606:4700::1 \
                    2001:4860::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1";
        assert_eq!(permitted("", "", open), Vec::from_iter(open.split_whitespace()));
    }

    #[test]
    fn a_public_network_that_the_replica_is_attached_to_is_its_own() {
        let (attached, addresses) =
            ("5.6.7.8/24 2a01:1:2:3::9/64", "5.6.7.8 ::ffff:5.6.7.1 5.6.8.1 2a01:1:2:3::1");
        assert_eq!(permitted("", attached, addresses), ["5.6.8.1"]);
        assert_eq!(permitted("5.6.7.8", attached, addresses), ["5.6.7.8", "5.6.8.1"]);
    }

    /// As when a name passes `check`, and then resolves to something else.
    #[tokio::test]
    async fn the_client_judges_a_name_again_as_it_connects() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://localhost:{}/", listener.local_addr().unwrap().port());
        let client = Egress::default().client().timeout(Duration::from_secs(10)).build().unwrap();
        let error = client.post(url).send().await.unwrap_err();
        assert!(root_cause(&error).contains("HARNESS_WEBHOOK_ALLOW"), "{error:?}");
        assert!(listener.accept().is_err());
    }

    #[test]
    fn an_allowance_opens_its_range_and_no_more() {
        let addresses = "10.1.2.3 ::ffff:10.1.2.3 10.2.0.0 127.0.0.1 127.0.0.2 ::1 fd00::7";
        assert_eq!(
            permitted("10.1.0.0/16 127.0.0.1 fd00::/64", "", addresses),
            ["10.1.2.3", "::ffff:10.1.2.3", "127.0.0.1", "fd00::7"]
        );
        assert!(
            ["localhost", "10.0.0.0/33", "10.0.0.1:80", ""]
                .iter()
                .all(|it| it.parse::<AddressRange>().is_err())
        );
    }
}
