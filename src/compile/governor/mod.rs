//! Holds every compile and link of a build to one budget of cores and memory, however many upstream starts.

mod dispatcher;
mod history;
mod lease;
mod neighbours;
mod news;
mod peaks;
mod policy;
#[cfg(test)]
mod properties;
mod protocol;
mod remote;
mod server;
mod socket;
mod unmanaged;

use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use camino::Utf8PathBuf;

use self::dispatcher::Dispatcher;
pub use self::dispatcher::GovernorOptions;
use self::history::History;
pub use self::lease::Lease;
use self::news::Inbox;
pub use self::news::News;
pub use self::protocol::{Report, Request};
use self::server::Server;
use self::socket::Socket;
use crate::error::Result;
use crate::model::costs::Costs;
use crate::sys::lock::hold;

pub struct Governor {
    pub socket: Utf8PathBuf,
    pub inbox: Inbox,
    history: Arc<Mutex<History>>,
    /// The server's thread, and the channel that names components to dismiss. `None` only while dropping.
    server: Option<(mpsc::Sender<String>, JoinHandle<()>)>,
}

impl Governor {
    pub fn start(settings: GovernorOptions) -> Result<Self> {
        let listening = Socket::new()?;
        let socket = listening.path.clone();
        let (inbox, (sender, failed)) = (Inbox::default(), mpsc::channel());
        let history = Arc::new(Mutex::new(History::new(settings.history.clone(), settings.costs.clone())));
        let server = Server::new(listening, Dispatcher::new(settings, Arc::clone(&history), inbox.clone()));
        let thread = std::thread::spawn(move || server.run(&failed));
        Ok(Self { socket, inbox, history, server: Some((sender, thread)) })
    }

    /// What a component's jobs are expected to cost.
    pub fn costs(&self, component: &str) -> Costs {
        hold(&self.history).expect_all(component)
    }

    /// Fails the jobs of a component that are still waiting.
    pub fn dismiss(&self, component: &str) {
        if let Some((sender, _)) = &self.server {
            let _ = sender.send(component.to_owned());
            self.wake();
        }
    }

    fn wake(&self) {
        // If connecting fails, the server still sees the change at its next reading.
        let _ = UnixStream::connect(&self.socket);
    }
}

impl Drop for Governor {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.server.take() {
            drop(sender);
            self.wake();
            // The server saves the history before its thread ends.
            let _ = thread.join();
        }
    }
}
