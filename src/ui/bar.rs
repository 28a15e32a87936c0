//! The live line under a terminal's messages.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::event::Progress;

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(title: String) -> Self {
        let bar =
            ProgressBar::new_spinner().with_style(style("{spinner} {prefix} {elapsed} {wide_msg}")).with_prefix(title);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self(bar)
    }

    pub fn update(&self, progress: Progress, text: String) {
        if let Some(total) = progress.total {
            self.0.set_style(style("{spinner} {prefix} {elapsed} [{bar:24}] {wide_msg}"));
            self.0.set_length(total);
            self.0.set_position(progress.done);
        }
        self.0.set_message(text);
    }

    /// Lets `print` write above the bar.
    pub fn above(&self, print: impl FnOnce()) {
        self.0.suspend(print);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates above are valid").progress_chars("=> ")
}
