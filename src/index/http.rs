//! Opens a URL, with the host's certificates and a limit on how long the server may be silent.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

use crate::error::{Error, Result};
use crate::model::source::Url;

/// An answer that asking again would not change.
pub enum Response {
    Found(Box<dyn Read>),
    /// There is no such file. The text says how that is known.
    Absent(String),
    /// The server did not accept the credentials, or wants some.
    Refused(u16),
}

pub fn get(url: &Url, timeout: Duration) -> Result<Response> {
    let parsed = match url::Url::parse(url.with_credentials()) {
        Ok(parsed) => parsed,
        Err(error) => return Ok(Response::Absent(error.to_string())),
    };
    if let ("file", Ok(path)) = (parsed.scheme(), parsed.to_file_path()) {
        return Ok(match fs_err::File::open(path) {
            Ok(file) => Response::Found(Box::new(file)),
            Err(error) => Response::Absent(error.to_string()),
        });
    }
    // The host's certificates, so that a site's own authority counts.
    #[expect(
        deprecated,
        reason = "the other provider adds minutes of C to every install, for key exchanges that public files do not need"
    )]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(timeout))
        .timeout_recv_response(Some(timeout));
    match config.build().new_agent().get(parsed.as_str()).call() {
        Ok(response) => Ok(Response::Found(Box::new(Body::of(response.into_body().into_reader(), timeout)))),
        Err(ureq::Error::StatusCode(status @ (401 | 407))) => Ok(Response::Refused(status)),
        // A public index in an S3 bucket answers 403 for every page that it lacks.
        Err(ureq::Error::StatusCode(403)) if !parsed.username().is_empty() => Ok(Response::Refused(403)),
        Err(ureq::Error::StatusCode(status @ (400..=406 | 410))) => {
            Ok(Response::Absent(format!("the server answered {status}")))
        }
        Err(error) => Err(cut_off(url, error)),
    }
}

pub fn refusal(url: &Url, status: u16) -> Error {
    Error::input(format!("{url} refuses access"))
        .note(format!("the server answered {status}"))
        .help("put a user name and password or token that it accepts in its URL")
}

pub fn cut_off(url: &Url, cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot download {url}"))
        .note(cause)
        .help("check the network and its proxy, or take the source from elsewhere with --source COMPONENT=PATH")
}

/// A response's body that fails when it stalls. ureq can limit only the time for the whole body.
struct Body {
    chunks: mpsc::Receiver<io::Result<Vec<u8>>>,
    unread: Cursor<Vec<u8>>,
    timeout: Duration,
}

impl Body {
    fn of(mut reader: impl Read + Send + 'static, timeout: Duration) -> Self {
        let (sender, chunks) = mpsc::sync_channel(16);
        // After a stall this thread stays in its read until the program ends.
        std::thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while sender.send(reader.read(&mut buffer).map(|length| buffer[..length].to_vec())).is_ok() {}
        });
        Self { chunks, unread: Cursor::default(), timeout }
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.position() == self.unread.get_ref().len() as u64 {
            let stalled = |_| io::Error::other(format!("the server sent nothing for {} s", self.timeout.as_secs()));
            self.unread = Cursor::new(self.chunks.recv_timeout(self.timeout).map_err(stalled)??);
        }
        self.unread.read(buffer)
    }
}
