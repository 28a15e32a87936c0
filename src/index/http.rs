//! Opens a URL as the user's installer would: with its credentials, certificates and proxy.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ureq::Proxy;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

use super::credentials;
use super::settings::PipSettings;
use crate::error::{Error, Result};
use crate::model::source::Url;

const MOST_REDIRECTS: usize = 10;

/// An answer that asking again would not change.
pub enum Response {
    /// The body, and the address that it came from after any redirects.
    Found(Box<dyn Read>, url::Url),
    /// There is no such file. The text says how that is known.
    Absent(String),
    /// The server did not accept the credentials, or wants some.
    Refused(u16),
}

/// `timeout` is how long the server may be silent.
pub fn get(settings: &PipSettings, url: &Url, timeout: Duration) -> Result<Response> {
    let first = match url::Url::parse(url.with_credentials()) {
        Ok(parsed) => parsed,
        Err(error) => return Ok(Response::Absent(error.to_string())),
    };
    if let ("file", Ok(path)) = (first.scheme(), first.to_file_path()) {
        return Ok(match fs_err::File::open(path) {
            Ok(file) => Response::Found(Box::new(file), first),
            Err(error) => Response::Absent(error.to_string()),
        });
    }
    // Redirects are followed here, since each host has its own credentials and may have its own proxy.
    let mut address = first.clone();
    for _ in 0..MOST_REDIRECTS {
        let ask = |login: Option<&str>| call(settings, &address, login, timeout).map_err(|error| cut_off(url, error));
        let mut login = credentials::configured(settings, &address, &first);
        let mut response = ask(login.as_deref())?;
        if matches!(response.status().as_u16(), 401 | 403 | 404)
            && let Some(stored) = credentials::stored(settings, &address)
        {
            response = ask(Some(login.insert(stored)))?;
        }
        let target = response.headers().get("location").and_then(|target| address.join(target.to_str().ok()?).ok());
        return Ok(match (response.status().as_u16(), target) {
            (200..300, _) => Response::Found(Box::new(Body::of(response.into_body().into_reader(), timeout)), address),
            (300..400, Some(target)) => {
                address = target;
                continue;
            }
            (status @ (401 | 407), _) => Response::Refused(status),
            // A public index in an S3 bucket answers 403 for every page that it lacks.
            (403, _) if login.is_some() => Response::Refused(403),
            (status @ (400..=406 | 410), _) => Response::Absent(format!("the server answered {status}")),
            (status, _) => return Err(cut_off(url, format!("the server answered {status}"))),
        });
    }
    Err(cut_off(url, "the server redirects in a circle"))
}

/// The authorities of pip's `cert` count, and so do the host's, since not every download is from an index.
fn call(
    settings: &PipSettings,
    address: &url::Url,
    authorization: Option<&str>,
    timeout: Duration,
) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    let mut bare = address.clone();
    let _ = (bare.set_username(""), bare.set_password(None));
    let trusting = |roots: RootCerts| {
        #[expect(
            deprecated,
            reason = "the other provider adds minutes of C to every install, for key exchanges that public files do not need"
        )]
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .client_cert(client_certificate(settings))
            .disable_verification(is_trusted(settings, address))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy(settings, address)?)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout));
        let request = config.build().new_agent().get(bare.as_str());
        authorization.into_iter().fold(request, |request, value| request.header("Authorization", value)).call()
    };
    let own = certificates(&std::fs::read(settings.certificate()).unwrap_or_default());
    match (!own.is_empty()).then(|| trusting(own.into())) {
        Some(outcome) if !outcome.as_ref().is_err_and(|error| error.to_string().contains("certificate")) => outcome,
        _ => trusting(RootCerts::PlatformVerifier),
    }
}

fn certificates(pem: &[u8]) -> Vec<Certificate<'static>> {
    let items = ureq::tls::parse_pem(pem).map_while(Result::ok);
    items
        .filter_map(|item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None })
        .collect()
}

fn client_certificate(settings: &PipSettings) -> Option<ClientCert> {
    let pem = std::fs::read(settings.for_uv("SSL_CLIENT_CERT", "")?).ok()?;
    Some(ClientCert::new_with_certs(&certificates(&pem), PrivateKey::from_pem(&pem).ok()?))
}

/// Whether the user has named the host as one whose certificate is not checked.
fn is_trusted(settings: &PipSettings, address: &url::Url) -> bool {
    let host = address.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", address.port_or_known_default().unwrap_or_default());
    let trusted = settings.for_uv("UV_INSECURE_HOST", "allow-insecure-host").unwrap_or_default();
    let mut names = trusted.split_whitespace().map(|name| name.trim_start_matches("https://").trim_end_matches('/'));
    names.any(|name| name == "*" || name.eq_ignore_ascii_case(host) || name.eq_ignore_ascii_case(&with_port))
}

/// ureq's own choice would take the proxy of one scheme for another, and knows nothing of pip's.
fn proxy(settings: &PipSettings, address: &url::Url) -> Result<Option<Proxy>, ureq::Error> {
    let setting = |kind: &str| {
        let variable = format!("{kind}_proxy");
        settings.for_uv(&variable.to_uppercase(), &format!("{kind}-proxy")).or_else(|| settings.for_uv(&variable, ""))
    };
    let host = format!(".{}", address.host_str().unwrap_or_default());
    let covers = |name: &str| name == "*" || host.ends_with(&format!(".{}", name.trim_start_matches(['*', '.'])));
    if setting("no").is_some_and(|names| names.to_lowercase().split([',', ' ']).any(covers)) {
        return Ok(None);
    }
    setting(address.scheme()).or_else(|| setting("all")).map(|proxy| Proxy::new(&proxy)).transpose()
}

pub fn refusal(url: &Url, status: u16) -> Error {
    Error::input(format!("{url} refuses access")).note(format!("the server answered {status}")).help(credentials::HELP)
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
