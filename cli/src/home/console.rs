//! The flags that say where a control plane serves its console. The local stack remembers them.

use std::path::{self, PathBuf};

use clap::Args;
use harness_control_plane::ConsoleSettings;
use harness_proto::{Result, file};
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[command(next_help_heading = "Console")]
#[group(id = "console")]
#[serde(default)]
pub struct Flags {
    /// Where the Team Console listens. Beyond loopback it needs a certificate, or a proxy.
    #[arg(id = "console_listen", long = "console-listen", value_name = "HOST:PORT")]
    pub listen: Option<String>,
    /// Where browsers reach it [default: from --console-listen].
    #[arg(long = "console-url", value_name = "URL", requires = "console_listen")]
    url: Option<String>,
    /// Its TLS certificate chain, as PEM. It is read again when the file changes.
    #[arg(long = "console-certificate", value_name = "FILE", requires_all = ["key", "console_listen"])]
    certificate: Option<PathBuf>,
    /// That certificate's key.
    #[arg(long = "console-key", value_name = "FILE", requires = "certificate")]
    key: Option<PathBuf>,
    /// Serve plain HTTP to a proxy of yours, which ends TLS at --console-url.
    #[arg(long = "console-behind-proxy", requires = "url")]
    behind_proxy: bool,
}

impl Flags {
    pub fn settings(self) -> Option<ConsoleSettings> {
        let Self { listen, url, certificate, key, behind_proxy } = self;
        Some(ConsoleSettings { listen: listen?, url, certificate: certificate.zip(key), behind_proxy })
    }

    /// For a process in another folder.
    pub fn absolute(self) -> Result<Self> {
        let whole = |path: Option<PathBuf>| {
            path.map(|path| path::absolute(&path).map_err(file::at(&path))).transpose()
        };
        Ok(Self { certificate: whole(self.certificate)?, key: whole(self.key)?, ..self })
    }

    pub fn arguments(&self) -> Vec<String> {
        let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let valued = [
            ("listen", self.listen.clone()),
            ("url", self.url.clone()),
            ("certificate", shown(&self.certificate)),
            ("key", shown(&self.key)),
        ];
        let valued =
            valued.into_iter().filter_map(|(name, value)| Some(format!("--console-{name}={}", value?)));
        valued.chain(self.behind_proxy.then(|| "--console-behind-proxy".to_owned())).collect()
    }
}
