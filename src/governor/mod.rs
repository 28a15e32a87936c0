//! Holds every compile and link of a build to one budget of cores and memory, however many upstream starts.

mod dispatcher;
mod forecast;
mod history;
mod lease;
mod outsiders;
mod policy;
#[cfg(test)]
mod properties;
mod protocol;
mod remote;
mod server;

use std::collections::HashMap;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use self::dispatcher::Dispatcher;
use self::history::History;
pub use self::lease::Lease;
pub use self::protocol::{Report, Request};
use self::server::Server;
use crate::error::{Error, Result};
use crate::model::budget::Budget;
use crate::model::compile::{Compile, Interruption};
use crate::model::costs::Costs;
use crate::sys;
use crate::sys::lock::hold;

/// A socket's path holds about 100 bytes, and its folder's name takes some of them.
const LONGEST_SOCKET_PARENT: usize = 70;

pub struct Settings {
    pub budget: Budget,
    pub servers: Vec<crate::model::server::Server>,
    /// Where the costs of files are kept from build to build.
    pub history: Utf8PathBuf,
    /// The costs that the profile states, by component.
    pub costs: HashMap<String, Arc<Costs>>,
    /// Tells the memory that the host could still give.
    pub available: Box<dyn Fn() -> u64 + Send>,
}

pub enum News {
    Ended(Compile),
    Requeued(Compile, Interruption),
    /// This distcc server is not used for now.
    ServerFailed(String),
    /// A job cannot be done in this budget.
    Hopeless(Error),
    Memory {
        used: u64,
        limit: u64,
    },
}

/// News waits here, so that a slow terminal never keeps the governor from watching the memory.
#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Vec<Letter>>>);

/// News for one component, or for whichever asks first.
type Letter = (Option<String>, News);

impl Inbox {
    fn post(&self, component: Option<&str>, news: News) {
        hold(&self.0).push((component.map(str::to_owned), news));
    }
}

pub struct Governor {
    socket: Utf8PathBuf,
    inbox: Inbox,
    history: Arc<Mutex<History>>,
    /// Both are taken when the governor is dropped.
    server: Option<(mpsc::Sender<String>, JoinHandle<()>)>,
    _folder: TempDir,
}

impl Governor {
    pub fn start(settings: Settings) -> Result<Self> {
        // Not in the work folder, which may be on a network file system or have too long a path.
        let parent = Some(tempfile::env::temp_dir()).filter(|folder| {
            folder.is_absolute() && folder.is_dir() && folder.as_os_str().len() <= LONGEST_SOCKET_PARENT
        });
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("wheelkiln-")
            .permissions(private)
            .tempdir_in(parent.unwrap_or("/tmp".into()))?;
        let socket = sys::env::utf8(folder.path().join("socket"))?;
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true)?;

        let (inbox, (sender, failed)) = (Inbox::default(), mpsc::channel());
        let history = Arc::new(Mutex::new(History::new(settings.history.clone(), settings.costs.clone())));
        let server = Server::new(listener, Dispatcher::new(settings, Arc::clone(&history), inbox.clone()));
        let thread = std::thread::spawn(move || server.run(&failed));
        Ok(Self { socket, inbox, history, server: Some((sender, thread)), _folder: folder })
    }

    pub fn socket(&self) -> &Utf8Path {
        &self.socket
    }

    /// What a component's jobs are expected to cost.
    pub fn costs(&self, component: &str) -> Costs {
        hold(&self.history).expect_all(component)
    }

    /// What has happened to a component's jobs since the last call.
    pub fn news(&self, component: &str) -> Vec<News> {
        let is_ours = |(to, _): &mut Letter| to.as_ref().is_none_or(|to| to == component);
        hold(&self.inbox.0).extract_if(.., is_ours).map(|(_, news)| news).collect()
    }

    /// Fails the jobs of a component that are still waiting.
    pub fn dismiss(&self, component: &str) {
        if let Some((sender, _)) = &self.server {
            let _ = sender.send(component.to_owned());
            self.wake();
        }
    }

    fn wake(&self) {
        // Without it the server sees the change at its next reading.
        let _ = UnixStream::connect(&self.socket);
    }
}

impl Drop for Governor {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.server.take() {
            drop(sender);
            self.wake();
            // It saves the history on its way out.
            let _ = thread.join();
        }
    }
}
